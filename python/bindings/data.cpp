// Values crossing between tensors and Python's lists, NumPy's arrays and raw buffers.
#include <nanobind/ndarray.h>

#include <memory>
#include <string_view>
#include <vector>

#include "core/backend.h"
#include "core/check.h"
#include "core/geometry.h"
#include "core/shared_storage.h"
#include "core/transform.h"
#include "dlpack.h"
#include "ops/unsigned.h"
#include "python.h"
#include "sampan/autograd.h"
#include "sampan/ops/copy.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/view.h"

namespace sampan::python {
namespace {

std::optional<DType> dtype_of(const Py_buffer& buffer) {
  std::string_view format = buffer.format != nullptr ? buffer.format : "B";
  if (format.size() >= 2 && std::string_view("@=<").find(format[0]) != std::string_view::npos) {
    format.remove_prefix(1);
  }
  if (format == "Zf" || format == "Zd")
    return format == "Zf" ? DType::Complex64 : DType::Complex128;
  if (format == "l") format = buffer.itemsize == 8 ? "q" : "i";
  if (format == "L") format = buffer.itemsize == 8 ? "Q" : "I";
  // Python's struct codes in the order of DType, with a space where there is none.
  const size_t code = std::string_view("?Bbhiqe fd       HIQ").find(format);
  if (format.size() != 1 || code == std::string_view::npos) return std::nullopt;
  return static_cast<DType>(code);
}

/// A tensor over an array's memory. Where that cannot be, it is a copy if `may_copy`.
Tensor from_buffer(nb::handle array, bool may_copy) {
  auto requested = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(array.ptr(), requested.get(), PyBUF_RECORDS_RO) != 0)
    throw nb::python_error();
  const std::shared_ptr<Py_buffer> buffer(requested.release(), [](Py_buffer* held) {
    const std::unique_ptr<Py_buffer> owner(held);
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    PyBuffer_Release(held);
  });
  const std::optional<DType> dtype = dtype_of(*buffer);
  SAMPAN_CHECK(dtype, TypeError,
               "cannot convert an array of {}; the supported types are complex128, complex64, "
               "float64, float32, float16, int8 to int64, uint8 to uint64 and bool, in the "
               "machine's byte order",
               std::string(nb::str(nb::getattr(array, "dtype", nb::str(buffer->format))).c_str()));

  Layout layout({}, *dtype);
  bool shareable = true;
  for (int d = 0; d < buffer->ndim; ++d) {
    const Py_ssize_t stride = buffer->strides[d];
    const bool whole = stride >= 0 && stride % buffer->itemsize == 0;
    shareable = shareable && (whole || buffer->shape[d] <= 1);
    layout.shape.push_back(buffer->shape[d]);
    layout.strides.push_back(whole ? stride / buffer->itemsize : 1);
  }
  SAMPAN_CHECK(shareable || may_copy, ValueError,
               "from_numpy: an array whose strides {} are negative or split an element cannot be "
               "shared; pass array.copy()",
               IntRef(buffer->strides, buffer->ndim));
  // Writing to read-only memory, such as a mapped file's, would crash the process.
  if (!shareable || buffer->readonly != 0) {
    Tensor copy = Tensor::allocate({layout.shape, *dtype});
    if (PyBuffer_ToContiguous(copy.mutable_data(), buffer.get(), buffer->len, 'C') != 0) {
      throw nb::python_error();
    }
    return copy;
  }
  const int64_t bytes = reach(layout.shape, layout.strides).value() * itemsize(*dtype);
  return Tensor::over(Storage::borrow(buffer->buf, bytes, [buffer] {}), std::move(layout));
}

void require_values(const Tensor& tensor, std::string_view caller) {
  SAMPAN_CHECK(!tensor.is_meta(), RuntimeError, "{}: a meta tensor has no values", caller);
  tensor.storage()->data();  // raises for a tensor that is being exported
}

void require_plain(const Tensor& tensor, std::string_view caller) {
  SAMPAN_CHECK(!is_accelerator(tensor.device()), TypeError,
               "{}: the tensor is on {}; use cpu() first", caller, tensor.device());
  SAMPAN_CHECK(!tensor.is_conj() && !tensor.is_neg(), RuntimeError,
               "{}: the tensor's conj or neg bit is set; use resolve_conj() or resolve_neg() first",
               caller);
}

/// Other threads run while this one waits for a device.
template <class F>
auto compute_on(Device device, F f) {
  return is_accelerator(device) ? without_gil(f) : f();
}

/// Calls `f(Scalar)` on each element, in row-major order. The upper half of uint64 is negative.
template <class F>
void for_each_value(const Tensor& tensor, F f) {
  DType kind = is_floating(tensor.dtype()) ? DType::Float64 : DType::Int64;
  if (is_complex(tensor.dtype())) kind = DType::Complex128;
  const Tensor wide = plain_value(compute_on(tensor.device(), [&] {
    return to(detach(tensor), kCpu, kind, false, true, MemoryFormat::Contiguous);
  }));
  for (int64_t i = 0; i < wide.count(); ++i) {
    if (kind == DType::Complex128) {
      f(Scalar(wide.data<Complex<double>>()[i]));
    } else if (kind == DType::Float64) {
      f(Scalar(wide.data<double>()[i]));
    } else {
      const int64_t value = wide.data<int64_t>()[i];
      f(tensor.dtype() == DType::Bool ? Scalar(value != 0) : Scalar(value));
    }
  }
}

nb::object element_to_python(Scalar value, DType dtype) {
  return dtype == DType::UInt64 ? nb::int_(value.to<uint64_t>()) : to_python(value);
}

/// Flattens nested sequences, checking that they are rectangular.
class Collector {
 public:
  explicit Collector(std::optional<DType> wanted) : wanted_(wanted) {}

