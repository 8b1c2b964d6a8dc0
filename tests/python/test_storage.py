"""Storage objects, shared memory and the default device."""

import multiprocessing
import threading

import numpy as np
import pytest

import sampan as torch
from sampan import nn


def test_views_have_one_storage():
    x = torch.arange(6.0)
    view, storage = x[2:], x.untyped_storage()
    assert view.untyped_storage().data_ptr() == storage.data_ptr() == x.data_ptr()
    assert (storage.nbytes(), view.storage().size(), view.storage()[1]) == (24, 6, 1)
    assert bytes(storage.tolist()) == x.numpy().tobytes()
    torch.empty(0).set_(storage, 1, (2,), (2,)).fill_(-1)
    assert x.tolist() == [0, -1, 2, -1, 4, 5]
    assert torch.empty(3, device="meta").untyped_storage().data_ptr() == 0


def test_from_file(tmp_path):
    np.arange(3, dtype=np.int16).tofile(path := tmp_path / "numbers")
    torch.from_file(path, size=3, dtype=torch.int16).fill_(7)
    torch.from_file(path, shared=True, size=4, dtype=torch.int16).add_(1)
    assert np.fromfile(path, np.int16).tolist() == [1, 2, 3, 1]
    with pytest.raises(RuntimeError, match="8 bytes"):
        torch.from_file(path, size=3)


@pytest.mark.parametrize("size", [0, 3, 5000])
def test_views_follow_into_shared_memory(size):
    x = torch.arange(size)
    view = x[1:]
    assert not x.is_shared()
    x.data.share_memory_()
    assert x.is_shared()
    view.neg_()
    assert x.tolist() == [-i for i in range(size)]


def train(model, counter):
    model(torch.ones(1, 2)).sum().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    counter += 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_another_process_trains_a_shared_model(method):
    model, counts = nn.Linear(2, 1).share_memory(), torch.zeros(2).share_memory_()
    before = model.weight.detach().clone()
    child = multiprocessing.get_context(method).Process(target=train, args=(model, counts[1:]))
    child.start()
    child.join()
    torch.testing.assert_close(model.weight, before - 1)
    assert counts.tolist() == [0, 1]


def test_the_default_device():
    def places():
        made = torch.ones(1), torch.tensor(1), torch.randn(1), nn.Linear(1, 1).bias, torch.eye(1)
        return {tensor.device.type for tensor in made}

    on_cpu, seen = torch.ones(1), []
    with torch.device("meta"):
        assert places() == {"meta"}
        assert torch.zeros_like(on_cpu).is_cpu
        assert torch.ones(1, device="cpu").is_cpu
        (thread := threading.Thread(target=lambda: seen.append(places()))).start()
        thread.join()
    assert seen == [places()] == [{"cpu"}]
    torch.set_default_device("meta")
    try:
        with torch.device("cpu"):
            assert places() == {"cpu"}
        assert places() == {torch.get_default_device().type} == {"meta"}
    finally:
        torch.set_default_device(None)
