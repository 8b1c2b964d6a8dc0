"""Whole trainings: repeatable on any number of threads, safe to share a process, flat in memory."""

import hashlib
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sampan as torch
from sampan import nn
from sampan.nn import functional as F


class Network(nn.Module):
    """A little of every fused kernel."""

    def __init__(self, width, dropout):
        super().__init__()
        self.dropout = dropout
        self.convolutions = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.MaxPool2d(2),
            nn.Conv2d(width, width, 3, padding=1, groups=width),
            nn.SiLU(),
            nn.Conv2d(width, width, 1),
        )
        self.embedding = nn.Embedding(10, width)
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.head = nn.Sequential(
            nn.RMSNorm(width), nn.Dropout(dropout), nn.GELU(), nn.Linear(width, 10)
        )

    def forward(self, images, hints):
        x = self.convolutions(images).flatten(2).transpose(1, 2) + self.embedding(hints)
        heads = self.project(x).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        attended = F.scaled_dot_product_attention(*heads, dropout_p=self.dropout, is_causal=True)
        return self.head(x + attended.transpose(1, 2).flatten(2)).mean(1)


def losses(network, batch_sizes, side):
    """Trains, and yields the loss of each step."""
    rng = np.random.default_rng(0)
    optimizer = torch.optim.AdamW(network.parameters())
    for batch in batch_sizes:
        images = torch.tensor(rng.standard_normal((batch, 3, side, side), dtype=np.float32))
        hints = torch.tensor(rng.integers(10, size=(batch, (side // 2) ** 2)))
        loss = F.cross_entropy(network(images, hints), hints[:, 0])
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
        yield loss.item()


def seeded_network(dropout=0.1):
    torch.manual_seed(0)
    return Network(32, dropout)


def fingerprint(network):
    """Every bit of a short training, on batches large enough to be divided among threads."""
    history = list(losses(network, [13, 1, 24], side=24))
    assert np.isfinite(history).all()
    state = b"".join(tensor.numpy().tobytes() for tensor in network.state_dict().values())
    return history, hashlib.sha256(state).hexdigest()


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_training_is_bit_identical_on_any_number_of_threads(set_threads):
    results = []
    for count in 1, 2, 5:
        set_threads(count)
        results.append(fingerprint(seeded_network()))
    assert results == [results[0]] * 3


def test_python_threads_train_at_once(set_threads):
    set_threads(3)
    # Without dropout, because threads would draw from the one default generator in any order.
    alone, *networks = [seeded_network(dropout=0) for _ in range(5)]
    with ThreadPoolExecutor(len(networks)) as pool:
        results = list(pool.map(fingerprint, networks))
    assert results == [fingerprint(alone)] * len(networks)


def train_afresh():
    return fingerprint(seeded_network())


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_training_goes_on_in_both_processes_after_fork(set_threads):
    set_threads(3)
    before = train_afresh()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        child = pool.apply_async(train_afresh)
        assert train_afresh() == before
        assert child.get(timeout=120) == before


def add_a_gradient(weight):
    weight.backward(torch.ones(()).expand(weight.shape))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_fork_while_another_thread_adds_to_a_gradient():
    weight, done = torch.zeros(1 << 20, requires_grad=True), threading.Event()

    def keep_adding():
        while not done.is_set():
            add_a_gradient(weight)

    for _ in range(2):  # so that nothing is being set up for the first time during a fork
        add_a_gradient(weight)
    thread = threading.Thread(target=keep_adding)
    thread.start()
    try:
        for _ in range(8):
            child = multiprocessing.get_context("fork").Process(
                target=add_a_gradient, args=[weight]
            )
            child.start()
            child.join(30)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()


def print_memory_growth():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    sizes = np.random.default_rng(1).integers(1, 48, 3000)
    for step, _ in enumerate(losses(Network(8, 0.1), sizes, side=8)):
        if step == 1000:
            settled = resident()
    print(resident() - settled)


@pytest.mark.unsanitized("freed memory is held back there")
def test_memory_stays_flat_while_the_batch_size_changes():
    # In a new process, where no other test has left free memory for a leak to hide in.
    command = [sys.executable, "-c", f"import {__name__}; {__name__}.print_memory_growth()"]
    growth = int(subprocess.check_output(command, cwd=Path(__file__).parent, timeout=300))
    assert growth < 1 << 20