  void add(PyObject* object, size_t depth) {
    if (wanted_ == DType::UInt64 && PyLong_Check(object)) {
      const uint64_t value = PyLong_AsUnsignedLongLong(object);
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      end_at(depth, DType::UInt64);
      values_.emplace_back(value);
    } else if (PyFloat_CheckExact(object) || PyLong_Check(object) || PyComplex_CheckExact(object)) {
      const Scalar value = as_number(object).value_or(0);
      const DType real = is_inexact(value.dtype()) ? get_default_dtype() : value.dtype();
      end_at(depth, value.is_complex() ? complex_dtype(real) : real);
      values_.push_back(value);
    } else if (const std::optional<SymInt> size = as_symbolic(object)) {
      end_at(depth, DType::Int64);
      values_.emplace_back(size->value());
    } else if (is_tensor(object)) {
      // Inside a sequence, a tensor of one element is a number, whatever its shape.
      const Tensor& tensor = unwrap(object);
      add_tensor(tensor, depth, depth > 0 && tensor.count() == 1);
    } else if (PyObject_CheckBuffer(object) != 0 && !PyBytes_Check(object) &&
               !PyUnicode_Check(object)) {
      add_tensor(from_buffer(object, true), depth, false);
    } else {
      SAMPAN_CHECK(PySequence_Check(object) != 0 && !PyUnicode_Check(object), TypeError,
                   "expected numbers or sequences of them, but got {}", type_name(object));
      const nb::tuple items{nb::handle(object)};
      note_size(depth, static_cast<int64_t>(items.size()));
      if (items.size() == 0) end_at(depth + 1, std::nullopt);
      for (const nb::handle item : items) add(item.ptr(), depth + 1);
    }
  }

  Tensor finish() const {
    const DType dtype = wanted_.value_or(dtype_.value_or(get_default_dtype()));
    const DType held = is_wide_unsigned(dtype) ? DType::Int64 : dtype;
    const Tensor tensor = Tensor::allocate({to_shape(shape_), held});
    visit_dtype(real_dtype(held), [&]<class T>(std::type_identity<T>) {
      T* out = static_cast<T*>(tensor.mutable_data());
      for (const Scalar value : values_) {
        if (is_complex(dtype)) {
          *out++ = Scalar(value.to_complex().real).to<T>();
          *out++ = Scalar(value.to_complex().imag).to<T>();
          continue;
        }
        if constexpr (std::is_integral_v<T>) value.check_fits(dtype);
        *out++ = value.to<T>();
      }
    });
    return held == dtype ? tensor : to(tensor, dtype);
  }

