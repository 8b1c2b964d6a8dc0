#include <algorithm>

#include "core/transform.h"
#include "ops/rules.h"
#include "ops/transfer.h"
#include "sampan/indexing.h"
#include "schema/index.h"

namespace sampan {
namespace {

bool is_mask(const Tensor& index) {
  return index.dtype() == DType::Bool || index.dtype() == DType::UInt8;
}

/// Whether a 0-dim tensor stands for a number of each of vmap's examples.
bool is_batched(const Tensor& number) {
  const Ref<Wrapping>& wrapping = number.impl().wrapping;
  return wrapping && (wrapping->value.dim() > 0 || is_batched(wrapping->value));
}

enum class Purpose : uint8_t { Read, Write };

int64_t dimensions_used(const Subscript& item) {
  if (const auto* index = std::get_if<Tensor>(&item)) return is_mask(*index) ? index->dim() : 1;
  return std::holds_alternative<SymInt>(item) || std::holds_alternative<Range>(item) ? 1 : 0;
}

/// A subscript in two steps: a view, and then tensors of positions along some of its dimensions.
struct Selection {
  Selection(const Tensor& tensor, Span<Subscript> subscripts, Purpose purpose)
      : view(tensor), purpose(purpose) {
    int64_t used = 0;
    for (const Subscript& item : subscripts) used += dimensions_used(item);
    SAMPAN_CHECK(used <= tensor.dim(), IndexError, "too many indices for a tensor of shape {}: {}",
                 tensor.shape(), used);
    int64_t dim = 0;
    bool skipped = false;
    for (const Subscript& item : subscripts) {
      if (const auto* position = std::get_if<SymInt>(&item)) {
        view = select(view, dim, *position);
      } else if (const auto* range = std::get_if<Range>(&item)) {
        const bool whole = !range->start && !range->end && range->step.same_as(1);
        if (!whole) view = slice(view, dim, range->start, range->end, range->step);
        ++dim;
      } else if (const auto* index = std::get_if<Tensor>(&item)) {
        dim += add_tensor(*index, dim);
      } else if (std::holds_alternative<NewAxis>(item)) {
        view = unsqueeze(view, dim++);
      } else {
        SAMPAN_CHECK(!skipped, IndexError, "an index can have only one ellipsis");
        skipped = true;
        dim += tensor.dim() - used;
      }
    }
  }

  /// Returns the number of dimensions that the index stands for.
  int64_t add_tensor(const Tensor& index, int64_t dim) {
    SAMPAN_CHECK(category(index.dtype()) <= Category::Integer, IndexError,
                 "tensors used as indices must be integer or bool, not {}", index.dtype());
    if (!is_mask(index) && index.dim() == 0 && !index.is_meta()) {
      view = purpose == Purpose::Read && is_batched(index)
                 ? _index(view, dim, to(index, DType::Int64))
                 : select(view, dim, index.item().to<int64_t>());
      return 0;
    }
    // As in PyTorch, an index on the host serves any device, and any index serves the host.
    const bool moves =
        (index.device() == kCpu) != (view.device() == kCpu) && must_transfer(index, view.device());
    Tensor given = moves ? transferred(index, view.device()) : index;
    if (is_mask(index) && index.dim() == 0) {
      view = unsqueeze(view, dim);
      given = unsqueeze(given, 0);
    }
    const int64_t count = is_mask(given) ? given.dim() : 1;
    SAMPAN_CHECK(!is_mask(given) || given.shape() == view.shape().drop_first(dim).first(count),
                 IndexError, "a mask of shape {} does not match shape {} from dimension {}",
                 given.shape(), view.shape(), dim);
    for (int64_t d = 0; d < count; ++d) dims.push_back(dim + d);
    indices.push_back(given);
    return count;
  }

  /// Turns masks into positions, broadcasts, and brings the indexed dimensions together at the
  /// one that it returns.
  int64_t gather_dims() {
    Tensors positions;
    for (const Tensor& index : indices) {
      positions.append(is_mask(index) ? unbind(nonzero(index), 1)
                                      : Tensors{to(index, DType::Int64)});
    }
    Shape shape;
    for (const Tensor& index : positions) {
      try {
        shape = broadcast_shapes(shape, index.shape());
      } catch (const Error&) {
        SAMPAN_FAIL(IndexError, "index tensors of shapes {} and {} do not broadcast together",
                    shape, index.shape());
      }
    }
    for (Tensor& index : positions) index = expand(index, shape);
    indices = std::move(positions);

    const auto count = static_cast<int64_t>(dims.size());
    if (dims.back() - dims.front() == count - 1) return dims.front();
    Ints front;
    for (int64_t d = 0; d < count; ++d) front.push_back(d);
    view = movedim(view, dims, front);
    return 0;
  }

  Tensor view;
  Purpose purpose;
  Ints dims;
  Tensors indices;
};

void assign_to(Selection& selection, Tensor value) {
  while (value.dim() > 0 && value.size(0).same_as(1)) value = squeeze(value, 0);
  const Tensor& view = selection.view;
  if (selection.indices.empty()) {
    copy_(view, value);
  } else if (selection.indices.size() == 1 && is_mask(selection.indices[0]) && value.dim() == 0) {
    // No positions need counting.
    Shape shape = selection.indices[0].shape();
    shape.resize(view.dim() - selection.dims.front(), 1);
    masked_fill_(view, reshape(to(selection.indices[0], DType::Bool), shape), value);
  } else {
    if (value.is_number()) value.item().check_fits(view.dtype());
    const int64_t dim = selection.gather_dims();
    _index_put_(view, to(value, view.dtype()), dim, false, selection.indices);
  }
}

}  // namespace

Tensor subscript(const Tensor& tensor, Span<Subscript> subscripts) {
  try {
    Selection selection(tensor, subscripts, Purpose::Read);
    if (selection.indices.empty()) {
      return selection.view.is(tensor) ? expand(tensor, tensor.shape()) : selection.view;
    }
    const int64_t dim = selection.gather_dims();
    return _index(selection.view, dim, selection.indices);
  } catch (Error& error) {
    error.blame("index");
    throw;
  }
}

void assign(const Tensor& tensor, Span<Subscript> subscripts, const Operand& value) {
  try {
    Selection selection(tensor, subscripts, Purpose::Write);
    assign_to(selection, value);
  } catch (Error& error) {
    error.blame("index assignment");
    throw;
  }
}

}  // namespace sampan
