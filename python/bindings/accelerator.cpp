// Devices, streams, events and graphs. sampan._devices gives them PyTorch's interface.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "backends/accelerator/fallback.h"
#include "backends/gpu/switches.h"
#include "core/check.h"
#include "core/geometry.h"
#include "core/spine.h"
#include "core/warning.h"
#include "graph/recorder.h"
#include "python.h"
#include "runtime/device/capture.h"
#include "runtime/device/platform.h"
#include "sampan/accelerator.h"

namespace sampan::python {
namespace {

using accel::Event;
using accel::Graph;
using accel::Runtime;
using accel::Stream;

constexpr auto kBorrowed = nb::rv_policy::reference;

/// Makes a method come after the work that `compile` has put off.
struct InOrder {
  InOrder() {
    if (auto* recorder = dynamic_cast<graph::GraphRecorder*>(spine_state().recorder)) {
      recorder->flush("a stream, an event or a graph was used");
    }
  }
};
const nb::call_guard<InOrder> kInOrder;

/// A method that may wait for the device.
template <class Self, void (Self::*kMethod)()>
void waiting(Self& self) {
  const InOrder in_order;
  without_gil([&] {
    (self.*kMethod)();
    return 0;
  });
}

template <class F>
void for_each_platform(F f) {
  for (size_t type = 0; type < kDeviceTypeCount; ++type) {
    if (accel::Platform* platform = accel::find_platform(static_cast<DeviceType>(type))) {
      f(*platform);
    }
  }
}

std::vector<Runtime*> open_runtimes() {
  std::vector<Runtime*> all;
  for_each_platform([&](const accel::Platform& platform) {
    for (Runtime* runtime : platform.open_runtimes()) all.push_back(runtime);
  });
  return all;
}

nb::dict properties_of(const Runtime& runtime) {
  const accel::Properties& p = runtime.properties();
  nb::dict fields;
  fields["name"] = p.name;
  fields["driver_version"] = p.driver_version;
  fields["major"] = p.major;
  fields["minor"] = p.minor;
  fields["total_memory"] = p.total_memory;
  fields["fast_memory"] = p.fast_memory;
  fields["multi_processor_count"] = p.processors;
  fields["warp_size"] = p.lanes;
  fields["stream_limit"] = p.stream_limit;
  nb::list dtypes;
  for (size_t i = 0; i < kDTypeCount; ++i) {
    if (((p.dtypes >> i) & 1U) != 0) dtypes.append(to_python(static_cast<DType>(i)));
  }
  fields["dtypes"] = nb::tuple(dtypes);
  return fields;
}

using Counts = std::map<std::string, uint64_t>;

Counts memory_stats(Runtime& runtime) {
  const accel::MemoryStats s = runtime.memory.stats();
  return {{"allocated_bytes.all.current", s.allocated},
          {"allocated_bytes.all.peak", s.peak_allocated},
          {"reserved_bytes.all.current", s.reserved},
          {"reserved_bytes.all.peak", s.peak_reserved},
          {"allocation.all.allocated", s.allocations},
          {"num_device_alloc", s.driver_allocations},
          {"num_alloc_retries", s.retries},
          {"num_ooms", s.failures}};
}

std::map<std::string, Counts> scratch_stats(Stream& stream) {
  const auto counts = [](const accel::TierStats& t) {
    return Counts{{"size", t.size}, {"peak", t.peak}, {"requests", t.requests}, {"bytes", t.bytes}};
  };
  const std::lock_guard lock(stream.runtime.mutex);
  const accel::ScratchStats& s = stream.scratch.stats();
  return {{"fast", counts(s.fast)}, {"global", counts(s.global)}, {"overflow", counts(s.overflow)}};
}

Tensor empty_pinned(Runtime& runtime, const Tensor& like) {
  Layout layout = layout_like(like, like.dtype());
  Ref<Storage> storage = runtime.allocate_pinned(bytes_needed(layout).value());
  return Tensor::over(std::move(storage), std::move(layout));
}

void record_use(Stream& stream, const Tensor& tensor) {
  SAMPAN_CHECK(tensor.device() == stream.runtime.device, RuntimeError,
               "record_stream: the tensor is on {}, but the stream is of {}", tensor.device(),
               stream.runtime.device);
  // A graph runs its streams' work in one order, and keeps what it uses.
  if (stream.pool == 0)
    stream.runtime.memory.record_stream(tensor.storage()->data(), stream.handle);
}

void bind_runtime(nb::module_& m) {
  nb::class_<Runtime>(m, "_Runtime")
      .def_prop_ro("device", [](const Runtime& r) { return r.device; })
      .def("properties", properties_of)
      .def("free_memory", [](Runtime& r) { return r.accelerator().free_memory(); })
      .def("memory_stats", memory_stats)
      .def("reset_peaks", [](Runtime& r) { r.memory.reset_peaks(); })
      .def("empty_cache", waiting<Runtime, &Runtime::empty_cache>)
      .def("empty_pinned", empty_pinned)
      .def("synchronize", waiting<Runtime, &Runtime::synchronize>)
      .def("stream_count", &Runtime::stream_count)
      .def("stream", &Runtime::stream, kBorrowed)
      .def("spare_stream", &Runtime::spare_stream, kBorrowed)
      .def("current_stream", &Runtime::current_stream, kBorrowed);
}

void bind_streams(nb::module_& m) {
  nb::class_<Stream>(m, "_Stream")
      .def_prop_ro("device", [](const Stream& s) { return s.runtime.device; })
      .def_prop_ro("index", [](const Stream& s) { return s.index; })
      .def("is_capturing", [](const Stream& s) { return s.pool != 0; })
      .def(
          "make_current", [](Stream& s) { s.runtime.set_current_stream(s); }, kInOrder)
      .def("synchronize", waiting<Stream, &Stream::synchronize>)
      .def("query", &Stream::query, kInOrder)
      .def("record_use", record_use)
      .def("scratch_stats", scratch_stats)
      .def("start_recording",
           [](Stream& s) {
             const std::lock_guard lock(s.runtime.mutex);
             s.scratch.start_recording();
           })
      .def("finish_recording", [](Stream& s, bool adopt) {
        const std::lock_guard lock(s.runtime.mutex);
        return s.scratch.finish_recording(adopt);
      });
  nb::class_<Event>(m, "_Event")
      .def(nb::init<bool>())
      .def("record", &Event::record, kInOrder)
      .def("block", &Event::block, kInOrder)
      .def("query", &Event::query)
      .def("synchronize", waiting<Event, &Event::synchronize>)
      .def("milliseconds_until", &Event::milliseconds_until);
  nb::class_<Graph>(m, "_Graph")
      .def(nb::init<>())
      .def(
          "begin", [](Graph& g, Stream& stream, accel::PoolId pool) { g.begin(stream, pool); },
          kInOrder)
      .def("end", &Graph::end, kInOrder)
      .def("replay", waiting<Graph, &Graph::replay>)
      .def("reset", &Graph::reset, kInOrder)
      .def("pool", &Graph::pool)
      .def("size", &Graph::size);
}

}  // namespace

void bind_accelerator(nb::module_& m) {
  set_warning_handler([](const std::string& message) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
  });
  bind_runtime(m);
  bind_streams(m);
  m.def("_runtime", accel::runtime_of, kBorrowed);
  m.def("_open_runtimes", open_runtimes, kBorrowed);
  // A driver that is torn down with work still queued can crash.
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    for (Runtime* runtime : open_runtimes()) accel::ignoring_failure([&] { runtime->drain(); });
  }));
  m.def("_accelerator_types", [] {
    std::vector<std::string_view> names;
    for_each_platform([&](const accel::Platform& p) { names.push_back(name(p.type())); });
    return names;
  });
  m.def("_device_count", [](Device device) { return device_count(device.type); });
  m.def("_set_device", set_device);
  m.def(
      "_seed_accelerators",
      [](uint64_t seed, std::optional<Device> only) {
        for_each_platform([&](accel::Platform& platform) {
          if (!only || only->type == platform.type()) platform.manual_seed(seed);
        });
      },
      nb::arg(), nb::arg().none());
  m.def("_allows_tf32", [] { return gpu::allow_tf32.load(); });
  m.def("_cudnn_version", gpu::cudnn_version, nb::call_guard<nb::gil_scoped_release>());
  m.def("_set_cudnn_switches", [](bool enabled, bool allows_tf32) {
    gpu::cudnn_enabled = enabled;
    gpu::cudnn_allows_tf32 = allows_tf32;
  });
  m.def("_allow_tf32", [](bool allowed) { gpu::allow_tf32 = allowed; });
  m.def("_new_pool", accel::new_pool);
  m.def("_fallback_counts", accel::fallback_counts);
  m.def("_reset_fallback_counts", accel::reset_fallback_counts);
  m.def("_allow_fallback", accel::allow_fallback);
  m.def("_load_plugin", [](const std::string& path) { return name(load_plugin(path)); });
  def_method(
      "is_pinned", [](const Tensor& t) { return accel::is_pinned(*t.storage()); },
      "Whether the elements are in host memory that a device can copy while the host goes on.");
}

}  // namespace sampan::python
