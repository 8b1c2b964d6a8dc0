"""Memory, copies, streams, generators and errors, on OpenCL and the reference plug-in."""

import copy
import io
import itertools
import pickle
import threading

import numpy as np
import pytest

import sampan as torch
from harness.native import run_python
from sampan import nn
from sampan._cli import demo, main


def test_conformance(device, capsys):
    assert main(["check-device", device]) == 0, capsys.readouterr().out
    report = capsys.readouterr().out
    assert "FAILED" not in report
    assert ("on the CPU" in report) == (device == "simxpu")


def test_tensors_move_and_show_their_values(device):
    values = torch.arange(24.0).view(2, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    there = values.to(device)
    assert there.device == torch.device(device, 0) and there.stride() == values.stride()
    assert there.to(device) is there and there.get_device() == 0 and not there.is_cuda
    assert there.tolist() == values.tolist() and there[1, 2, 1, 0].item() == 22
    assert repr(there[0, 0, 0]) == f"tensor([0., 1.], device='{device}:0')"
    assert there[:, 1:, 0].to("cpu", torch.int16).tolist() == values[:, 1:, 0].tolist()
    assert np.array_equal(there.numpy(force=True), values.numpy())
    with pytest.raises(TypeError, match=r"use cpu\(\) first"):
        there.numpy()
    z = torch.tensor([1 + 2j], device=device)
    assert z.conj().item() == 1 - 2j and z.conj().cpu().item() == 1 - 2j
    bits = torch.tensor([1, 2], dtype=torch.uint8).view(torch.bits16).to(device).clone()
    assert bits.cpu().view(torch.int16).item() == 513


def test_saved_tensors_come_back_on_their_device(device):
    there, file = torch.arange(6.0).to(device)[1:4], io.BytesIO()
    torch.save(there, file)
    loaded = [torch.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(there))]
    for found in [*loaded, copy.deepcopy(there)]:
        assert found.device == there.device and found.tolist() == [1, 2, 3]
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu").is_cpu


def test_gradients_cross_devices(device):
    x, scale = torch.ones(3, requires_grad=True), torch.tensor(2.0, requires_grad=True)
    target = torch.zeros(3)
    target[1:] = (x.to(device) * scale)[:2]
    target.sum().backward()
    assert x.grad.tolist() == [2, 2, 0] and x.grad.is_cpu
    assert scale.grad.item() == 2 and scale.grad.is_cpu
    moved = torch.vmap(lambda row: row.to(device), 1)(torch.eye(2, 3))
    assert moved.device.type == device and moved.tolist() == torch.eye(3, 2).tolist()


def test_host_indices_serve_a_device(device):
    there = torch.arange(5.0, device=device)
    there[[0, 1]] = 9
    assert there[torch.tensor([4, 0])].tolist() == [4, 9]


def test_mistakes_raise_and_leave_the_device_usable(device, module):
    here, there = torch.ones(2), torch.ones(2, device=device)
    for mistake in (
        lambda: here + there,
        lambda: here.add_(there),
        lambda: torch.cat([there, here]),
    ):
        with pytest.raises(RuntimeError, match="expected all tensors on one device"):
            mistake()
    with pytest.raises(RuntimeError, match="one device"):
        torch._C._private._sgd_step(here, there, None, 0.1, 0, 0, 0, False, False, False)
    with pytest.raises(RuntimeError, match=f"'{device}:99' is out of range"):
        torch.ones(1, device=f"{device}:99")
    with pytest.raises(torch.OutOfMemoryError, match=f"{device}:0 is out of memory: 4398046511104"):
        torch.empty(2**40, device=device)
    with pytest.raises(ValueError, match=f"expected a {device} device"):
        module.synchronize("cpu")
    assert module.memory_stats()["num_ooms"] > 0 and (there + there).tolist() == [2, 2]


