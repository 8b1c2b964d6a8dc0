import sampan as torch
from harness import Call, Data, OpCase, Raises
from harness.windows import conv, conv_transpose

IMAGE, KERNEL = Data(1, 4, 5, 5), Data(2, 4, 3, 3)


def refused(message, *args, **kwargs):
    return Raises(RuntimeError, message, Call(*args, **kwargs))


CASES = [
    OpCase(
        "conv1d",
        reference=conv,
        samples=lambda n: [
            Call(Data(n, 2, 7), Data(3, 2, 3), Data(3)),
            Call(Data(4, 9), Data(4, 2, 2), None, 2, 3, 3, 2),
            Call(Data(2, 2, n + 1), Data(2, 2, 4), padding="same"),
        ],
        errors=[refused("conv1d.*dimensions", IMAGE, Data(2, 4, 3))],
    ),
    OpCase(
        "conv2d",
        reference=conv,
        samples=lambda n: [
            Call(Data(n, 2, 4, 3), Data(3, 2, 3, 2), Data(3), padding=1),
            Call(Data(2, 2, n + 3, 4), Data(4, 1, 3, 3), Data(4), (2, 1), (0, 2), (1, 2), 2),
            Call(Data(3, 4, 5), Data(2, 3, 1, 1), stride=2, padding="valid"),
            Call(Data(1, 2, 4, 4), Data(2, 2, 2, 3), padding="same", dilation=(3, 1)),
        ],
        errors=[
            refused("conv2d.*3 channels.*4", IMAGE, Data(2, 3, 3, 3)),
            refused(r"conv2d.*\[6, 3\].*larger", IMAGE, Data(2, 4, 6, 3)),
            refused("conv2d.*weight", IMAGE, Data(2, 4, 3)),
            refused("conv2d.*empty", IMAGE, Data(2, 4, 0, 3)),
            refused("conv2d.*empty", Data(1, 4, 0, 5), KERNEL, padding=2),
            refused(r"conv2d.*bias.*\[3\]", IMAGE, KERNEL, Data(3)),
            refused("conv2d.*groups=4", IMAGE, Data(2, 1, 3, 3), groups=4),
            refused("conv2d.*groups", IMAGE, KERNEL, groups=0),
            refused("conv2d.*stride", IMAGE, KERNEL, stride=0),
            refused("conv2d.*stride", IMAGE, KERNEL, stride=(1, 1, 1)),
            refused("conv2d.*padding", IMAGE, KERNEL, padding=-1),
            refused("conv2d.*padding", IMAGE, KERNEL, padding=2**62),
            refused("conv2d.*dilation", IMAGE, KERNEL, dilation=0),
            refused("conv2d.*'full'", IMAGE, KERNEL, padding="full"),
            refused("conv2d.*same.*stride", IMAGE, KERNEL, stride=2, padding="same"),
            refused("conv2d.*int64", IMAGE, Data(2, 4, 3, 3, dtype=torch.int64)),
            refused("conv2d.*int64", IMAGE, KERNEL, Data(2, dtype=torch.int64)),
        ],
    ),
    OpCase(
        "conv3d",
        reference=conv,
        samples=lambda n: [
            Call(Data(n, 2, 3, 2, 3), Data(2, 2, 2, 1, 3), Data(2), (2, 1, 1), (1, 0, 1)),
            Call(Data(2, 3, 3, 2), Data(2, 1, 2, 2, 2), padding="same", groups=2),
        ],
    ),
    OpCase(
        "conv_transpose1d",
        reference=conv_transpose,
        samples=lambda n: [
            Call(Data(n, 2, 4), Data(2, 3, 3), Data(3), 2, 1, 1),
            Call(Data(4, 3), Data(4, 1, 2), Data(2), stride=3, groups=2, dilation=2),
        ],
    ),
    OpCase(
        "conv_transpose2d",
        reference=conv_transpose,
        samples=lambda n: [
            Call(Data(n, 2, 2, 3), Data(2, 3, 4, 4), Data(3), 2, 1),
            Call(Data(1, 2, n + 2, 2), Data(2, 2, 3, 1), None, (1, 2), (1, 0), 1, 2, (2, 1)),
        ],
        errors=[
            refused("conv_transpose2d.*2 channels", IMAGE, KERNEL),
            refused("conv_transpose2d.*output_padding", IMAGE, Data(4, 2, 3, 3), output_padding=1),
            refused("conv_transpose2d.*no output", IMAGE, Data(4, 2, 3, 3), padding=4),
        ],
    ),
    OpCase(
        "conv_transpose3d",
        reference=conv_transpose,
        samples=lambda n: [Call(Data(n, 2, 2, 1, 2), Data(2, 1, 2, 3, 2), Data(1), (2, 1, 3))],
    ),
]
