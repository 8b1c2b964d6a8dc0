#include "sampan/tensor.h"

#include <cstring>
#include <utility>

#include "core/backend.h"
#include "core/check.h"
#include "core/geometry.h"
#include "core/spine.h"
#include "core/symbolic.h"
#include "core/transform.h"

namespace sampan {
namespace {

/// The storage of a number that is a symbolic size. Its bytes are the example's.
class SizeStorage final : public Storage {
 public:
  explicit SizeStorage(SymInt size)
      : Storage(&example_, sizeof(example_)), size(size), example_(example_of(size)) {}

  const SymInt size;

 private:
  int64_t example_;
};

}  // namespace

SymInt bytes_needed(const Layout& layout) {
  for (size_t i = 0; i < layout.shape.size(); ++i) {
    SAMPAN_CHECK(layout.shape[i] >= 0, RuntimeError, "shape {} has a negative size", layout.shape);
    SAMPAN_CHECK(layout.strides[i] >= 0, RuntimeError, "strides {} include a negative one",
                 layout.strides);
  }
  const SymInt elements = reach(layout.shape, layout.strides);
  return elements.same_as(0) ? 0 : (layout.offset + elements) * itemsize(layout.dtype);
}

Layout::Layout(ShapeRef shape, DType dtype) : Layout(shape, shape, dtype) {
  SymInt stride = 1;
  try {
    for (size_t i = shape.size(); i-- > 0;) {
      strides[i] = stride;
      if (!shape[i].same_as(0)) stride *= shape[i];
    }
  } catch (const Error&) {
    SAMPAN_FAIL(RuntimeError, "the size of shape {} overflows 64 bits", shape);
  }
}

TensorImpl::TensorImpl(Ref<Storage> storage, Layout&& layout, Device device)
    : storage(std::move(storage)), layout(std::move(layout)), device(device) {
  refresh();
}

TensorImpl::~TensorImpl() {
  if (is_taped) storage->taped.fetch_sub(1, std::memory_order_relaxed);
}

void TensorImpl::refresh() {
  SAMPAN_CHECK(layout.shape.size() <= kMaxRank, RuntimeError,
               "a tensor has at most {} dimensions, but {} were asked for", kMaxRank,
               layout.shape.size());
  numel = 1;
  contiguous = true;
  for (size_t i = layout.shape.size(); i-- > 0;) {
    const SymInt size = layout.shape[i];
    contiguous = contiguous && (size.same_as(1) || layout.strides[i].same_as(numel));
    numel *= size;
  }
  contiguous = contiguous || numel.same_as(0);
}

Tensor Tensor::allocate(Layout layout, Device device) {
  const SymInt bytes = bytes_needed(layout);
  device = resolved(device);
  Ref<Storage> storage = Storage::allocate(device == kMeta ? 0 : bytes.value(), device);
  return Tensor(Ref<TensorImpl>::make(std::move(storage), std::move(layout), device));
}

Tensor Tensor::over(Ref<Storage> storage, Layout layout, Device device) {
  SAMPAN_CHECK(layout.shape.size() == layout.strides.size(), RuntimeError,
               "shape {} and strides {} differ in length", layout.shape, layout.strides);
  SAMPAN_CHECK(layout.offset >= 0, RuntimeError, "storage offset {} is negative", layout.offset);
  const SymInt bytes = bytes_needed(layout);
  SAMPAN_CHECK(device == kMeta || SymInt(example_of(bytes)) <= storage->nbytes(), RuntimeError,
               "shape {}, strides {} and offset {} of {} need {} bytes, but the storage has {}",
               layout.shape, layout.strides, layout.offset, layout.dtype, bytes, storage->nbytes());
  return Tensor(Ref<TensorImpl>::make(std::move(storage), std::move(layout), device));
}

Tensor Tensor::from_bytes(const void* values, size_t count, Layout layout) {
  SAMPAN_CHECK(product(layout.shape) == count, RuntimeError,
               "Tensor::from: {} values do not fill shape {}", count, layout.shape);
  Tensor tensor = allocate(std::move(layout));
  if (count > 0) std::memcpy(tensor.mutable_data(), values, count * itemsize(tensor.dtype()));
  return tensor;
}

Tensor Tensor::number(Scalar value) {
  const bool symbolic = value.is_symbolic();
  const Device device = symbolic && !spine_state().exporting ? kMeta : kCpu;
  const DType dtype = value.dtype();
  Ref<Storage> storage = symbolic ? Ref<Storage>(Ref<SizeStorage>::make(value.size()))
                                  : Storage::allocate(itemsize(dtype), device);
  Tensor tensor(Ref<TensorImpl>::make(std::move(storage), Layout({}, {}, dtype), device));
  tensor.impl().is_number = true;
  if (dtype == DType::Float64) {
    *tensor.mutable_data<double>() = value.to<double>();
  } else if (dtype == DType::Complex128) {
    *tensor.mutable_data<Complex<double>>() = value.to_complex();
  } else if (dtype == DType::Bool) {
    *tensor.mutable_data<bool>() = value.to<bool>();
  } else if (!symbolic) {
    *tensor.mutable_data<int64_t>() = value.to<int64_t>();
  }
  return tensor;
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  if (format <= MemoryFormat::Contiguous) return is_contiguous();
  return dim() == (format == MemoryFormat::ChannelsLast ? 4 : 5) &&
         same_steps(layout(), dense_layout(shape(), format, dtype()));
}

Scalar Tensor::item() const {
  if (impl_->wrapping) return plain_value(*this).item();
  if (is_number() && dtype() == DType::Int64) {
    if (const auto* held = dynamic_cast<const SizeStorage*>(storage().get())) return held->size;
  }
  SAMPAN_CHECK(numel() == 1, RuntimeError,
               "item: a tensor of shape {} cannot be converted to one number", shape());
  SAMPAN_CHECK(!is_meta(), RuntimeError, "item: a meta tensor has no values");
  SAMPAN_CHECK(!is_bits(dtype()) || is_wide_unsigned(dtype()), RuntimeError,
               "item: {} elements have no value", dtype());
  const void* element = data();
  Complex<double> fetched;
  if (is_accelerator(device())) {
    try {
      backend_of(device()).read(&fetched, element, itemsize(dtype()), device().index);
    } catch (Error& error) {
      error.blame("item");
      throw;
    }
    element = &fetched;
  }
  if (is_wide_unsigned(dtype())) {
    uint64_t value = 0;
    std::memcpy(&value, element, itemsize(dtype()));
    SAMPAN_CHECK(std::in_range<int64_t>(value), RuntimeError, "item: {} overflows int64", value);
    return value;
  }
  const double sign = is_neg() ? -1 : 1;
  return visit_dtype(real_dtype(dtype()), [&]<class T>(std::type_identity<T>) -> Scalar {
    const auto* parts = static_cast<const T*>(element);
    if constexpr (std::is_integral_v<T>) {
      return parts[0];
    } else {
      const double real = sign * static_cast<double>(parts[0]);
      if (!is_complex(dtype())) return real;
      return Complex<double>{real, (is_conj() ? -sign : sign) * static_cast<double>(parts[1])};
    }
  });
}

Tensor Tensor::alias(Layout layout) const {
  Tensor view(Ref<TensorImpl>::make(storage(), std::move(layout), device()));
  TensorImpl& impl = view.impl();
  impl.version = impl_->version;
  impl.is_conj = impl_->is_conj;
  impl.is_neg = impl_->is_neg;
  if (impl_->wrapping) impl.wrapping = impl_->wrapping;
  return view;
}

Tensor Tensor::unversioned() const {
  Tensor view = alias(layout());
  view.impl().version = Ref<TensorImpl::Version>::make();
  return view;
}

void Tensor::refuse_axis(int64_t dim) const {
  SAMPAN_FAIL(IndexError, "dimension {} is out of range for shape {}", dim, shape());
}

void Tensor::refuse_dtype(DType wanted) const {
  SAMPAN_FAIL(RuntimeError, "expected a tensor of {}, but got one of {}", wanted, dtype());
}

}  // namespace sampan