def test_a_missing_driver_is_named():
    code = """
        assert not torch.cuda.is_available() and torch.accelerator.current_accelerator() is None
        with pytest.raises(RuntimeError, match="'cuda' is not available.*no-cuda.*no-hip"):
            torch.ones(1, device="hip")
        with pytest.raises(RuntimeError, match="'opencl' is not available.*SAMPAN_OPENCL_LIBRARY"):
            torch.ones(1).to("opencl")
    """
    libraries = {
        f"SAMPAN_{name.upper()}_LIBRARY": f"no-{name}" for name in ("cuda", "hip", "opencl")
    }
    run_python(code, **libraries)


def test_a_bad_index_writes_nothing_and_is_reported_later():
    module, memory = torch.get_device_module("opencl"), torch.zeros(12, device="opencl")
    index, ones = torch.tensor([1, 4, -5], device="opencl"), torch.ones(3, device="opencl")
    memory[4:8][index] = ones
    with pytest.raises(IndexError, match=r"index_put: index (4|-5) is out of bounds .* size 4"):
        module.synchronize()
    assert memory.tolist() == [0] * 5 + [1] + [0] * 6
    loss = nn.functional.cross_entropy(memory.view(3, 4), index.abs().clamp(max=4))
    with pytest.raises(IndexError, match="target 4 is out of bounds for 4 classes"):
        loss.item()
    module.synchronize()


def test_memory_is_cached_split_and_counted(device, module):
    module.empty_cache()
    module.reset_peak_memory_stats()
    held, reserved = module.memory_allocated(), module.memory_reserved()
    with module.stream(module.Stream()):
        first = torch.empty(3 << 20, device=device)
        assert module.memory_allocated() - held == module.memory_reserved() - reserved == 12 << 20
        address, calls = first.data_ptr(), module.memory_stats()["num_device_alloc"]
        del first
        parts = [torch.empty(1 << 20, device=device) for _ in range(3)]
        assert [part.data_ptr() - address for part in parts] == [0, 4 << 20, 8 << 20]
        del parts
        assert torch.empty(3 << 20, device=device).data_ptr() == address
    assert module.memory_stats()["num_device_alloc"] == calls
    assert (module.memory_allocated(), module.max_memory_allocated()) == (held, held + (12 << 20))
    module.empty_cache()
    assert module.memory_reserved() == reserved


def test_live_blocks_never_overlap(device, module):
    rng, live = np.random.default_rng(0), []
    for _ in range(2000):
        if rng.random() < len(live) / 40:
            live.pop(rng.integers(len(live)))
        else:
            live.append(torch.empty(int(2 ** rng.uniform(0, 22)), dtype=torch.uint8, device=device))
        spans = sorted((t.data_ptr(), t.numel()) for t in live)
        assert all(a + size <= b for (a, size), (b, _) in itertools.pairwise(spans))
    live.clear()
    module.empty_cache()


def test_the_cache_is_given_up_before_memory_runs_out():
    module = torch.get_device_module("simxpu")
    for size in (600 << 20, 700 << 20):
        torch.empty(size, dtype=torch.uint8, device="simxpu:1")
    assert module.memory_stats(1)["num_alloc_retries"] == 1
    module.empty_cache()


def test_order_and_reuse_across_slow_streams():
    code = """
        xpu = torch.get_device_module("simxpu")
        main, side = xpu.current_stream(), xpu.Stream()
        x = torch.ones(100, device="simxpu")
        side.wait_stream(main)
        start, end = xpu.Event(enable_timing=True), xpu.Event(enable_timing=True)
        with side:
            start.record()
            y = x * 2 + x
            end.record()
        assert not end.query() and not side.query()
        with pytest.raises(RuntimeError, match="has not happened"):
            start.elapsed_time(end)

        address = x.data_ptr()
        x.record_stream(side)
        del x
        other = torch.zeros(100, device="simxpu")
        assert other.data_ptr() != address
        main.wait_event(end)
        assert y.tolist() == [3] * 100 and start.elapsed_time(end) >= 40
        side.synchronize()
        assert torch.empty(100, device="simxpu").data_ptr() == address

        for source in (torch.ones(9), torch.ones(9, pin_memory=True)):
            there = source.to("simxpu", non_blocking=True)
            assert not main.query()
            del source
            torch.zeros(9).pin_memory()
            assert there.tolist() == [1] * 9
    """
    run_python(code, SIMXPU_DELAY="20000", plugin=True)


