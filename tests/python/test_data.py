"""Datasets, samplers, collation and the DataLoader with its workers."""

import collections
import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import sampan as torch
from sampan.utils import data
from sampan.utils.data import DataLoader, TensorDataset

Point = collections.namedtuple("Point", "x y")


class Calls(data.Dataset):
    def __init__(self, function, size=8):
        self.function, self.size = function, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.function(index)


class Shards(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(7) if info is None else [range(5), range(10, 11)][info.id])


def lists(loader):
    return [batch.tolist() for batch in loader]


@pytest.fixture(autouse=True)
def _no_worker_is_left():
    yield
    gc.collect()
    assert multiprocessing.active_children() == []


def test_collation_keeps_the_structure():
    batch = data.default_collate(
        [
            {"p": Point(i, i / 2), "more": (np.full(2, i, np.float32), str(i), np.int32(i), i > 0)}
            for i in range(2)
        ]
    )
    assert (batch["p"].x.dtype, batch["p"].y.dtype) == (torch.int64, torch.float64)
    array, text, scalar, flag = batch["more"]
    assert (array.tolist(), text) == ([[0, 0], [1, 1]], ("0", "1"))
    assert (scalar.dtype, flag.dtype) == (torch.int32, torch.bool)
    with pytest.raises(RuntimeError, match="equal size"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])


def test_batch_sizes_and_lengths():
    assert lists(DataLoader(range(5), 2)) == [[0, 1], [2, 3], [4]]
    assert [len(DataLoader(range(5), 2, drop_last=drop)) for drop in (False, True)] == [3, 2]
    assert list(DataLoader(range(3), None)) == [0, 1, 2]
    assert lists(DataLoader(range(5), batch_sampler=[[4, 0], [1]])) == [[4, 0], [1]]
    assert lists(DataLoader(Shards(), 3, drop_last=True)) == [[0, 1, 2], [3, 4, 5]]


def test_tensor_batches_equal_stacked_samples():
    dataset = TensorDataset(torch.arange(40.0).view(4, 10).T, torch.arange(10))
    part = data.Subset(data.Subset(dataset, [9, -2, 3, 0, 5]), [4, 1, 0])
    got, want = next(iter(DataLoader(part, 3))), data.default_collate([part[i] for i in range(3)])
    assert got[1].tolist() == [5, 8, 9]
    assert torch.equal(got[0], want[0])
    assert got[0].is_contiguous()

    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return 2 * self.tensors[0][index]

    assert lists(DataLoader(Doubled(torch.arange(2)), 2)) == [[0, 2]]


def test_splitting_and_joining():
    parts = data.random_split(range(11), [0.5, 0.3, 0.2], torch.Generator().manual_seed(0))
    assert [len(part) for part in parts] == [6, 3, 2]
    assert sorted(parts[0] + parts[1] + parts[2]) == list(range(11))
    with pytest.raises(ValueError, match="11"):
        data.random_split(range(11), [5, 5])


def test_samplers():
    torch.manual_seed(0)
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(data.RandomSampler(range(3), True, 99)) == {0, 1, 2}
    assert sorted(data.SubsetRandomSampler([7, 9])) == [7, 9]
    assert set(data.WeightedRandomSampler([1, 0, 2], 99)) == {0, 2}


