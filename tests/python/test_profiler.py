import json
import threading
import time

import pytest

import sampan as torch
from sampan.profiler import profile, record_function


def test_the_table_counts_calls_and_separates_own_time():
    x = torch.ones(3, 4, requires_grad=True)

    @record_function("step")
    def step():
        time.sleep(0.002)
        x.square().sum().backward()

    step()
    with profile(record_shapes=True) as run:
        step()
        step()
    step()
    sums = {event.key: event for event in run.key_averages()}
    assert sums["step"].count == sums["sampan::square"].count == 2
    assert sums["sampan::mul"].count == 6
    assert 4000 <= sums["step"].self_cpu_time_total < sums["step"].cpu_time_total
    own = [event.self_cpu_time_total for event in sums.values()]
    assert min(own) >= 0 and sum(own) == pytest.approx(sums["step"].cpu_time_total)
    lines = run.key_averages(True).table(sort_by="self_cpu_time_total", row_limit=-1).splitlines()
    assert lines[1].startswith("step") and any("[[3, 4], [3, 4]]" in line for line in lines)
    with pytest.raises(ValueError, match="cuda_time"):
        run.key_averages().table(sort_by="cuda_time")


def test_the_trace_has_threads_and_compiled_kernels(tmp_path):
    x = torch.ones(1 << 16)
    path = tmp_path / "trace.json"
    with profile(on_trace_ready=lambda run: run.export_chrome_trace(path)):
        torch.compile(lambda x: (x + 1).exp())(x)
        other = threading.Thread(target=x.sin)
        other.start()
        other.join()
    slices = {each["name"]: each for each in json.loads(path.read_text())["traceEvents"]}
    assert slices["compiled::fused_loop"]["dur"] > 0
    assert slices["sampan::sin"]["tid"] != slices["sampan::exp"]["tid"]
    assert slices["sampan::sin"]["ts"] > slices["sampan::exp"]["ts"] >= 0


def test_an_error_ends_the_profile_and_two_cannot_overlap():
    with pytest.raises(RuntimeError, match="already running"), profile() as run:
        with pytest.raises(RuntimeError, match="still running"):
            run.events()
        profile().start()
    with profile() as run:
        pass
    assert "total: 0.000us" in run.key_averages().table()


def test_a_schedule_records_some_steps(tmp_path):
    steps = torch.profiler.schedule(skip_first=1, wait=1, warmup=1, active=2, repeat=2)
    handler = torch.profiler.tensorboard_trace_handler(tmp_path / "log")
    with profile(schedule=steps, on_trace_ready=handler) as run:
        for step in range(14):
            with record_function(str(step)):
                pass
            run.step()
    traces = [json.loads(path.read_text()) for path in sorted((tmp_path / "log").iterdir())]
    names = [[each["name"] for each in trace["traceEvents"]] for trace in traces]
    assert names == [["3", "4"], ["7", "8"]] and len(run.events()) == 2
    with pytest.raises(ValueError, match="active=0"):
        torch.profiler.schedule(wait=1, warmup=1, active=0)
