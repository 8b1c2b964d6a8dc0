"""An input is a whole file, or a header, a zero and the data, so that the header can grow."""

import tempfile
from pathlib import Path

import sampan as torch
from fuzz_targets import refusals
from sampan.safetensors import load_file, save_file


def joined(header, body=b""):
    return len(header).to_bytes(8, "little") + header + body


def split(whole):
    end = 8 + int.from_bytes(whole[:8], "little")
    return whole[8:end], whole[end:]


def seeds():
    dtypes = (torch.bool, torch.int16, torch.bfloat16, torch.float64, torch.complex64)
    contents = [{}, {"empty": torch.zeros(0, 3), "één": torch.tensor(1)}]
    contents += [{"a": torch.ones(2, 3, dtype=dtype), "b": torch.ones(1)} for dtype in dtypes]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "seed")
        for i, tensors in enumerate(contents):
            save_file(tensors, path, {"format": "pt"} if i % 2 else None)
            yield path.read_bytes()
            yield b"\0".join(split(path.read_bytes()))


def check(data, folder):
    header, _, body = data.partition(b"\0")
    (folder / "tensors").write_bytes(joined(header, body) if data.startswith(b"{") else data)
    with refusals(RuntimeError):
        tensors = load_file(folder / "tensors")
        assert sum(t.clone().nbytes for t in tensors.values()) <= len(data)
        return True
    return False