def test_shuffling_follows_the_seed_and_not_the_workers():
    def epochs(**options):
        torch.manual_seed(1)
        loader = DataLoader(range(20), 3, shuffle=True, **options)
        return lists(loader), lists(loader)

    first, second = want = epochs()
    assert first != second
    assert sorted(i for batch in first for i in batch) == list(range(20))
    assert epochs(num_workers=3) == epochs(num_workers=2, persistent_workers=True) == want


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"num_workers": -1},
        {"shuffle": True, "sampler": [0]},
        {"batch_size": 2, "batch_sampler": [[0]]},
        {"persistent_workers": True},
        {"timeout": 1},
    ],
)
def test_conflicting_options_raise(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DataLoader(range(3), **options)


def test_batches_stay_in_order_when_a_worker_is_slow():
    dataset = Calls(lambda i: time.sleep(0.05 * (i == 0)) or torch.full((100_000,), i))
    assert [b[0, -1].item() for b in DataLoader(dataset, num_workers=3)] == list(range(8))


def test_a_worker_may_reuse_its_arrays():
    array, tensor = np.zeros((300, 200), order="F"), torch.zeros(0)

    def sample(index):
        array[0, 1] = index
        return array, tensor

    batches = list(DataLoader(Calls(sample), None, num_workers=1, collate_fn=tuple))
    assert [(a[0, 1], a.flags.writeable, t.shape) for a, t in batches] == [
        (i, True, (0,)) for i in range(8)
    ]


def test_workers_of_a_stream_take_turns():
    loader = DataLoader(Shards(), 2, num_workers=2, persistent_workers=True)
    assert lists(loader) == lists(loader) == [[0, 1], [10], [2, 3], [4]]


def test_spawned_workers():
    dataset = TensorDataset(torch.arange(4))
    loader = DataLoader(dataset, 2, num_workers=1, multiprocessing_context="spawn")
    assert [x.tolist() for (x,) in loader] == [[0, 1], [2, 3]]


def test_each_worker_has_its_own_random_numbers():
    dataset = Calls(lambda i: [torch.rand(1).item(), random.random(), np.random.rand()], 2)

    def draws(**options):
        torch.manual_seed(0)
        return list(DataLoader(dataset, None, num_workers=2, **options))

    first, second = draws()
    assert len({*first, *second}) == 6
    assert draws() == [first, second]
    assert {row[1] for row in draws(worker_init_fn=lambda i: random.seed(5))} == {
        random.Random(5).random()
    }


def test_persistent_workers_survive_an_unfinished_pass():
    loader = DataLoader(
        Calls(lambda i: (i, os.getpid())), None, num_workers=1, persistent_workers=True
    )
    old = iter(loader)
    _, pid = next(old)
    assert list(loader) == [[i, pid] for i in range(8)]
    with pytest.raises(RuntimeError, match="newer iterator"):
        next(old)


def test_an_exception_arrives_in_its_turn():
    batches = iter(DataLoader(Calls(lambda i: 1 // (i - 1)), None, num_workers=2))
    assert next(batches) == -1
    with pytest.raises(ZeroDivisionError, match=r"(?s)worker process 1.*Traceback"):
        next(batches)
    assert next(batches) == 1


@pytest.mark.parametrize(
    ("sample", "options", "message"),
    [
        (lambda i: os.kill(os.getpid(), signal.SIGKILL), {}, "signal 9"),
        (lambda i: sys.exit(3), {}, "exit code 3"),
        (lambda i: time.sleep(60), {"timeout": 0.1}, "timed out"),
        (lambda i: next(iter(())), {}, "StopIteration"),
        (lambda i: (yield), {}, "pickle"),
        (abs, {"worker_init_fn": len}, "len"),
    ],
)
def test_a_failing_worker_is_reported(sample, options, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        list(DataLoader(Calls(sample), None, num_workers=2, **options))


def test_dropping_an_iterator_ends_its_workers():
    next(iter(DataLoader(Calls(lambda i: time.sleep(60 * i) or i), num_workers=2)))
    assert multiprocessing.active_children() == []


def test_workers_end_when_their_parent_is_killed():
    program = (
        "import os, time\n"
        "from sampan.utils.data import DataLoader\n"
        "batches = iter(DataLoader([60] * 9, None, num_workers=3, collate_fn=time.sleep))\n"
        "os.kill(os.getpid(), 9)\n"
    )
    # The workers hold the output pipe, so this returns only once they are gone.
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, timeout=30, check=False
    )
    assert result.returncode == -signal.SIGKILL
