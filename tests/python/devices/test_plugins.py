"""Loading plug-ins."""

import pytest

import sampan as torch
from harness import native
from harness.jobs import SCRIPTS, Job, sampan_run
from sampan._cli import main

# The reference plug-in under another name, with one change to its table.
WRAPPER = """
#include <dlfcn.h>
#include <sampan/plugin.h>
static SampanStatus refuse(const SampanCall* call) { return SAMPAN_INTERNAL; }
static SampanKernel kernel = {"neg", SAMPAN_FLOAT32, refuse, 0};
SampanStatus sampan_plugin_entry(SampanPlugin* t, size_t room) {
  void* reference = dlopen("%s", RTLD_NOW);
  SampanStatus (*entry)(SampanPlugin*, size_t) = dlsym(reference, "sampan_plugin_entry");
  entry(t, room);
  t->device_type = "variant";
  %s;
  return SAMPAN_OK;
}
"""


def variant(tmp_path, change):
    source = tmp_path / "variant.c"
    source.write_text(WRAPPER % (native.reference_plugin(), change))
    return native.shared_library(tmp_path.name, [source], f"-I{native.HEADERS}", "-std=gnu99")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("t->abi_major = 2", "ABI version is 2.0"),
        ("t->struct_size = offsetof(SampanPlugin, copy)", r"table has \d+ bytes"),
        ("t->query_event = 0", "required entry 'query_event' is null"),
        ("t->launch_graph = 0", "required entry 'launch_graph' is null"),
        (
            "static SampanCollectives c; c = *t->collectives, c.send = 0, t->collectives = &c",
            "required entry 'collectives->send' is null",
        ),
        ('t->device_type = "cuda"', "'cuda' is already taken"),
        ('t->device_type = "simxpu"', "'simxpu' is already taken"),
        ('t->device_type = "a:b"', "not a lower-case word"),
        ('t->kernels = &kernel, t->kernel_count = 1, kernel.operation = "linear"', "'linear'"),
        ("return SAMPAN_UNSUPPORTED", "status 4"),
    ],
)
def test_a_bad_table_is_refused_by_name(tmp_path, change, message):
    path = variant(tmp_path, change)
    with pytest.raises(RuntimeError, match=f"{path.name} is refused: .*{message}"):
        torch.accelerator.load_plugin(path)
    with pytest.raises(RuntimeError, match="got 'variant'"):
        torch.device("variant")


def test_other_files_are_refused(tmp_path, capsys):
    (source := tmp_path / "empty.c").write_text("int nothing;")
    with pytest.raises(RuntimeError, match="does not export sampan_plugin_entry"):
        torch.accelerator.load_plugin(native.shared_library("empty", [source]))
    assert main(["check-device", "x", "--plugin", str(source)]) == 1
    assert "empty.c is refused" in capsys.readouterr().err


def test_the_least_plug_in_conforms_and_a_failed_kernel_raises(tmp_path):
    """Its table stops before the optional entries, and its minor version is from the future."""
    change = "t->struct_size = offsetof(SampanPlugin, copy_from_peer), t->abi_minor = 9"
    change += ", t->kernels = &kernel, t->kernel_count = 1"
    code = f"""
        from sampan._cli import main
        words = ["copies", "streams", "graph", "index", "products", "adam"]
        path = "{variant(tmp_path, change)}"
        assert main(["check-device", "variant", "--plugin", path, "--only", *words]) == 0
        x = torch.zeros(2, device="variant")
        with pytest.raises(RuntimeError, match="neg: the variant plug-in failed with status 5"):
            -x
        event = torch.Event(enable_timing=True)
        event.record()
        event.synchronize()
        with pytest.raises(NotImplementedError, match="cannot time"):
            event.elapsed_time(event)
    """
    native.run_python(code)


def test_collectives_go_through_the_plug_in():
    script = SCRIPTS / "devices.py"
    status, output = Job(sampan_run(2, script, "simxpu", native.reference_plugin())).finish()
    assert status == 0 and output.count("passed") == 2, output


def test_an_entry_point_is_loaded_when_its_name_is_used(tmp_path):
    (info := tmp_path / "vendor-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: vendor\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sampan.devices]\nsimxpu = vendor:LIBRARY\n")
    (tmp_path / "vendor.py").write_text(f"LIBRARY = '{native.reference_plugin()}'")
    code = f"""
        import sys
        sys.path.append("{tmp_path}")
        assert (torch.ones(1, device="simxpu:1") * 3).item() == 3
        assert torch.accelerator.current_accelerator() == torch.device("simxpu")
    """
    native.run_python(code)
