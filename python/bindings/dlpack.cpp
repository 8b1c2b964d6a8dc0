// Tensors as DLPack capsules and back, in the protocol's version 1 and in its unversioned form.
#include "dlpack.h"

#include <array>
#include <type_traits>

#include "core/check.h"
#include "core/geometry.h"
#include "core/transform.h"
#include "ops/unsigned.h"
#include "python.h"
#include "sampan/ops/copy.h"
#include "sampan/ops/index.h"

namespace sampan::python {
namespace {

namespace dl = nb::dlpack;

// nanobind declares only the description that these two hold.
struct Unversioned {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  dl::dltensor tensor;
  void* context = nullptr;
  void (*deleter)(Unversioned*) = nullptr;
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kCopied = 2;

  uint32_t major_version = 1;
  uint32_t minor_version = 0;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  uint64_t flags = 0;
  dl::dltensor tensor;
};

template <class Managed>
void release(Managed* managed) {
  if (managed->deleter != nullptr) managed->deleter(managed);
}

template <class Managed>
nb::object to_capsule(const Tensor& tensor, bool copied) {
  struct Owner {
    Managed managed;
    Ref<Storage> storage;
    Ints extents;
    Ints steps;
  };
  tensor.storage()->expose();
  void* data = tensor.mutable_data();
  auto* owner = new Owner{{}, tensor.storage(), tensor.extents(), tensor.steps()};
  Managed& managed = owner->managed;
  managed.tensor = {data,
                    {nb::device::cpu::value, 0},
                    static_cast<int32_t>(tensor.dim()),
                    dlpack_dtype(tensor.dtype()),
                    owner->extents.data(),
                    owner->steps.data()};
  managed.context = owner;
  managed.deleter = [](Managed* self) { delete static_cast<Owner*>(self->context); };
  if constexpr (std::is_same_v<Managed, Versioned>) managed.flags = copied ? Versioned::kCopied : 0;
  PyObject* capsule = PyCapsule_New(&managed, Managed::kName, [](PyObject* self) {
    // A consumer renames the capsule, and from then on calls the deleter itself.
    if (PyCapsule_IsValid(self, Managed::kName) == 0) return;
    release(static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::kName)));
  });
  if (capsule != nullptr) return nb::steal(capsule);
  release(&managed);
  throw nb::python_error();
}

DType dtype_of(dl::dtype given) {
  for (size_t i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (!is_opaque(dtype) && dlpack_dtype(dtype) == given) return dtype;
  }
  SAMPAN_FAIL(TypeError,
              "from_dlpack: there is no dtype for DLPack's code {} with {} bits and {} lanes",
              given.code, given.bits, given.lanes);
}

/// The tensor, and whether it had to be a copy.
template <class Managed>
nb::tuple from_capsule(nb::handle capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
  bool copies = false;
  if constexpr (std::is_same_v<Managed, Versioned>) {
    SAMPAN_CHECK(managed->major_version == 1, RuntimeError,
                 "from_dlpack: DLPack version {} is not supported", managed->major_version);
    copies = (managed->flags & Versioned::kReadOnly) != 0;
  }
  const dl::dltensor& given = managed->tensor;
  SAMPAN_CHECK(
      given.device.device_type == nb::device::cpu::value, RuntimeError,
      "from_dlpack: only the CPU's memory is supported, not that of DLPack's device type {}",
      given.device.device_type);
  SAMPAN_CHECK(given.ndim >= 0 && given.ndim <= kMaxRank, RuntimeError,
               "from_dlpack: a tensor cannot have {} dimensions", given.ndim);
  Layout layout(to_shape({given.shape, static_cast<size_t>(given.ndim)}), dtype_of(given.dtype));
  auto* first = static_cast<std::byte*>(given.data) + given.byte_offset;
  // A dimension that runs backwards is read forwards from its far end, and then reversed.
  Ints reversed;
  for (int d = 0; given.strides != nullptr && d < given.ndim; ++d) {
    const SymInt step = given.strides[d];
    layout.strides[d] = step < 0 ? -step : step;
    if (step >= 0 || given.shape[d] <= 1) continue;
    first += (step * (given.shape[d] - 1) * itemsize(layout.dtype)).value();
    reversed.push_back(d);
  }
  const int64_t bytes = bytes_needed(layout).value();
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  const Ref<Storage> storage = Storage::borrow(first, bytes, [managed] {
    if (nb::is_alive()) release(managed);
  });
  const Tensor shared = Tensor::over(storage, std::move(layout));
  if (!reversed.empty()) return nb::make_tuple(flip(shared, reversed), true);
  return nb::make_tuple(copies ? clone(shared) : shared, copies);
}

}  // namespace

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using enum dl::dtype_code;
  constexpr std::array kByCategory = {Bool, Int, Float, Complex, UInt};
  dl::dtype_code code = kByCategory.at(static_cast<size_t>(category(dtype)));
  if (dtype == DType::UInt8) code = UInt;
  if (dtype == DType::BFloat16) code = Bfloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(itemsize(dtype) * 8), 1};
}

void bind_dlpack(nb::module_& m) {
  m.def("_to_dlpack", [](const Tensor& given, bool versioned, bool copied) {
    const Tensor tensor = plain_value(given);
    if (tensor.device() != kCpu || is_opaque(tensor.dtype())) {
      throw nb::buffer_error(
          text("cannot export a {} tensor on {} through DLPack", tensor.dtype(), tensor.device())
              .c_str());
    }
    if (tensor.is_conj() || tensor.is_neg()) {
      throw nb::buffer_error(
          "DLPack cannot carry the conj or neg bit; use resolve_conj() or resolve_neg() first");
    }
    return versioned ? to_capsule<Versioned>(tensor, copied)
                     : to_capsule<Unversioned>(tensor, copied);
  });
  m.def(
      "_from_dlpack",
      [](nb::handle capsule) {
        if (PyCapsule_IsValid(capsule.ptr(), Versioned::kName) != 0)
          return from_capsule<Versioned>(capsule);
        SAMPAN_CHECK(
            PyCapsule_IsValid(capsule.ptr(), Unversioned::kName) != 0, RuntimeError,
            "from_dlpack: expected an array or a DLPack capsule that has not been used, but got {}",
            type_name(capsule.ptr()));
        return from_capsule<Unversioned>(capsule);
      },
      nb::arg().none());
}

}  // namespace sampan::python