 private:
  void add_tensor(const Tensor& tensor, size_t depth, bool is_number) {
    require_values(tensor, "tensor");
    if (!is_number) {
      for (const int64_t size : tensor.extents()) note_size(depth++, size);
    }
    end_at(depth, tensor.dtype());
    for_each_value(tensor, [&](Scalar value) {
      const bool wrapped = tensor.dtype() == DType::UInt64 && value.to<int64_t>() < 0 &&
                           wanted_.value_or(DType::UInt64) != DType::UInt64;
      values_.push_back(wrapped ? Scalar(static_cast<double>(value.to<uint64_t>())) : value);
    });
  }

  void note_size(size_t depth, int64_t size) {
    SAMPAN_CHECK(depth < kMaxRank, ValueError, "sequences are nested more than {} deep", kMaxRank);
    if (!complete_) shape_.push_back(size);
    SAMPAN_CHECK(depth < shape_.size(), ValueError,
                 "expected a number at dimension {}, but got a sequence", depth);
    SAMPAN_CHECK(shape_[depth] == size, ValueError,
                 "expected a sequence of length {} at dimension {}, but got one of length {}",
                 shape_[depth], depth, size);
  }

  void end_at(size_t depth, std::optional<DType> dtype) {
    SAMPAN_CHECK(depth == shape_.size(), ValueError,
                 "expected a sequence of length {} at dimension {}, but got a number",
                 shape_[depth], depth);
    // Empty sequences hold no values, but each still has to be visited.
    if (!complete_) reserve(IntRef(shape_).first(dtype ? depth : depth - 1));
    complete_ = true;
    if (wanted_ || !dtype || dtype == dtype_) return;
    dtype_ = promote_types(dtype_.value_or(DType::Bool), *dtype);
  }

  /// A few lists that share their items can stand for more values than memory holds. That is found
  /// out here, at once, and not when memory has filled up.
  void reserve(IntRef sizes) {
    const SymInt count = product(to_shape(sizes));
    Storage::allocate((count * sizeof(Scalar)).value(), kCpu);
    values_.reserve(count.value());
  }

  std::optional<DType> wanted_;
  Ints shape_;
  /// Whether the first path down has ended, and so has fixed the shape.
  bool complete_ = false;
  std::optional<DType> dtype_;
  std::vector<Scalar> values_;
};

nb::object to_list(const Tensor& tensor) {
  require_values(tensor, "tolist");
  nb::list level;
  for_each_value(tensor,
                 [&](Scalar value) { level.append(element_to_python(value, tensor.dtype())); });
  for (int64_t d = tensor.dim() - 1; d > 0; --d) {
    const int64_t width = tensor.extent(d);
    const int64_t groups = product(tensor.shape().first(d)).value();
    nb::list grouped;
    for (int64_t i = 0; i < groups; ++i) {
      grouped.append(nb::steal(PyList_GetSlice(level.ptr(), i * width, (i + 1) * width)));
    }
    level = grouped;
  }
  return tensor.dim() == 0 ? nb::object(level[0]) : nb::object(level);
}

nb::ndarray<nb::numpy> to_numpy(const Tensor& given) {
  const Tensor tensor = plain_value(given);
  SAMPAN_CHECK(!tensor.is_meta() && tensor.dtype() != DType::BFloat16 && !is_opaque(tensor.dtype()),
               TypeError, "numpy: NumPy cannot hold a {} tensor on {}", tensor.dtype(),
               tensor.device());
  require_plain(tensor, "numpy");
  tensor.storage()->expose();
  const nb::capsule owner(new Ref<Storage>(tensor.storage()),
                          [](void* held) noexcept { delete static_cast<Ref<Storage>*>(held); });
  const IntRef extents = tensor.extents();
  const std::vector<size_t> shape(extents.begin(), extents.end());
  return {tensor.mutable_data(),       shape.size(), shape.data(), owner, tensor.steps().data(),
          dlpack_dtype(tensor.dtype())};
}

Tensor as_operand(nb::handle object) {
  if (is_tensor(object.ptr())) return unwrap(object.ptr());
  const std::optional<Scalar> number = as_number(object.ptr());
  SAMPAN_CHECK(number, TypeError, "result_type: expected a tensor or a number, but got {}",
               type_name(object.ptr()));
  return Tensor::number(*number);
}

nb::object raw_buffer(const Tensor& given) {
  const Tensor tensor = plain_value(given);
  require_values(tensor, "_buffer");
  require_plain(tensor, "_buffer");
  SAMPAN_CHECK(tensor.is_contiguous(), RuntimeError, "_buffer: the tensor is not contiguous");
  return nb::steal(PyMemoryView_FromMemory(static_cast<char*>(tensor.mutable_data()),
                                           tensor.count() * itemsize(tensor.dtype()), PyBUF_WRITE));
}

}  // namespace