def test_each_thread_has_its_own_stream_and_device():
    xpu, seen = torch.get_device_module("simxpu"), []
    with xpu.Stream(1) as side:
        assert (xpu.current_device(), xpu.current_stream()) == (1, side)
        assert torch.ones(1, device="simxpu").device.index == 1
        thread = threading.Thread(target=lambda: seen.append(xpu.current_stream()))
        thread.start()
        thread.join()
    assert seen == [xpu.default_stream(0)] == [xpu.current_stream()]


def test_threads_share_a_device(device):
    def count(results):
        total = torch.zeros(64, device=device)
        for _ in range(100):
            total = total + 1
        results.append(total.tolist())

    results = []
    threads = [threading.Thread(target=count, args=(results,)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [[100] * 64] * 4


def test_copies_between_devices():
    x = torch.arange(4.0)
    for place in ("simxpu:0", "simxpu:1", "opencl", "simxpu:0"):
        x = x.to(place) + 1
    assert x.tolist() == [4, 5, 6, 7]


def test_each_device_has_a_generator(device, module):
    torch.manual_seed(5)
    state, drawn = module.get_rng_state(), torch.rand(9, device=device).cpu()
    assert torch.equal(drawn, torch.rand(9)) and module.initial_seed() == 5
    assert not torch.equal(drawn, torch.rand(9, device=device).cpu())
    module.set_rng_state(state)
    assert torch.equal(drawn, torch.rand(9, device=device).cpu())
    states = module.get_rng_state_all()
    module.seed_all()
    assert module.initial_seed() != 5
    module.set_rng_state_all(states)
    assert module.initial_seed() == 5 and "allocated_bytes.all.peak" in module.memory_summary()
    own = torch.Generator(device).manual_seed(5)
    assert torch.equal(drawn, torch.rand(9, device=device, generator=own).cpu())


def test_a_checkpoint_repeats_the_device_s_dropout(device):
    x = torch.ones(50, device=device, requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(lambda t: nn.functional.dropout(t) * t, x)
    y.backward(torch.ones_like(y))
    assert torch.equal(x.grad, 2 * y)


def test_a_fallback_is_counted_warns_once_and_can_be_forbidden(recwarn):
    x = torch.zeros(3, device="simxpu")
    torch.accelerator.reset_fallback_counts()
    assert (x.cos() + x.cos()).tolist() == [2, 2, 2]
    assert torch.accelerator.fallback_counts() == {"cos": 2}
    assert [str(w.message) for w in recwarn] == [
        "simxpu:0 has no kernel for cos, so it runs on the CPU, which is slow"
    ]
    with torch.accelerator.forbid_fallback():
        x += 1
        with pytest.raises(NotImplementedError, match=r"cos.*falling back to the CPU is forbidden"):
            x.cos()


def test_a_fork_is_refused_a_device_and_loaders_pin():
    code = """
        import os
        x = torch.ones(2, device="simxpu")
        data = torch.utils.data.TensorDataset(torch.arange(4.0))
        loader = torch.utils.data.DataLoader(data, 2, num_workers=1, pin_memory=True)
        assert [batch.is_pinned() for batch, in loader] == [True, True]
        if os.fork() == 0:
            with pytest.raises(RuntimeError, match="spawn"):
                x + 1
            del x
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """
    run_python(code, plugin=True)


def test_the_demo_follows_the_cpu(tmp_path, monkeypatch, everything):
    if not everything:
        monkeypatch.setattr(demo, "_BATCH", 2)
        monkeypatch.setattr(demo, "_SAMPLE_CHARACTERS", 1)
    text, losses = tmp_path / "text.txt", {}
    text.write_text("".join(f"{i} and {i * i}; " for i in range(100)))
    for place in ("cpu", "opencl"):
        with torch.accelerator.forbid_fallback():
            options = ["--steps", "3", "--out", str(tmp_path / place), "--device", place]
            assert main(["demo", str(text), *options]) == 0
        losses[place] = torch.load(tmp_path / place / "checkpoint.pt")["losses"]
    assert torch.allclose(losses["opencl"], losses["cpu"], rtol=1e-5)
