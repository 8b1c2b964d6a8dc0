"""Fill tensors with initial values, in place and outside autograd."""

from __future__ import annotations

import math

import sampan
from sampan import Generator, Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_GAINS = {
    "linear": 1.0,
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 0.75,
    **{f"conv{kind}{n}d": 1.0 for kind in ("", "_transpose") for n in (1, 2, 3)},
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that keeps the variance through `nonlinearity`."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"calculate_gain: the negative slope {param!r} is not a number")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: unsupported nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    with sampan.no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly from [a, b)."""
    with sampan.no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    with sampan.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from a normal distribution, keeping only values in [a, b]."""
    if not (std > 0 and a < b and math.isfinite(mean) and math.isfinite(std)):
        raise ValueError(
            f"trunc_normal_: needs finite mean, std > 0 and a < b, got {mean=}, {std=}, {a=}, {b=}"
        )
    if tensor.device.type == "meta":
        return tensor
    low, high, sign = (a - mean) / std, (b - mean) / std, 1
    if high <= 0:
        low, high, sign = -high, -low, -1
    values = sampan.empty(0, dtype=sampan.float64)
    while (missing := tensor.numel() - values.numel()) > 0:
        values = sampan.cat([values, _standard_normal_within(low, high, missing, generator)])
    with sampan.no_grad():
        return tensor.copy_((values * (sign * std) + mean).clamp(a, b).view(tensor.shape))


def _standard_normal_within(
    low: float, high: float, tries: int, generator: Generator | None
) -> Tensor:
    """Rejection sampling, with a proposal that fits the interval so that tails are quick too."""

    def uniform() -> Tensor:
        return sampan.rand(tries, dtype=sampan.float64, generator=generator)

    peak = max(low, 0.0)
    if low < 0 and high - low > 2:
        x = sampan.randn(tries, dtype=sampan.float64, generator=generator)
        return x[(x >= low) & (x <= high)]
    rate = (peak + math.hypot(peak, 2)) / 2
    if (high - low) * rate <= 2:
        x = low + (high - low) * uniform()
        return x[uniform() <= ((peak - x) * (peak + x) / 2).exp()]
    x = low - (1 - uniform()).log() / rate
    return x[(x <= high) & (uniform() <= ((x - rate) ** 2 / -2).exp())]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(
            f"fan in and fan out need at least 2 dimensions, got shape {list(tensor.shape)}"
        )
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fans[mode.lower()], 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly with deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw normally with deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw uniformly with deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw normally with deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: needs a matrix, got shape {list(tensor.shape)}")
    with sampan.no_grad():
        return tensor.copy_(sampan.eye(tensor.shape[0], tensor.shape[1]))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass its input channels through unchanged."""
    if tensor.ndim not in (3, 4, 5) or groups < 1 or tensor.shape[0] % groups:
        raise ValueError(
            f"dirac_: needs 3 to 5 dimensions, the first a multiple of {groups=}, "
            f"got shape {list(tensor.shape)}"
        )
    outputs, inputs, *kernel = tensor.shape
    centre = (slice(None), slice(None), *(size // 2 for size in kernel))
    with sampan.no_grad():
        tensor.zero_()[centre] = sampan.eye(outputs // groups, inputs).repeat(groups, 1)
    return tensor


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Normal values, with zeros at a random share `sparsity` of each column of a matrix."""
    if tensor.ndim != 2 or not 0 <= sparsity <= 1:
        raise ValueError(f"sparse_: cannot give shape {list(tensor.shape)} a {sparsity=}")
    with sampan.no_grad():
        order = sampan.rand_like(tensor, generator=generator).argsort(0)
        zeros = order < math.ceil(sparsity * len(tensor))
        return normal_(tensor, 0, std, generator).masked_fill_(zeros, 0)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with a random matrix whose rows, or columns if fewer, are orthogonal of norm `gain`."""
    import numpy as np

    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_: needs at least 2 dimensions, got {list(tensor.shape)}")
    if tensor.numel() == 0 or tensor.device.type == "meta":
        return tensor
    rows, columns = tensor.shape[0], tensor.numel() // tensor.shape[0]
    tall = (max(rows, columns), min(rows, columns))
    q, r = np.linalg.qr(sampan.randn(tall, dtype=sampan.float64, generator=generator).numpy())
    # Without the signs of R's diagonal, Q is not uniformly distributed.
    basis = sampan.from_numpy(q * np.copysign(1, r.diagonal()) * gain)
    with sampan.no_grad():
        return tensor.copy_((basis.T if rows < columns else basis).reshape(tensor.shape))


# The older spellings.
constant, dirac, eye, normal, orthogonal = constant_, dirac_, eye_, normal_, orthogonal_
kaiming_normal, kaiming_uniform, sparse = kaiming_normal_, kaiming_uniform_, sparse_
uniform, xavier_normal, xavier_uniform = uniform_, xavier_normal_, xavier_uniform_
