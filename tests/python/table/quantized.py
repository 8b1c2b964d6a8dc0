import numpy as np

import sampan as torch
from harness import Call, Data, OpCase, Raises

private = torch._C._private
REAL = {"complex": "the codes stand for real numbers"}


def matrix(codes, scales, bits, columns):
    if bits == 4:
        codes = np.concatenate([(codes & 7) - (codes & 8), codes >> 4], 2)
    rows, groups, length = codes.shape
    return (codes * scales[..., None]).reshape(rows, groups * length)[:, :columns]


def linear(x, codes, scales, bias, bits):
    return x @ matrix(codes.astype(np.int64), scales, bits, x.shape[-1]).T + (
        0 if bias is None else bias
    )


def weights(rows, groups, size):
    codes = Data(rows, groups, size, low=-128, high=127, dtype=torch.int8)
    return codes, Data(rows, groups, low=-0.02, high=0.02)


CASES = [
    OpCase(
        "_quantized_linear",
        function=private._quantized_linear,
        reference=linear,
        skip=REAL,
        samples=lambda n: [
            Call(Data(n, 27), *weights(7, 1, 32), Data(7), 8),
            Call(Data(2, n, 64), *weights(67, 2, 16), None, 4),
            Call(Data(70), *weights(n, 3, 16), Data(n), 4),
            Call(Data(3, 10), *weights(n, 2, 5), None, 8),
        ],
        errors=[
            Raises(ValueError, "4 or 8, but it is 2", Call(Data(8), *weights(2, 1, 16), None, 2)),
            Raises(RuntimeError, "hold 17 features", Call(Data(17), *weights(2, 1, 16), None, 8)),
            Raises(RuntimeError, "bias of 2 elem", Call(Data(9), *weights(2, 1, 16), Data(3), 8)),
        ],
    ),
    OpCase(
        "_dequantize_rows",
        function=private._dequantize_rows,
        skip=REAL,
        reference=lambda codes, *rest: matrix(codes.astype(np.int64), *rest),
        samples=lambda n: [Call(*weights(n, 2, 3), 4, 11), Call(*weights(n, 2, 3), 8, 6)],
    ),
]
