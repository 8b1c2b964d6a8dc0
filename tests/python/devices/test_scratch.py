"""The settings of streams, and their two tiers of scratch."""

import json

import pytest

import sampan as torch
from harness.native import run_python

# A device whose settings are refused stays closed, so one process can try them all.
REFUSED = [
    *(
        ({name: value}, f"{name}='{value}' must be a number")
        for name in ("SAMPAN_STREAMS", "XPU_PADDLE_L3_SIZE", "XPUAPI_DEFAULT_SIZE0")
        for value in ("", "abc", "64M", "-1", " 1", "1.5", "9" * 20)
    ),
    ({"SAMPAN_STREAMS": "+1"}, "SAMPAN_STREAMS='.1' must be"),
    ({"XPU_CDNN_CLUSTER_PARALLEL": "2"}, "must be 0 or 1"),
    ({"XPU_CDNN_CLUSTER_PARALLEL_STREAM_NUMBER": "0"}, "STREAM_NUMBER=0 asks for 0 streams"),
    ({"SAMPAN_STREAMS": "49"}, "SAMPAN_STREAMS=49 .* from 1 to 48"),
    ({"SAMPAN_STREAMS": "2", "XPU_PADDLE_L3_SIZE": "40000"}, "L3_SIZE=40000 .* 80000 .* 65536"),
    ({"XPUAPI_DEFAULT_SIZE": "5502653248"}, "XPUAPI_DEFAULT_SIZE=5502653248 brings the global"),
]


def test_bad_settings_are_refused_by_name():
    code = f"""
        import os
        from unittest.mock import patch
        for settings, message in {REFUSED!r}:
            with patch.dict(os.environ, settings), pytest.raises(ValueError, match=message):
                torch.zeros(1, device="simxpu")
        os.environ["SAMPAN_FAST_SCRATCH"] = "64"
        with pytest.raises(ValueError, match="SAMPAN_FAST_SCRATCH=64 .* has 0"):
            torch.zeros(1, device="opencl")
        os.environ["XPU_PADDLE_L3_SIZE1"] = "64"
        with pytest.warns(UserWarning, match="XPU_PADDLE_L3_SIZE1=64 has no effect"):
            torch.zeros(1, device="simxpu")
    """
    run_python(code, plugin=True)


SWITCH, NUMBER = "XPU_CDNN_CLUSTER_PARALLEL", "XPU_CDNN_CLUSTER_PARALLEL_STREAM_NUMBER"


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, [[1024, 1024]]),
        ({SWITCH: "1"}, [[1024, 1024]] * 4),
        ({SWITCH: "0", NUMBER: "3"}, [[1024, 1024]]),
        (
            {NUMBER: "3", "XPU_PADDLE_L3_SIZE": "4096", "XPU_PADDLE_L3_SIZE1": "0"},
            [[4096, 1024], [0, 1024], [4096, 1024]],
        ),
        (
            {
                SWITCH: "0",
                "SAMPAN_STREAMS": "2",
                "SAMPAN_FAST_SCRATCH": "64",
                "XPU_PADDLE_L3_SIZE0": "128",
            }
            | {"XPUAPI_DEFAULT_SIZE": "7", "SAMPAN_GLOBAL_SCRATCH1": "9"},
            [[64, 7], [64, 9]],
        ),
    ],
)
def test_settings_are_read_once(settings, sizes):
    code = """
        import json, os
        xpu = torch.get_device_module("simxpu")
        count = xpu.stream_count()
        os.environ["SAMPAN_STREAMS"] = "9"
        stats = [xpu.get_stream(i).scratch_stats() for i in range(xpu.stream_count())]
        print(json.dumps([[s["fast"]["size"], s["global"]["size"]] for s in stats]))
        for index in (-1, count):
            with pytest.raises(IndexError, match=f"stream {index} is out of range"):
                xpu.get_stream(index)
    """
    assert json.loads(run_python(code, plugin=True, **settings)) == sizes


PRODUCT = """
        xpu = torch.get_device_module("simxpu")
        def tier_for(size, stream=xpu.default_stream()):
            "The plug-in's product asks for a float for each step of the inner dimension."
            before = stream.scratch_stats()
            with stream:
                x = torch.ones(1, size // 4).to("simxpu")
                assert (x @ x.T).item() == size // 4
            after = stream.scratch_stats()
            tier, = [t for t in after if after[t]["requests"] > before[t]["requests"]]
            return tier
"""


def test_a_request_takes_the_first_tier_that_it_fits():
    code = """
        sizes = (4, 256, 260, 1024, 1028, 256)
        assert [tier_for(n) for n in sizes] == ["fast"] * 2 + ["global"] * 2 + ["overflow", "fast"]
        assert xpu.default_stream().scratch_stats() == {
            "fast": {"size": 300, "peak": 256, "requests": 3, "bytes": 576},
            "global": {"size": 1024, "peak": 1024, "requests": 2, "bytes": 1344},
            "overflow": {"size": 0, "peak": 1088, "requests": 1, "bytes": 1088},
        }
        assert tier_for(4, xpu.get_stream(1)) == "global"
        assert tier_for(4, xpu.Stream()) == "overflow"
        assert xpu.memory_allocated() == 0
    """
    settings = {"SAMPAN_STREAMS": "2", "SAMPAN_FAST_SCRATCH": "300", "SAMPAN_FAST_SCRATCH1": "0"}
    run_python(PRODUCT + code, plugin=True, **settings)


def test_a_plan_divides_the_fast_tier():
    code = """
        with xpu.default_stream().plan_scratch() as grants:
            assert [tier_for(n) for n in (64, 128, 128, 512)] == ["fast"] * 3 + ["global"]
        assert grants == {("_matmul", 0): 128}
        assert [tier_for(n) for n in (64, 128, 192)] == ["fast", "fast", "global"]
        with xpu.default_stream().plan_scratch() as grants:
            tier_for(64)
        assert grants == {} and tier_for(192) == "fast"
    """
    run_python(PRODUCT + code, plugin=True, SAMPAN_FAST_SCRATCH="256")


def test_gpu_kernels_use_the_global_tier():
    stream, x = (
        torch.get_device_module("opencl").default_stream(),
        torch.ones(20000, device="opencl"),
    )
    before = stream.scratch_stats()
    assert x.sum().item() == 20000 and x.argsort()[-1].item() == 19999
    after = stream.scratch_stats()
    assert after["fast"] == {"size": 0, "peak": 0, "requests": 0, "bytes": 0}
    assert [after[t]["requests"] - before[t]["requests"] for t in ("global", "overflow")] == [1, 2]
