#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/spine.h"
#include "graph/recorder.h"
#include "python.h"
#include "runtime/allocator.h"

namespace sampan::python {
namespace {

nb::object call_compiled(nb::handle f, nb::handle args, nb::handle kwargs,
                         std::optional<int64_t> memory_budget, bool whole_graph, bool replays) {
  // Not on the stack: Python ends a daemon thread by unwinding it, and then nothing may run.
  auto* scope = new CompileScope({memory_budget, whole_graph, replays});
  nb::object result = nb::steal(PyObject_Call(f.ptr(), args.ptr(), kwargs.ptr()));
  // What came before an error has happened, as it would have without compile.
  std::optional<nb::python_error> raised;
  if (!result.is_valid()) raised.emplace();
  without_gil([&] {
    std::unique_ptr<CompileScope>(scope)->finish();
    return true;
  });
  if (raised) throw std::move(*raised);
  return result;
}

nb::object observe(nb::handle f, nb::handle tell) {
  const std::function<void(const graph::Report&)> observer = [&](const graph::Report& report) {
    const nb::gil_scoped_acquire gil;
    tell(nb::arg("cause") = report.cause, nb::arg("before") = report.before,
         nb::arg("after") = report.after, nb::arg("fusions") = report.fusions,
         nb::arg("labels") = report.labels, nb::arg("sources") = report.sources,
         nb::arg("saved_bytes") = report.saved_bytes,
         nb::arg("recomputed_bytes") = report.recomputed_bytes,
         nb::arg("multiply_adds") = report.multiply_adds);
  };
  const Scoped observing(graph::observer, &observer);
  return f();
}

}  // namespace

void bind_compiler(nb::module_& m) {
  m.def("_call_compiled", call_compiled, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
        nb::arg(), nb::arg());
  m.def("_call_uncompiled", [](nb::handle f) {
    // An export has no values to run on, so it goes on recording.
    SpineState& state = spine_state();
    const Scoped<Recorder*> paused(state.recorder, state.exporting ? state.recorder : nullptr);
    return f();
  });
  m.def("_observe_graphs", observe);
  m.def("_is_recording", [] { return spine_state().recorder != nullptr; });
  m.def("_set_trifle_elements", [](int64_t most) { return graph::trifle_elements.exchange(most); });
  m.def("_plans_made", graph::plans_made);
  m.def("_replays_made", graph::replays_made);
  m.def("_clear_plans", graph::clear_plans);
  m.def("_live_host_bytes", [] { return host_memory_stats().live_bytes; });
}

}  // namespace sampan::python
