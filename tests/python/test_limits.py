"""The limits of docs/limits.md. A missing check would show as a crash, a hang or no memory left."""

import collections
import functools
import gzip
import io
import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest

import sampan as torch
from fuzz_targets.checkpoint import archived
from fuzz_targets.safetensors import joined
from sampan.safetensors import load_file
from sampan.vision.datasets import MNIST


def nest(wrap, levels, start=0):
    return functools.reduce(lambda inner, _: wrap(inner), range(levels), start)


ONE = torch.ones(1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.empty(2**32, 2**32),
        lambda: torch.empty(2**62, dtype=torch.float64),
        lambda: torch.empty(2**62, device="meta"),
        lambda: torch.empty(0, 2**32, 2**32, 2),
        lambda: torch.empty(2**63),
        lambda: ONE.expand(2**32, 2**32),
        lambda: ONE.view(2**32, 2**32, -1),
        lambda: ONE.repeat(2**32, 2**32),
        lambda: ONE.as_strided((3, 3), (2**62, 2**62)),
        lambda: ONE.as_strided((1,), (1,), 2**63 - 1),
        lambda: ONE.expand(2**32, 1) + ONE.expand(2**32),
        lambda: torch.cat([ONE.expand(2**62)] * 2),
        lambda: torch.nn.functional.pad(ONE, (2**62, 2**62)),
        lambda: torch.tensor(nest(lambda inner: [inner, inner], 64)),
    ],
)
def test_sizes_beyond_64_bits_are_refused(make):
    with pytest.raises(RuntimeError, match="overflows"):
        make()


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.empty(2**50),
        lambda: ONE.expand(2**50).contiguous(),
        lambda: torch.tensor(nest(lambda inner: [inner, inner], 50)),
        lambda: torch.tensor(nest(lambda inner: [inner, inner], 50, [])),
        lambda: torch.tensor([ONE.expand(2**50)]),
    ],
)
def test_sizes_beyond_memory_are_refused(make):
    with pytest.raises(torch.OutOfMemoryError):
        make()


@pytest.mark.parametrize("count", [2**26 + 1, 2**32 + 1, 2**61])
def test_too_many_pieces_are_refused(count):
    long, empty = ONE.expand(count), torch.empty(0)
    splits = long.unbind, lambda: long.split(1), lambda: empty.chunk(count)
    for split in *splits, lambda: ONE.tensor_split(count):
        with pytest.raises(RuntimeError, match=f"at most {2**26} pieces"):
            split()


def test_64_dimensions_work():
    x = torch.arange(6.0).view(2, *[1] * 62, 3).requires_grad_()
    (x.transpose(0, -1) * 2).sum(0).sum().backward()
    assert x.grad.flatten().tolist() == [2] * 6
    assert torch.tensor(nest(lambda inner: [inner], 64)).shape == (1,) * 64


@pytest.mark.parametrize(
    "make",
    [
        lambda x: torch.ones([1] * 10**5),
        lambda x: x.expand([1] * 65),
        lambda x: x.reshape([1] * 10**5),
        lambda x: x.repeat([1] * 65),
        lambda x: x.unsqueeze(0),
        lambda x: x[(None,) * 10**5],
        lambda x: x[x.long()],
        lambda x: x.unfold(0, 1, 1),
        lambda x: torch.stack([x, x]),
        lambda x: torch.view_as_real(x.cfloat()),
        lambda x: torch.einsum("...,a->...a", x, ONE),
    ],
)
def test_more_dimensions_are_refused(make):
    with pytest.raises(RuntimeError, match="at most 64 dimensions"):
        make(torch.zeros([1] * 64))


def test_nested_lists_end():
    endless = []
    endless.append(endless)
    for data in endless, nest(lambda inner: [inner], 65), nest(lambda inner: (inner,), 10**4):
        for use in torch.tensor, lambda data: ONE[data,], lambda data: ONE.__setitem__(0, data):
            with pytest.raises(ValueError, match="nested more than 64 deep"):
                use(data)


def test_einsum_takes_any_number_of_operands():
    count, turn = 4 * 5000 + 1, torch.tensor([1j, -1j])
    assert torch.einsum(",".join("i" * count) + "->i", [turn] * count).tolist() == [1j, -1j]


def load_pickle(*steps):
    return torch.load(io.BytesIO(archived(b"\x80\x04" + b"".join(steps) + pickle.STOP)))


def pickled(value):
    return pickle.dumps(value, 2)[2:-1]


def named(module, name):
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def call(function, *arguments):
    return function + pickle.MARK + b"".join(arguments) + pickle.TUPLE + pickle.REDUCE


