#include "sampan/safetensors.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "files.h"

namespace sampan::python {

void bind_safetensors(nb::module_& m) {
  using namespace safetensors;
  m.def("_save_safetensors",
        [](const nb::bytes& encoded, const NamedTensors& tensors, const Metadata& metadata) {
          on_file(encoded, [&](const std::string& path) {
            save(path, tensors, metadata);
            return nullptr;
          });
        });
  m.def("_load_safetensors", [](const nb::bytes& path) { return on_file(path, load); });
  m.def("_safetensors_metadata",
        [](const nb::bytes& path) { return on_file(path, load_metadata); });
}

}  // namespace sampan::python
