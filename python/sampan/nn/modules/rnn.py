"""Recurrent layers and their cells."""

from __future__ import annotations

from typing import Any

import sampan
from sampan import Tensor
from sampan._C._private import recurrent_layer
from sampan.nn import functional as F
from sampan.nn import init
from sampan.nn.modules.module import Module
from sampan.nn.modules.utils import _changed_settings, _Device, _DType, _new_parameter
from sampan.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


def _plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(
                f"{type(self).__name__}: hidden_size must be positive, got {hidden_size}"
            )
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def reset_parameters(self) -> None:
        """Draw new initial values."""
        bound = self.hidden_size**-0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _check_input(self, input: Tensor, *ranks: int) -> None:
        name, shape = type(self).__name__, list(input.shape)
        if input.ndim not in ranks:
            raise ValueError(f"{name}: input must have a rank in {ranks}, but has shape {shape}")
        if shape[-1] != self.input_size:
            raise RuntimeError(f"{name}: expected {self.input_size} features, got shape {shape}")

    def _state(self, hx: Any, input: Tensor, shapes: list[tuple[int, ...]]) -> list[Tensor]:
        """The parts of the initial state, which must have these shapes."""
        if hx is None:
            return [input.new_zeros(shape) for shape in shapes]
        parts = [hx] if isinstance(hx, Tensor) else list(hx)
        if (given := [tuple(part.shape) for part in parts]) != shapes:
            raise RuntimeError(
                f"{type(self).__name__}: expected a state of shapes {shapes}, got {given}"
            )
        return parts


class RNNBase(_Recurrent):
    """Stacked recurrent layers over (steps, [batch,] features), or over a `PackedSequence`."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        name = type(self).__name__
        if mode not in _GATES or num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError(f"{name}: one of {mode=}, {num_layers=} and {dropout=} is not valid")
        if not 0 <= proj_size < hidden_size or (proj_size and mode != "LSTM"):
            raise ValueError(f"{name}: {proj_size=} needs an LSTM with a larger hidden_size")
        self.mode = mode
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        rows, width = _GATES[mode] * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            features = width * len(suffixes) if layer else input_size
            shapes = (rows, features), (rows, width), (rows,), (rows,), (proj_size, hidden_size)
            wanted = True, True, bias, bias, proj_size > 0
            for suffix in suffixes:
                for weight, shape, present in zip(_WEIGHTS, shapes, wanted, strict=True):
                    if present:
                        setattr(self, weight + suffix, _new_parameter(shape, device, dtype))
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix, None) for name in _WEIGHTS]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _all_weights(self) -> list[list[str]]:
        """The names of `all_weights`, by which programs set the forget gate's bias."""
        suffixes = (suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer))
        return [[w + suffix for w in _WEIGHTS if hasattr(self, w + suffix)] for suffix in suffixes]

    def flatten_parameters(self) -> None:
        """Nothing to do: no kernel here needs the weights in one block."""

    def _run(
        self, x: Tensor, state: list[Tensor], batch_sizes: list[int] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        starts = zip(*(part.unbind() for part in state), strict=True)
        ends = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                x = F.dropout(x, self.dropout, self.training)
            outputs = []
            for direction, suffix in enumerate(self._suffixes(layer)):
                w_ih, w_hh, b_ih, b_hh, w_hr = self._weights(suffix)
                output, *end = recurrent_layer(
                    self.mode,
                    x,
                    w_ih,
                    w_hh,
                    b_ih,
                    b_hh,
                    w_hr,
                    next(starts),
                    batch_sizes,
                    direction == 1,
                )
                outputs.append(output)
                ends.append(end)
            x = sampan.cat(outputs, -1) if self.bidirectional else outputs[0]
        return x, [sampan.stack(parts) for parts in zip(*ends, strict=True)]

    def _initial(self, hx: Any, input: Tensor, *batch: int) -> list[Tensor]:
        count = self.num_layers * (1 + self.bidirectional)
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: 1 + (self.mode == "LSTM")]
        return self._state(hx, input, [(count, *batch, width) for width in widths])

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """Every step's output, and the final state of each layer and direction."""
        output: Any
        if isinstance(input, PackedSequence):
            self._check_input(input.data, 2)
            sizes = input.batch_sizes.tolist()
            state = _reordered(self._initial(hx, input.data, sizes[0]), input.sorted_indices)
            data, state = self._run(input.data, state, sizes)
            output, state = input._replace(data=data), _reordered(state, input.unsorted_indices)
        elif input.ndim == 2:
            self._check_input(input, 2)
            state = [part.unsqueeze(1) for part in self._initial(hx, input)]
            output, state = self._run(input.unsqueeze(1), state)
            output, state = output.squeeze(1), [part.squeeze(1) for part in state]
        else:
            self._check_input(input, 2, 3)
            x = input.transpose(0, 1) if self.batch_first else input
            output, state = self._run(x, self._initial(hx, x, x.shape[1]))
            output = output.transpose(0, 1) if self.batch_first else output
        return output, tuple(state) if self.mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + _changed_settings(
            self,
            proj_size=0,
            num_layers=1,
            bias=True,
            batch_first=False,
            dropout=0,
            bidirectional=False,
        )


def _reordered(state: list[Tensor], order: Tensor | None) -> list[Tensor]:
    return state if order is None else [part.index_select(1, order) for part in state]


class RNN(RNNBase):
    """Elman's network. The arguments after `nonlinearity` are those of `RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            _plain_mode(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs
        )
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory, whose state is the pair of hidden state and cell."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step of a recurrent layer, on ([batch,] features)."""

    _mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        rows = num_chunks * hidden_size
        self.weight_ih = _new_parameter((rows, input_size), device, dtype)
        self.weight_hh = _new_parameter((rows, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, _new_parameter(rows, device, dtype) if bias else None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._check_input(input, 1, 2)
        shape = (*input.shape[:-1], self.hidden_size)
        state = self._state(hx, input, [shape] * (1 + (self._mode == "LSTM")))
        if unbatched := input.ndim == 1:
            input, state = input.unsqueeze(0), [part.unsqueeze(0) for part in state]
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        _, *state = recurrent_layer(self._mode, input.unsqueeze(0), *weights, None, state)
        state = [part.squeeze(0) for part in state] if unbatched else state
        return tuple(state) if self._mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + _changed_settings(self, bias=True)


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity
        self._mode = _plain_mode(nonlinearity)


class _GatedCell(RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, _GATES[self._mode], device, dtype)


class LSTMCell(_GatedCell):
    """One step of `LSTM`."""

    _mode = "LSTM"


class GRUCell(_GatedCell):
    """One step of `GRU`."""

    _mode = "GRU"
