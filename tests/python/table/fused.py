import itertools

import numpy as np
from scipy import special

import sampan as torch
from harness import Call, Data, OpCase, Raises
from sampan.nn import fused
from table.norm import affine

ACTIVATIONS = {
    "relu": lambda u: np.maximum(u, 0),
    "gelu": lambda u: u * special.ndtr(u),
    "fast_gelu": lambda u: u * special.expit(np.sqrt(8 / np.pi) * (u + 0.044715 * u**3)),
    "swiglu": lambda u: np.multiply(*gate(u, special.expit)),
    "geglu": lambda u: np.multiply(*gate(u, special.ndtr)),
}


def gate(u, function):
    first, second = np.split(u, 2, -1)
    return first * function(first), second


def present(function):
    return lambda *args, **kwargs: [r for r in function(*args, **kwargs) if r is not None]


def outputs(function):
    """Without the statistics, which change with the input but carry no gradient."""
    return present(lambda *args, **kwargs: function(*args, **kwargs)[:2])


def norm(x, weight, shift, eps, axis, bias, residual, alpha, centered):
    shape = (*x.shape[:axis], int(np.prod(x.shape[axis:])))
    h = affine(x.reshape(shape), None, bias)
    if residual is not None:
        h = h + alpha * residual.reshape(shape)
    deviation = h - h.mean(-1, keepdims=True) * centered
    normal = deviation / np.sqrt((deviation**2).mean(-1, keepdims=True) + eps)
    out = h if weight is None and shift is None else affine(normal, weight, shift)
    return out.reshape(x.shape), None if residual is None else h.reshape(x.shape)


def layer_norm(x, weight, shift, eps, alpha=1, axis=1, bias=None, residual=None):
    return norm(x, weight, shift, eps, axis, bias, residual, alpha, True)


def rms_norm(x, weight, shift, eps, axis, bias=None, residual=None):
    return norm(x, weight, shift, eps, axis, bias, residual, 1, False)


def dropout_norm(x, residual, bias, weight, shift, p, eps, training, mode):
    torch.manual_seed(0)
    kept = torch.nn.functional.dropout(torch.ones(x.shape), p, training).numpy() != 0
    if mode == "upscale_in_train":
        k = kept / (1 - p) if training and p < 1 else kept
    else:
        k = kept if training else 1 - p
    h = residual + k * affine(x, None, bias)
    return affine(layer_norm(h, 1, None, eps, axis=-1)[0], weight, shift)


def bias_act(x, bias=None, scales=None, shift=None, smooth=None, method="gelu", dtype="default"):
    a = ACTIVATIONS[method](affine(x, scales, bias))
    return affine(affine(a, None, shift), smooth, None)


def optional(*shapes):
    """Every combination of present and absent tensors."""
    return itertools.product(*([Data(*shape, low=-2, high=2), None] for shape in shapes))


def layer_norm_samples(n):
    return [
        *(
            Call(Data(3, n), weight, shift, 0.1, 0.5, 1, bias, residual)
            for weight, shift, bias, residual in optional([n], [n], [n], [3, n])
        ),
        Call(Data(n, 2, 5), Data(10), None, 1e-5, 1.0, 1, Data(10), Data(n, 2, 5)),
        Call(Data(n), Data(n), None, 1e-5, 1.0, -1),
    ]


def rms_norm_samples(n):
    return [
        *(
            Call(Data(3, n), Data(n), shift, 0.1, 1, bias, residual)
            for shift, bias, residual in optional([n], [n], [3, n])
        ),
        Call(Data(2, n, 3, 3), Data(9), None, 1e-5, -2, None, Data(2, n, 3, 3)),
    ]


def dropout_samples(n):
    settings = itertools.cycle(
        (p, 0.1, training, mode)
        for p, training in ((0.3, True), (0.3, False), (1.0, True), (0.0, True))
        for mode in ("upscale_in_train", "downscale_in_infer")
    )
    return [
        Call(Data(2, 3, n), Data(2, 3, n), *vectors, *next(settings))
        for vectors in optional([n], [n], [n])
    ]


def bias_act_samples(n):
    calls = []
    methods = itertools.cycle(ACTIVATIONS)
    for has_bias, has_shift, has_smooth in [(True,) * 3] * 4 + [*optional([1], [1], [1])]:
        method = next(methods)
        width = 2 * n if method.endswith("glu") else n
        vectors = [Data(width) if has_bias else None, None]
        vectors += [Data(n) if has else None for has in (has_shift, has_smooth)]
        calls.append(Call(Data(2, 2, width), *vectors, method))
    integers = Data(n, 6, low=-90, high=90, dtype=torch.int32)
    scales = Data(6, low=0, high=0.05, dtype=torch.float32, grad=False)
    names = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
    return calls + [
        Call(integers, Data(6, grad=False), scales, None, None, "swiglu", name).only(dtype)
        for name, dtype in names.items()
    ]


