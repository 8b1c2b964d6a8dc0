#pragma once

#include "core/function_ref.h"
#include "sampan/tensor.h"

namespace sampan {

/// A packed or transformed form of `source`, kept with its storage until that is next written.
/// `form` names the transformation and all that it depends on besides the source's own layout;
/// start it with a number of the caller's own.
///
/// Returns an undefined tensor where keeping one would be unsafe or wasteful: when code outside the
/// library can write the storage, on the first request since a write, as in training, or once the
/// forms of the whole process have filled their allowance.
Tensor cached_form(const Tensor& source, IntRef form, FunctionRef<Tensor()> build);

}  // namespace sampan
