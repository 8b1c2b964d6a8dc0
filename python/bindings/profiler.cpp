#include "core/profiler.h"

#include <nanobind/stl/string_view.h>

#include "python.h"

namespace sampan::python {

void bind_profiler(nb::module_& m) {
  nb::class_<profiler::Scope>(m, "_ProfiledScope")
      .def(nb::init<std::string_view, std::string_view>());
  m.def("_start_profile", profiler::start);
  m.def("_stop_profile", [] {
    nb::list events;
    for (const profiler::Event& event : profiler::stop()) {
      nb::list shapes;
      for (const auto& shape : event.shapes)
        shapes.append(nb::list(to_size(to_shape({shape.data(), shape.size()}))));
      events.append(nb::make_tuple(std::string_view(event.name), event.thread, event.start,
                                   event.end, shapes));
    }
    return events;
  });
}

}  // namespace sampan::python
