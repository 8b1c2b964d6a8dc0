#pragma once

#include <cstdint>
#include <utility>

#include "sampan/device.h"
#include "sampan/dtype.h"
#include "sampan/ref.h"
#include "sampan/scalar.h"
#include "sampan/storage.h"
#include "sampan/symint.h"

namespace sampan {

namespace autograd {
class Accumulator;
class Node;
}  // namespace autograd

struct Wrapping;

inline constexpr int64_t kMaxRank = 64;

enum class MemoryFormat : uint8_t { Preserve, Contiguous, ChannelsLast, ChannelsLast3d };

/// Where a tensor's elements lie in its storage: what a shape rule computes.
struct Layout {
  /// An output that is not produced.
  Layout() = default;
  /// Contiguous.
  Layout(ShapeRef shape, DType dtype);
  Layout(ShapeRef shape, ShapeRef strides, DType dtype, SymInt offset = 0)
      : shape(shape), strides(strides), offset(offset), dtype(dtype), present(true) {}

  Shape shape;
  Shape strides;
  SymInt offset;
  DType dtype = DType::Float32;
  bool present = false;
};

/// What a Tensor points to. Only the library's own layers touch it.
struct TensorImpl : RefCounted {
  struct Version : RefCounted {
    Counter counter;
  };

  TensorImpl(Ref<Storage> storage, Layout&& layout, Device device);
  ~TensorImpl() override;
  /// Recomputes `numel` and `contiguous` after a change of layout.
  void refresh();

  Ref<Storage> storage;
  Layout layout;
  SymInt numel;
  Device device;
  bool contiguous = false;
  bool is_number = false;
  /// Counted in its storage's `taped`.
  bool is_taped = false;
  /// The values are the conjugates, or the negatives, of what is stored.
  bool is_conj = false;
  bool is_neg = false;
  /// Set where this stands for another tensor inside a function transform (core/transform.h).
  Ref<Wrapping> wrapping;
  /// Null where the storage's own version serves, which saves an allocation.
  Ref<Version> version;

  bool leaf_requires_grad = false;
  /// A view taken with gradients off, or inside a custom function: it has no part in its base's
  /// history, so writes through it cannot be differentiated.
  bool untracked = false;
  uint32_t output_index = 0;
  Ref<autograd::Node> grad_fn;
  /// Holds `.grad`, for a leaf that requires it or a tensor that retains it.
  Ref<autograd::Accumulator> accumulator;
  /// For a view: the tensor that it was taken from, and the version that `grad_fn` describes.
  Ref<TensorImpl> base;
  uint64_t history_version = 0;

  /// The object that stands for this tensor in a language binding, if any. Not owned.
  void* binding = nullptr;
};

/// A cheap, shared handle to a strided array. A default one is undefined, and stands for an absent
/// optional argument. Operations are free functions: see sampan/ops.h.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Ref<TensorImpl> impl) : impl_(std::move(impl)) {}

  /// Uninitialised memory of the given layout.
  static Tensor allocate(Layout layout, Device device = kCpu);
  /// A tensor over existing storage, after checking that the layout stays inside it.
  static Tensor over(Ref<Storage> storage, Layout layout, Device device = kCpu);
  /// A copy of `values`, which are in row-major order.
  template <class T>
  static Tensor from(Span<T> values, ShapeRef shape) {
    return from_bytes(values.data(), values.size(), {shape, kDTypeOf<T>});
  }
  /// A 0-dim tensor that promotes as a Python number does: by its category alone.
  static Tensor number(Scalar value);

  bool defined() const { return static_cast<bool>(impl_); }
  bool is(const Tensor& other) const { return impl_ == other.impl_; }
  DType dtype() const { return impl_->layout.dtype; }
  Device device() const { return impl_->device; }
  bool is_number() const { return impl_->is_number; }
  bool is_conj() const { return impl_->is_conj; }
  bool is_neg() const { return impl_->is_neg; }
  bool is_meta() const { return device().type == DeviceType::Meta; }