Tensor tensor_from_data(nb::handle data, std::optional<DType> dtype) {
  try {
    if (PyObject_CheckBuffer(data.ptr()) != 0 && !PyBytes_Check(data.ptr())) {
      const Tensor array = from_buffer(data, true);
      return to(array, dtype.value_or(array.dtype()), false, array.storage()->is_exposed());
    }
    if (const std::optional<SymInt> size = as_symbolic(data.ptr())) return full({}, *size, dtype);
    Collector collector(dtype);
    collector.add(data.ptr(), 0);
    return collector.finish();
  } catch (Error& error) {
    error.blame("tensor");
    throw;
  }
}

void bind_data(nb::module_& m) {
  m.def(
      "_tensor_from_data",
      [](nb::handle data, nb::handle dtype) {
        SAMPAN_CHECK(dtype.is_none() || as_dtype(dtype.ptr()), TypeError,
                     "tensor: expected a dtype, but got {}", type_name(dtype.ptr()));
        return tensor_from_data(data, as_dtype(dtype.ptr()));
      },
      nb::arg().none(), nb::arg().none());
  m.def("_from_buffer", from_buffer);
  m.def(
      "result_type",
      [](nb::handle a, nb::handle b) {
        return to_python(result_type({as_operand(a), as_operand(b)}));
      },
      nb::arg("tensor1"), nb::arg("tensor2"), "The dtype of arithmetic on two tensors or numbers.");
  m.def(
      "can_cast",
      [](nb::handle from, nb::handle to) {
        const std::optional<DType> source = as_dtype(from.ptr());
        const std::optional<DType> target = as_dtype(to.ptr());
        SAMPAN_CHECK(source && target, TypeError, "can_cast: expected dtypes, but got {} and {}",
                     type_name(from.ptr()), type_name(to.ptr()));
        if (is_opaque(*source) || is_opaque(*target)) return source == target;
        const auto kin = [](DType t) { return is_wide_unsigned(t) ? DType::Int64 : t; };
        return can_cast(kin(*source), kin(*target));
      },
      nb::arg("from_"), nb::arg("to"),
      "Whether a result of one dtype may be stored in place in a tensor of another.");
  def_method(
      "item",
      [](const Tensor& t) {
        const auto read = [&] {
          return t.dtype() == DType::UInt64 ? view(t, DType::Int64).item() : t.item();
        };
        return element_to_python(compute_on(t.device(), read), t.dtype());
      },
      "The only element, as a Python number.");
  def_method("tolist", to_list, "The elements as nested lists of Python numbers.");
  def_method("_numpy", to_numpy);
  def_method("_buffer", raw_buffer);
  def_method(
      "data_ptr",
      [](const Tensor& t) {
        t.storage()->expose();
        return t.is_meta() ? 0 : reinterpret_cast<uintptr_t>(t.data());
      },
      "The address of the first element.");
  def_method("_storage_id",
             [](const Tensor& t) { return reinterpret_cast<uintptr_t>(t.storage().get()); });
  def_method("_share_storage", [](const Tensor& t) {
    return t.device() == kCpu && move_to_shared_memory(*plain_value(t).storage());
  });
  def_method("_shared_descriptor", [](const Tensor& t) { return shared_descriptor(*t.storage()); });
  m.def("_map_shared", [](int descriptor, size_t bytes) {
    return Tensor::over(map_shared_memory(descriptor, bytes), {SymInt(bytes), DType::UInt8});
  });
  def_method("_storage_bytes", [](const Tensor& t) {
    Tensor bytes = plain_value(t).alias({SymInt(t.storage()->nbytes()), DType::UInt8});
    bytes.impl().is_conj = bytes.impl().is_neg = false;
    return bytes;
  });
}

}  // namespace sampan::python
