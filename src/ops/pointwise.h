// The shape rules that pointwise operations share; the schema's `pointwise` picks one.
#pragma once

#include "sampan/op.h"

namespace sampan {

/// The broadcast shape of the defined inputs, with its strides in the order of theirs.
Layout pointwise_layout(Span<Tensor> inputs, DType dtype);

/// `promote`: the result has result_type(inputs).
Layouts infer_promoted(const Call& call);
/// `number`: the same, but bool is refused.
Layouts infer_number(const Call& call);
/// `float`: the same, but bool and integers give the default floating dtype.
Layouts infer_float(const Call& call);
/// `compare`: the result is bool.
Layouts infer_comparison(const Call& call);
/// `bitwise`: as `promote`, but floating dtypes are refused.
Layouts infer_bitwise(const Call& call);

}  // namespace sampan
