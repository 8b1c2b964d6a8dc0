#include "ops/window.h"

#include "ops/rules.h"
#include "sampan/ops/complex.h"
#include "schema/copy.h"
#include "schema/view.h"

namespace sampan {

void check_window(const Tensor& vector, ShapeRef shape, ShapeRef strides, SymInt offset) {
  bool fits = vector.dim() >= 1 && shape.size() == strides.size() && offset >= 0;
  for (size_t i = 0; fits && i < shape.size(); ++i) fits = shape[i] >= 0 && strides[i] >= 0;
  SAMPAN_CHECK(fits && (offset + reach(shape, strides) <= vector.size(-1) || product(shape) == 0),
               RuntimeError, "a window of shape {}, strides {} and offset {} does not fit shape {}",
               shape, strides, offset, vector.shape());
}

Tensor broadcast_zeros(const Tensor& like, ShapeRef shape) {
  return expand(zeros({}, like.dtype(), like.device()), shape);
}

Tensor scatter_window(const Tensor& values, SymInt length, ShapeRef strides, SymInt offset) {
  const bool collides =
      !is_disjoint({values.shape().last(strides.size()), strides, values.dtype()});
  Shape shape = values.shape().drop_last(strides.size());
  shape.push_back(length);
  return _window_put(broadcast_zeros(values, shape), values, strides, offset, collides);
}

Tensor lay_flat(const Tensor& tensor, ShapeRef strides) {
  const Layout layout(tensor.shape(), strides, tensor.dtype());
  if (is_dense(layout)) return flatten(permute(tensor, stride_order(layout)));
  return scatter_window(tensor, reach(tensor.shape(), strides), strides, 0);
}

Layout real_layout(Layout layout) {
  if (!is_complex(layout.dtype)) return layout;
  for (SymInt& stride : layout.strides) stride *= 2;
  layout.shape.push_back(2);
  layout.strides.push_back(1);
  layout.offset *= 2;
  layout.dtype = real_dtype(layout.dtype);
  return layout;
}

Placement::Stored::Stored(const Tensor& tensor)
    : layout(real_layout(tensor.layout())),
      complex(is_complex(tensor.dtype())),
      conjugated(tensor.is_conj()),
      negated(tensor.is_neg()) {}

Tensor Placement::Stored::encode(const Tensor& values) const {
  Tensor signed_values = negated ? -values : values;
  if (!complex) return signed_values;
  return view_as_real(resolve_neg(resolve_conj(conjugated ? conj(signed_values) : signed_values)));
}

Tensor Placement::Stored::decode(const Tensor& flat, SymInt start) const {
  Tensor values = _window(flat, layout.shape, layout.strides, start);
  if (complex) values = view_as_complex(clone(values, MemoryFormat::Contiguous));
  if (conjugated) values = conj(values);
  return negated ? -values : values;
}

Placement::Placement(const Tensor& view, const Tensor& base)
    : base_(base), view_(view), start_(view_.layout.offset - base_.layout.offset) {
  SAMPAN_CHECK(is_disjoint(base.layout()), RuntimeError,
               "cannot differentiate writes to a tensor of shape {} and strides {}, whose elements "
               "share memory; clone() it first",
               base.shape(), base.strides());
}

Tensor Placement::read(const Tensor& whole) const {
  return view_.decode(lay_flat(base_.encode(whole), base_.layout.strides), start_);
}

Tensor Placement::spread(const Tensor& part) const {
  const SymInt length = reach(base_.layout.shape, base_.layout.strides);
  return base_.decode(scatter_window(view_.encode(part), length, view_.layout.strides, start_), 0);
}

Tensor Placement::replace(const Tensor& whole, const Tensor& part) const {
  const Tensor flat = lay_flat(base_.encode(whole), base_.layout.strides);
  return base_.decode(_window_put(flat, view_.encode(part), view_.layout.strides, start_, false),
                      0);
}

}  // namespace sampan
