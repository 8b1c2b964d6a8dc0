#include "core/geometry.h"

#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "core/symbolic.h"

namespace sampan {
namespace {

Ints identity_order(size_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Calls `fits(stride, span)` for each dimension that has several elements, innermost first, where
/// `span` is the reach of the dimensions inside it.
template <class Fits>
bool nests(const Layout& layout, Fits fits) {
  if (product(layout.shape).same_as(0)) return true;
  const Ints order = stride_order(layout);
  SymInt span = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const SymInt size = layout.shape[order[i]];
    const SymInt stride = layout.strides[order[i]];
    if (size.same_as(1)) continue;
    if (!fits(stride, span)) return false;
    span += (size - 1) * stride;
  }
  return true;
}

}  // namespace

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  SAMPAN_CHECK(dim >= -count && dim < count, IndexError,
               "dimension {} is out of range; expected one from {} to {}", dim, -count, count - 1);
  return dim < 0 ? dim + count : dim;
}

DimSet::DimSet(IntRef dims, int64_t rank) : bits_(dims.empty() ? ~uint64_t{0} : 0) {
  for (const int64_t dim : dims) {
    const auto index = static_cast<size_t>(wrap_dim(dim, rank));
    SAMPAN_CHECK(!contains(index), RuntimeError, "dimension {} appears twice in {}", index, dims);
    bits_ |= uint64_t{1} << index;
  }
}

Shape broadcast_shapes(ShapeRef a, ShapeRef b) {
  const ShapeRef shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  const size_t skipped = shape.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) {
    SymInt& size = shape[skipped + i];
    if (size.same_as(shorter[i]) || shorter[i].same_as(1)) continue;
    if (!size.same_as(1) && shorter[i] == 1) continue;
    SAMPAN_CHECK(size == 1 || size == shorter[i], RuntimeError,
                 "shapes {} and {} do not broadcast: dimension {} has sizes that differ and are "
                 "not 1",
                 a, b, skipped + i);
    size = shorter[i];
  }
  return shape;
}

bool broadcasts_to(ShapeRef from, ShapeRef to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.last(from.size()).begin(),
                    [](SymInt a, SymInt b) { return a.same_as(b) || a == 1 || a == b; });
}

Ints stride_order(const Layout& layout) {
  // A dimension that is broadcast or has one element says nothing about order, and stays put.
  // Any order gives the same values, so symbolic strides follow their examples without a guard.
  Ints order = identity_order(layout.shape.size());
  const auto stride = [&](int64_t d) { return example_of(layout.strides[d]); };
  const auto silent = [&](int64_t d) { return layout.shape[d].same_as(1) || stride(d) == 0; };
  for (size_t i = 1; i < order.size(); ++i) {
    if (silent(order[i])) continue;
    size_t moving = i;
    for (size_t j = i; j-- > 0;) {
      if (silent(order[j])) continue;
      if (stride(order[j]) >= stride(order[moving])) break;
      std::swap(order[j], order[moving]);
      moving = j;
    }
  }
  return order;
}

Layout dense_layout(ShapeRef shape, IntRef order, DType dtype) {
  Layout layout(shape, shape, dtype);
  SymInt stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    layout.strides[order[i]] = stride;
    if (!shape[order[i]].same_as(0)) stride *= shape[order[i]];
  }
  return layout;
}

Layout dense_layout(ShapeRef shape, MemoryFormat format, DType dtype) {
  SAMPAN_CHECK(format != MemoryFormat::Preserve, RuntimeError,
               "preserve_format has no layout to preserve here");
  if (format == MemoryFormat::Contiguous) return {shape, dtype};
  const size_t rank = format == MemoryFormat::ChannelsLast ? 4 : 5;
  SAMPAN_CHECK(shape.size() == rank, RuntimeError,
               "channels_last{} needs {} dimensions, but the shape is {}", rank == 4 ? "" : "_3d",
               rank, shape);
  Ints order = identity_order(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return dense_layout(shape, order, dtype);
}

Layout layout_like(const Tensor& tensor, DType dtype, MemoryFormat format) {
  if (format != MemoryFormat::Preserve) return dense_layout(tensor.shape(), format, dtype);
  if (tensor.is_contiguous()) return {tensor.shape(), dtype};
  return dense_layout(tensor.shape(), stride_order(tensor.layout()), dtype);
}

MemoryFormat suggested_format(const Tensor& tensor) {
  if (tensor.is_contiguous() || tensor.dim() < 4 || tensor.dim() > 5) {
    return MemoryFormat::Contiguous;
  }
  const MemoryFormat format =
      tensor.dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  const bool ordered = same_steps(layout_like(tensor, tensor.dtype()),
                                  dense_layout(tensor.shape(), format, tensor.dtype()));
  return ordered && !tensor.size(1).same_as(1) &&
                 example_of(tensor.stride(1)) < example_of(tensor.stride(-1))
             ? format
             : MemoryFormat::Contiguous;
}

bool is_dense(const Layout& layout) {
  return nests(layout, [](SymInt stride, SymInt span) { return stride.same_as(span); });
}

bool is_disjoint(const Layout& layout) {
  return nests(layout, [](SymInt stride, SymInt span) { return stride >= span; });
}

bool same_steps(const Layout& a, const Layout& b) {
  if (a.shape.size() != b.shape.size()) return false;
  for (size_t i = 0; i < a.shape.size(); ++i) {
    if (!a.shape[i].same_as(b.shape[i])) return false;
    if (!a.strides[i].same_as(b.strides[i]) && !a.shape[i].same_as(1)) return false;
  }
  return true;
}

SymInt reach(ShapeRef shape, ShapeRef strides) {
  SymInt span = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i].same_as(0)) return 0;
    span += (shape[i] - 1) * strides[i];
  }
  return span;
}

Overlap overlap(const Tensor& a, const Tensor& b) {
  // Two storages can cover the same bytes only if both were handed to or taken from outside.
  const bool related =
      a.storage() == b.storage() || (a.storage()->is_exposed() && b.storage()->is_exposed());
  if (!related || a.is_meta() || a.numel().same_as(0) || b.numel().same_as(0)) return Overlap::None;
  // Asking for the bytes would run the work that they wait for. An exported program reads before
  // it writes, so for symbolic sizes the examples will do.
  const auto start = [](const Tensor& t) {
    return reinterpret_cast<intptr_t>(t.storage()->unsettled_data()) +
           example_of(t.offset()) * itemsize(t.dtype());
  };
  const auto end = [&](const Tensor& t) {
    return start(t) + example_of(reach(t.shape(), t.strides())) * itemsize(t.dtype());
  };
  if (end(a) <= start(b) || end(b) <= start(a)) return Overlap::None;
  const bool surely = !a.offset().is_symbolic() && !b.offset().is_symbolic();
  const bool same = (surely ? start(a) == start(b) : a.offset().same_as(b.offset())) &&
                    a.dtype() == b.dtype() && a.is_conj() == b.is_conj() &&
                    a.is_neg() == b.is_neg() && same_steps(a.layout(), b.layout());
  return same ? Overlap::Same : Overlap::Partial;
}

}  // namespace sampan
