#include "sampan/safetensors.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "files.h"
#include "io/mapping.h"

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
  nb::class_<Reader>(m, "_SafetensorsReader")
      .def("__init__",
           [](Reader* self, const nb::bytes& encoded) {
             const auto open = [](const std::string& path) { return std::optional(Reader(path)); };
             new (self) Reader(*on_file(encoded, open));
           })
      .def("names", &Reader::names)
      .def("metadata", &Reader::metadata)
      .def("describe",
           [](const Reader& reader, const std::string& name) {
             return Tensor::allocate(reader.layout(name), kMeta);
           })
      .def("get", [](const Reader& reader, const std::string& name, bool maps) {
        return without_gil([&] { return reader.get(name, maps ? Access::Map : Access::Read); });
      });
  // For checkpoints, whose archive Python reads.
  m.def("_map_bytes", [](int descriptor, int64_t offset, int64_t bytes, int64_t itemsize) {
    Ref<Storage> mapped = io::map_privately(descriptor, offset, bytes, itemsize);
    return mapped ? Tensor::over(std::move(mapped), {{bytes}, DType::UInt8}) : Tensor();
  });
}

}  // namespace sampan::python
