// History under mutation. A write into a view becomes a new history for the view's base, and the
// base's other views pick that up when they are next used.
#pragma once

#include "autograd/node.h"

namespace sampan::autograd {

/// Notes that `view` shares the memory of `source`.
void mark_view(const Tensor& view, const Tensor& source, bool tracked);

/// Rebuilds a view's history if its base's has changed.
void refresh_view(const Tensor& view);

/// Throws if a write into `target` could not be differentiated.
void check_writable(const Tensor& target);

/// Makes `source`, whose edge was taken before the write, the history of what `target` covers.
void record_write(const Tensor& target, const Tensor& source, Edge source_edge);

}  // namespace sampan::autograd
