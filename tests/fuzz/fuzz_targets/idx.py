"""The first byte gives the rank, and says whether the rest is plain, gzip, or to be zipped."""

import gzip
import math
import struct

from fuzz_targets import refusals
from sampan.vision.datasets._benchmarks import _read_idx

LABELS, NAMED_GZ, ZIP_IT = 1, 2, 4


def seeds():
    for flags, shape in (0, (2, 3, 4)), (LABELS, (5,)):
        plain = struct.pack(f">{1 + len(shape)}I", 0x800 + len(shape), *shape)
        plain += bytes(range(math.prod(shape)))
        yield bytes([flags]) + plain
        yield bytes([flags | NAMED_GZ]) + gzip.compress(plain, mtime=0)
        yield bytes([flags | NAMED_GZ | ZIP_IT]) + plain


def check(data, folder):
    flags, content = int.from_bytes(data[:1]), data[1:]
    path = folder / ("idx.gz" if flags & NAMED_GZ else "idx")
    path.write_bytes(gzip.compress(content, 1, mtime=0) if flags & ZIP_IT else content)
    rank = 1 if flags & LABELS else 3
    with refusals(ValueError):
        tensor = _read_idx(path, rank)
        if bool(flags & NAMED_GZ) == bool(flags & ZIP_IT):
            assert struct.pack(f">{rank}I", *tensor.shape) + tensor.numpy().tobytes() == content[4:]
        return True
    return False