  // Geometry for shape rules and composites. A negative dim counts from the end.
  const Layout& layout() const { return impl_->layout; }
  int64_t dim() const { return static_cast<int64_t>(impl_->layout.shape.size()); }
  ShapeRef shape() const { return impl_->layout.shape; }
  ShapeRef strides() const { return impl_->layout.strides; }
  SymInt size(int64_t dim) const { return shape()[axis(dim)]; }
  SymInt stride(int64_t dim) const { return strides()[axis(dim)]; }
  SymInt offset() const { return impl_->layout.offset; }
  SymInt numel() const { return impl_->numel; }
  bool is_contiguous() const { return impl_->contiguous; }
  bool is_contiguous(MemoryFormat format) const;

  // The same as plain integers, for kernels and other code that holds real data.
  IntRef extents() const { return concrete(shape()); }
  IntRef steps() const { return concrete(strides()); }
  int64_t extent(int64_t dim) const { return size(dim).value(); }
  int64_t step(int64_t dim) const { return stride(dim).value(); }
  int64_t count() const { return numel().value(); }

  const Ref<Storage>& storage() const { return impl_->storage; }
  /// The first element. T is the element type, or void or std::byte for any dtype.
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(address<T>(impl_->storage->data()));
  }
  /// Counts as one write, so ask again for writes made after another operation has read it.
  template <class T = void>
  T* mutable_data() const {
    return static_cast<T*>(address<T>(impl_->storage->mutable_data()));
  }
  /// The value of a tensor of one element.
  Scalar item() const;

  /// The same storage and version counter under another layout, with no history. It is not an
  /// operation, so no layer sees it: for kernels and layers only.
  Tensor alias(Layout layout) const;
  /// An alias with a version counter of its own, so autograd does not see writes through it.
  Tensor unversioned() const;
  /// Counts in-place writes; views share it.
  Counter& version() const {
    return impl_->version ? impl_->version->counter : impl_->storage->version;
  }

  /// Whether gradients flow through this tensor. The rest is in sampan/autograd.h.
  bool requires_grad() const {
    const auto own = [](const TensorImpl& t) { return t.leaf_requires_grad || t.grad_fn; };
    return own(*impl_) || (impl_->base && !impl_->untracked && own(*impl_->base));
  }

  TensorImpl& impl() const { return *impl_; }
  const Ref<TensorImpl>& ref() const { return impl_; }

 private:
  static Tensor from_bytes(const void* values, size_t count, Layout layout);
  [[noreturn]] void refuse_axis(int64_t dim) const;
  [[noreturn]] void refuse_dtype(DType wanted) const;

  size_t axis(int64_t dim) const {
    if (dim < -this->dim() || dim >= this->dim()) refuse_axis(dim);
    return static_cast<size_t>(dim < 0 ? dim + this->dim() : dim);
  }
  template <class T>
  void* address(std::byte* start) const {
    if constexpr (!std::is_void_v<T> && !std::is_same_v<T, std::byte>) {
      if (dtype() != kDTypeOf<T>) refuse_dtype(kDTypeOf<T>);
    }
    return start + offset().value() * itemsize(dtype());
  }

  Ref<TensorImpl> impl_;
};

using Tensors = SmallVector<Tensor, 4>;

/// A parameter that takes a tensor or a number.
struct Operand : Tensor {
  Operand() = default;
  Operand(Tensor tensor) : Tensor(std::move(tensor)) {}
  template <std::convertible_to<Scalar> T>
  Operand(T value) : Tensor(number(value)) {}
};

/// The dtype of arithmetic on these tensors, undefined ones aside. A 0-dim tensor counts only if
/// its category is higher than that of those with dimensions, and a number likewise after both.
DType result_type(Span<Tensor> tensors);

}  // namespace sampan