def refusals(name, call, *cases):
    """Each case is an error, what it must mention, and the keywords that change a valid call."""
    return [
        Raises(error, f"{name}.*{message}", Call(**call | changes))
        for error, message, changes in cases
    ]


NORM = {"x": Data(2, 4), "norm_weight": Data(4), "norm_bias": None, "epsilon": 0.1}
QUANTISED = {"quant_scale": 1.0, "quant_max_bound": 127, "quant_min_bound": -127}
BAD_QUANTISERS = [
    (ValueError, "quant_min_bound.* 0 and 0", {"quant_scale": 0.5}),
    (ValueError, "-127 and 128", QUANTISED | {"quant_max_bound": 128}),
    (ValueError, "-129 and 127", QUANTISED | {"quant_min_bound": -129}),
    (ValueError, "-127 and -1", QUANTISED | {"quant_max_bound": -1}),
    (ValueError, "quant_round_type.*2", QUANTISED | {"quant_round_type": 2}),
    (ValueError, "quant_scale is nan", {"quant_scale": np.nan}),
]
BAD_TENSORS = [
    (RuntimeError, r"bias must have shape \[4\].*\[1, 4\]", {"bias": Data(1, 4)}),
    (RuntimeError, "bias must be.*float16", {"bias": Data(4, dtype=torch.float16)}),
    (RuntimeError, "x must.*int64", {"x": Data(2, 4, dtype=torch.int64)}),
    (RuntimeError, r"x needs.*\[\]", {"x": Data()}),
]
BAD_RESIDUALS = [
    (RuntimeError, r"residual.*\[2, 4\].*\[4\]", {"residual": Data(4)}),
    (RuntimeError, "residual.*float64", {"residual": Data(2, 4, dtype=torch.float64)}),
]
BAD_NORMS = [
    *BAD_QUANTISERS,
    *BAD_TENSORS,
    *BAD_RESIDUALS,
    (RuntimeError, r"norm_weight.*\[3\]", {"norm_weight": Data(3)}),
    (RuntimeError, r"norm_bias.*\[3\]", {"norm_bias": Data(3)}),
    (ValueError, "epsilon.*-1", {"epsilon": -1.0}),
    (ValueError, "begin_norm_axis.*is 2", {"begin_norm_axis": 2}),
    (ValueError, "begin_norm_axis.*is -3", {"begin_norm_axis": -3}),
]
INTEGER_INPUT = {"x": Data(2, 4, dtype=torch.int32), "dequant_scales": Data(4)}

CASES = [
    OpCase(
        "fused_layer_norm",
        function=outputs(fused.fused_layer_norm),
        reference=present(layer_norm),
        samples=layer_norm_samples,
        errors=refusals(
            "fused_layer_norm",
            NORM,
            *BAD_NORMS,
            (ValueError, "quant_scale is 1", QUANTISED | {"norm_weight": None}),
        ),
    ),
    OpCase(
        "fused_rms_norm",
        function=outputs(fused.fused_rms_norm),
        reference=present(rms_norm),
        samples=rms_norm_samples,
        errors=refusals(
            "fused_rms_norm",
            NORM | {"begin_norm_axis": 1},
            *BAD_NORMS,
            (ValueError, "norm_weight is required", {"norm_weight": None}),
        ),
    ),
    OpCase(
        "fused_bias_dropout_residual_layer_norm",
        function=fused.fused_bias_dropout_residual_layer_norm,
        reference=dropout_norm,
        samples=dropout_samples,
        errors=refusals(
            "fused_bias_dropout",
            {"x": Data(2, 4), "residual": Data(2, 4)},
            *BAD_TENSORS,
            *BAD_RESIDUALS,
            (RuntimeError, r"ln_scale.*\[3\]", {"ln_scale": Data(3)}),
            (ValueError, "mode.*'down'", {"mode": "down"}),
            (ValueError, "dropout_rate.*1.5", {"dropout_rate": 1.5}),
            (ValueError, "ln_epsilon.*-1", {"ln_epsilon": -1.0}),
        ),
    ),
    OpCase(
        "fused_bias_act",
        function=fused.fused_bias_act,
        reference=bias_act,
        samples=bias_act_samples,
        errors=refusals(
            "fused_bias_act",
            {"x": Data(2, 4)},
            *BAD_QUANTISERS,
            *BAD_TENSORS,
            (ValueError, "act_method.*'tanh'", {"act_method": "tanh"}),
            (RuntimeError, r"even.*\[2, 3\]", {"x": Data(2, 3), "act_method": "geglu"}),
            (RuntimeError, r"shift.*\[2\].*\[4\]", {"shift": Data(4), "act_method": "swiglu"}),
            (RuntimeError, "dequant_scales.*float32", {"dequant_scales": Data(4)}),
            (RuntimeError, "dequant_scales.*int32", INTEGER_INPUT | {"dequant_scales": None}),
            (ValueError, "compute_dtype.*'default'", INTEGER_INPUT),
            (ValueError, "compute_dtype.*'fp16'", {"compute_dtype": "fp16"}),
        ),
    ),
]