META = named("torch._utils", "_rebuild_meta_tensor_no_storage")
FLOAT, SET = named("torch", "float32"), named("builtins", "set")
LONG = call(META, FLOAT, pickled((2**40, 2)), pickled((0, 0)), pickle.NEWFALSE)
SHARED_LISTS = pickled(nest(lambda inner: [inner, inner], 60))
HOSTILE = {
    "nested more than 1000": call(SET, pickle.NONE + pickle.TUPLE1 * 10**6),
    "repeats its parts": call(SET, pickled(nest(lambda inner: (inner, inner), 60))),
    "over and over": pickled("x" * 10**6)
    + call(named("_codecs", "encode"), pickle.BINGET + b"\0", pickled("latin1")[:-2]) * 10**5,
    "Tensor as the items of a set": call(SET, LONG),
    "Tensor as the items of a Size": call(named("torch", "Size"), LONG),
    "Tensor as a key and": call(named("collections", "OrderedDict"), LONG + pickle.TUPLE1),
    "Tensor as the arguments": SET + LONG + pickle.REDUCE,
    "without calling": named("torch", "Size") + LONG + pickle.TUPLE1 + pickle.NEWOBJ,
    "Tensor as a container": LONG + pickled(0) + pickled(1) + pickle.SETITEM,
    "Tensor as a tensor's sizes": call(META, FLOAT, LONG, LONG, pickle.NEWFALSE),
    "list as a tensor's size,": call(META, FLOAT, SHARED_LISTS, pickled(()), pickle.NEWFALSE),
    "list as an encoding": call(named("_codecs", "encode"), pickled(""), SHARED_LISTS),
    "malformed reference": LONG + pickle.BINPERSID,
    "not a tensor": call(
        named("torch._tensor", "_rebuild_from_type_v2"), SET, SET, LONG + pickle.TUPLE1, pickle.NONE
    ),
}


@pytest.mark.parametrize("message", HOSTILE)
def test_a_small_checkpoint_cannot_ask_for_endless_work(message):
    with pytest.raises(pickle.UnpicklingError, match=message):
        load_pickle(HOSTILE[message])


def test_checkpoints_may_nest_deeply_and_share():
    value = load_pickle(pickle.EMPTY_LIST * 10**4, pickle.APPEND * (10**4 - 1))
    assert nest(lambda outer: outer[0], 10**4 - 1, value) == []
    assert nest(lambda outer: outer[0], 1000, load_pickle(b"K\7", pickle.TUPLE1 * 1000)) == 7
    file, rows = io.BytesIO(), collections.OrderedDict(rows=((0,) * 500,) * 500)
    torch.save(rows, file)
    assert torch.load(io.BytesIO(file.getvalue())) == rows
    with pytest.raises(RecursionError):
        torch.save(value, io.BytesIO())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (struct.pack("<Q", 10**8 + 1), "claims a header"),
        (joined(b'{"a":' * 10**5), "nested too deeply"),
        (joined(b'{"a":{"shape":' + b"[" * 10**5), "nested too deeply"),
        (joined(b'{"a":{"shape":[' + b"1," * 65), "more than 64"),
    ],
    ids=range(4),
)
def test_safetensors_headers(content, message, tmp_path):
    # The name is not UTF-8, which must not cost the message.
    (path := tmp_path / os.fsdecode(b"\xff")).write_bytes(content)
    with pytest.raises(RuntimeError, match=message):
        load_file(path)


@pytest.mark.parametrize("shape", [(1, 28, 28), (2**32 - 1,) * 3])
def test_an_idx_file_is_read_no_further_than_both_header_and_data_go(shape, tmp_path):
    (folder := tmp_path / "MNIST/raw").mkdir(parents=True)
    megabytes = 200 if shape[0] == 1 else 1
    content = gzip.compress(struct.pack(">4I", 0x803, *shape))
    content += gzip.compress(bytes(2**20)) * megabytes
    (folder / "train-images-idx3-ubyte.gz").write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="not a whole IDX file"):
            MNIST(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


COUNT = 2**31 + 2**16
FAR = [5, 2**31 - 1, 2**31, COUNT - 1]


def test_more_than_2_to_the_31_elements():
    # NumPy's zeros are pages that nothing has written, which need no memory.
    array = np.zeros(COUNT, np.uint8)
    x = torch.from_numpy(array)
    x[FAR] = torch.tensor([1, 2, 3, 4], dtype=torch.uint8)
    assert array[FAR].tolist() == [1, 2, 3, 4]
    assert (x[2**31].item(), x[-1].item(), x[FAR].tolist()) == (3, 4, [1, 2, 3, 4])
    assert x.gather(0, torch.tensor(FAR)).tolist() == [1, 2, 3, 4]
    assert x.view(-1, 2**16)[-1, [0, -1]].tolist() == [3, 4]
    assert x.sum().item() == 10


@pytest.mark.unsanitized("takes minutes there")
def test_kernels_on_more_than_2_to_the_31_elements(everything):
    if not everything:
        pytest.skip("needs --all, and 5 GB")
    x = torch.ones(COUNT, dtype=torch.uint8)
    assert x.sum().item() == COUNT
    x -= 1
    x[FAR] = 9
    assert x.clone().view(torch.bool).nonzero().flatten().tolist() == FAR
    assert (x == 9).count_nonzero().item() == 4
    assert torch.cat([x[-2:], x])[[1, 2**31 + 2, -2, -1]].tolist() == [9, 9, 0, 9]
    assert x.flip(0)[[COUNT - 1 - at for at in FAR]].tolist() == [9] * 4
    rows = x.view(-1, 2**16)
    assert rows.sum(0)[[0, 1, 5, -1]].tolist() == [9, 0, 9, 18]
    assert rows.amax(1).nonzero().flatten().tolist() == [0, 2**15 - 1, 2**15]
    assert rows.T.contiguous()[-1, -3:].tolist() == [0, 9, 9]
