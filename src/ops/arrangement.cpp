#include "schema/arrangement.h"

#include <algorithm>
#include <cstdlib>

#include "ops/pieces.h"
#include "ops/rules.h"
#include "sampan/ops/index.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/special.h"
#include "schema/creation.h"
#include "schema/view.h"

namespace sampan::op {
namespace {

void require_rank(const Tensor& input, int64_t least) {
  SAMPAN_CHECK(input.dim() >= least, RuntimeError,
               "expected at least {} dimensions, but the shape is {}", least, input.shape());
}

Tensors each(Span<Tensor> tensors, Tensor (*f)(const Tensor&)) {
  Tensors results;
  for (const Tensor& tensor : tensors) results.push_back(f(tensor));
  return results;
}

Tensor as_columns(const Tensor& x) { return x.dim() > 1 ? x : unsqueeze(atleast_1d(x), 1); }

/// The dimension that hsplit cuts.
int64_t across(const Tensor& input) {
  require_rank(input, 1);
  return input.dim() == 1 ? 0 : 1;
}

Tensors split_evenly(const Tensor& input, SymInt sections, int64_t dim) {
  SAMPAN_CHECK(sections > 0 && input.size(dim) % sections == 0, RuntimeError,
               "dimension {} of size {} does not divide into {} equal parts", dim, input.size(dim),
               sections);
  return tensor_split(input, sections, dim);
}

/// A copy of `input` with `src` in the view that `part` takes of it.
template <class Part>
Tensor replace_part(const Tensor& input, const Tensor& src, Part part) {
  // Under vmap, the copy must differ between examples if either argument does.
  const Tensor both = new_zeros(input, {}) + new_zeros(src, {});
  const Tensor result = copy_(new_empty(both, input.shape(), input.dtype()), input);
  const Tensor target = part(result);
  SAMPAN_CHECK(target.shape() == src.shape(), RuntimeError,
               "src must have the shape {} of what it replaces, but it has {}", target.shape(),
               src.shape());
  copy_(target, src);
  return result;
}

template <class Args>
Tensor triangle_indices(const Args& a, Tensor (*keep)(const Tensor&, int64_t)) {
  const Tensor mask = keep(ones({a.row, a.col}, DType::Bool, a.device), a.offset);
  return contiguous(to(t(nonzero(mask)), a.dtype.value_or(DType::Int64)));
}

}  // namespace

Tensor Atleast1d::composite() const { return input.dim() > 0 ? input : unsqueeze(input, 0); }

Tensor Atleast2d::composite() const {
  return input.dim() > 1 ? input : unsqueeze(atleast_1d(input), 0);
}

Tensor Atleast3d::composite() const {
  return input.dim() > 2 ? input : unsqueeze(atleast_2d(input), 2);
}

Tensor Hstack::composite() const {
  return cat(each(tensors, atleast_1d), !tensors.empty() && tensors[0].dim() > 1 ? 1 : 0);
}

Tensor Vstack::composite() const { return cat(each(tensors, atleast_2d), 0); }
Tensor Dstack::composite() const { return cat(each(tensors, atleast_3d), 2); }
Tensor ColumnStack::composite() const { return cat(each(tensors, as_columns), 1); }

Tensors TensorSplit::composite() const {
  require_rank(input, 1);
  SAMPAN_CHECK(sections > 0, RuntimeError, "sections must be positive, but it is {}", sections);
  const SymInt length = input.size(dim);
  Shape sizes = equal_pieces(sections, 0);
  for (int64_t i = 0; i < sections; ++i) sizes[i] = (length + sections - 1 - i) / sections;
  return split_with_sizes(input, sizes, dim);
}

Tensors TensorSplitIndices::composite() const {
  require_rank(input, 1);
  Tensors parts;
  SymInt start = 0;
  for (const SymInt end : indices)
    parts.push_back(slice(input, dim, std::exchange(start, end), end));
  parts.push_back(slice(input, dim, start));
  return parts;
}

Tensors TensorSplitTensor::composite() const {
  const Tensor& given = tensor_indices_or_sections;
  SAMPAN_CHECK(given.dtype() == DType::Int64 && given.dim() <= 1, RuntimeError,
               "expected an int64 count or vector, but got {} of shape {}", given.dtype(),
               given.shape());
  if (given.dim() == 0) return tensor_split(input, given.item().size(), dim);
  Shape indices;
  for (const Tensor& index : unbind(given)) indices.push_back(index.item().size());
  return tensor_split(input, ShapeRef(indices), dim);
}

Tensors Hsplit::composite() const { return split_evenly(input, sections, across(input)); }
Tensors HsplitIndices::composite() const { return tensor_split(input, indices, across(input)); }

Tensors Vsplit::composite() const {
  require_rank(input, 2);
  return split_evenly(input, sections, 0);
}

Tensors VsplitIndices::composite() const {
  require_rank(input, 2);
  return tensor_split(input, indices, 0);
}

Tensors Dsplit::composite() const {
  require_rank(input, 3);
  return split_evenly(input, sections, 2);
}

Tensors DsplitIndices::composite() const {
  require_rank(input, 3);
  return tensor_split(input, indices, 2);
}

Tensor Ravel::composite() const { return flatten(contiguous(input)); }

Tensor Tile::composite() const {
  Shape repeats(std::max<int64_t>(input.dim() - std::ssize(dims), 0), 1);
  repeats.append(dims);
  return repeat(input, repeats);
}

Tensor NarrowCopy::composite() const {
  return clone(narrow(input, dim, start, length), MemoryFormat::Contiguous);
}

Tensor Fliplr::composite() const {
  require_rank(input, 2);
  return flip(input, {1});
}

Tensor Flipud::composite() const {
  require_rank(input, 1);
  return flip(input, {0});
}

Tensor Rot90::composite() const {
  require_rank(input, 2);
  SAMPAN_CHECK(dims.size() == 2, RuntimeError, "expected two dims, but got {}", dims);
  [[maybe_unused]] const DimSet checked(dims, input.dim());
  const int64_t quarters = (k % 4 + 4) % 4;
  if (quarters % 2 == 0) return quarters == 0 ? clone(input) : flip(input, dims);
  return transpose(flip(input, dims[quarters == 1 ? 1 : 0]), dims[0], dims[1]);
}

Tensors BroadcastTensors::composite() const {
  Shape shape;
  for (const Tensor& tensor : tensors) shape = broadcast_shapes(shape, tensor.shape());
  Tensors results;
  for (const Tensor& tensor : tensors) results.push_back(expand(tensor, shape));
  return results;
}

Tensors Meshgrid::composite() const {
  const std::string_view order = indexing.value_or("ij");
  SAMPAN_CHECK(order == "ij" || order == "xy", RuntimeError,
               "indexing must be 'ij' or 'xy', but it is '{}'", order);
  SAMPAN_CHECK(!tensors.empty(), RuntimeError, "expected at least one tensor");
  Tensors axes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& vector = tensors[i];
    SAMPAN_CHECK(vector.dim() <= 1 && vector.dtype() == tensors[0].dtype(), RuntimeError,
                 "expected {} vectors, but tensor {} is {} of shape {}", tensors[0].dtype(), i,
                 vector.dtype(), vector.shape());
    Shape shape(tensors.size(), 1);
    shape[order == "xy" && i < 2 && tensors.size() > 1 ? 1 - i : i] = vector.numel();
    axes.push_back(view(vector, shape));
  }
  return broadcast_tensors(axes);
}

Tensor CartesianProd::composite() const {
  const Tensors grid = meshgrid(tensors);
  return grid.size() == 1 ? grid[0] : flatten(stack(grid, -1), 0, -2);
}

Tensor Combinations::composite() const {
  SAMPAN_CHECK(input.dim() == 1 && r >= 0, RuntimeError,
               "expected a vector and r of at least 0, but got shape {} and {}", input.shape(), r);
  if (r == 0) return new_empty(input, {0});
  const SymInt n = input.numel();
  if (n == 0 || (!with_replacement && n < r)) {
    // Made from the input, so that a loss over no pairs can still be differentiated.
    return view(clone(narrow(input, 0, 0, 0)), {0, r});
  }
  // Each choice so far is extended in every way that still leaves enough elements for the rest.
  const Tensor all = arange(n, DType::Int64, input.device());
  const int64_t gap = with_replacement ? 0 : 1;
  Tensor chosen = unsqueeze(narrow(all, 0, 0, n - gap * (r - 1)), 1);
  for (int64_t left = r - 2; left >= 0; --left) {
    const Tensor next = narrow(all, 0, 0, n - gap * left);
    const Tensor pairs = nonzero(ge(next, narrow(chosen, 1, -1, 1) + gap));
    chosen = cat({index_select(chosen, 0, select(pairs, 1, 0)), narrow(pairs, 1, 1, 1)}, 1);
  }
  return view(index_select(input, 0, flatten(chosen)), chosen.shape());
}

Tensor BlockDiag::composite() const {
  if (tensors.empty()) return empty({1, 0});
  const Tensors blocks = each(tensors, atleast_2d);
  SymInt width = 0;
  for (const Tensor& block : blocks) {
    SAMPAN_CHECK(block.dim() == 2, RuntimeError, "expected matrices, but one has shape {}",
                 block.shape());
    width += block.size(1);
  }
  Tensors bands;
  SymInt start = 0;
  for (const Tensor& block : blocks) {
    const Tensor before = new_zeros(block, {block.size(0), start});
    start += block.size(1);
    bands.push_back(cat({before, block, new_zeros(block, {block.size(0), width - start})}, 1));
  }
  return cat(bands);
}

Tensor Diag::composite() const {
  SAMPAN_CHECK(input.dim() == 1 || input.dim() == 2, RuntimeError,
               "expected a vector or a matrix, but the shape is {}", input.shape());
  return input.dim() == 1 ? diag_embed(input, diagonal) : clone(sampan::diagonal(input, diagonal));
}

Tensor DiagEmbed::composite() const {
  require_rank(input, 1);
  const DimSet plane({dim1, dim2}, input.dim() + 1);
  const SymInt side = input.size(-1) + (offset < 0 ? -SymInt(offset) : SymInt(offset));
  Shape shape;
  for (int64_t d = 0, next = 0; d <= input.dim(); ++d) {
    shape.push_back(plane.contains(d) ? side : input.size(next++));
  }
  const Tensor result = new_zeros(input, shape);
  copy_(diagonal(result, offset, dim1, dim2), input);
  return result;
}

Tensor Diagflat::composite() const { return diag_embed(flatten(input), offset); }

Tensor Trace::composite() const {
  SAMPAN_CHECK(input.dim() == 2, RuntimeError, "expected a matrix, but the shape is {}",
               input.shape());
  return sum(diagonal(input));
}

Tensor FillDiagonalInPlace::composite() const {
  require_rank(input, 2);
  Tensor line = input;
  while (line.dim() > 1) {
    SAMPAN_CHECK(input.dim() == 2 || line.size(0) == line.size(1), RuntimeError,
                 "beyond two dimensions all must have one size, but the shape is {}",
                 input.shape());
    line = diagonal(line);
  }
  fill_(line, fill_value);
  if (wrap && input.dim() == 2) {
    const SymInt period = input.size(1) + 1;
    for (SymInt row = period; row < input.size(0); row += period) {
      fill_(diagonal(slice(input, 0, row)), fill_value);
    }
  }
  return input;
}

Tensor DiagonalScatter::composite() const {
  return replace_part(input, src, [&](const Tensor& x) { return diagonal(x, offset, dim1, dim2); });
}

Tensor SelectScatter::composite() const {
  return replace_part(input, src, [&](const Tensor& x) { return select(x, dim, index); });
}

Tensor SliceScatter::composite() const {
  return replace_part(input, src, [&](const Tensor& x) { return slice(x, dim, start, end, step); });
}

Tensor AsStridedScatter::composite() const {
  return replace_part(input, src, [&](const Tensor& x) {
    return _window(flatten(x), size, stride, storage_offset.value_or(0));
  });
}

Tensor TrilIndices::composite() const { return triangle_indices(*this, tril); }
Tensor TriuIndices::composite() const { return triangle_indices(*this, triu); }

Tensor EmptyStrided::composite() const {
  return _empty(size, stride, dtype.value_or(get_default_dtype()), device.value_or(kCpu));
}

Tensor NewEmptyStrided::composite() const {
  return empty_strided(size, stride, dtype.value_or(input.dtype()),
                       device.value_or(input.device()));
}

Tensor Logspace::composite() const {
  const bool real = !start.is_complex() && !end.is_complex();
  const DType wanted =
      dtype.value_or(real ? get_default_dtype() : complex_dtype(get_default_dtype()));
  SAMPAN_CHECK(real || is_complex(wanted), RuntimeError, "complex ends do not fit {}", wanted);
  const DType wide = real ? DType::Float64 : DType::Complex128;
  return to(pow(base, linspace(start, end, steps, wide, device)), wanted);
}

Tensor KaiserWindow::composite() const {
  const DType wanted = dtype.value_or(get_default_dtype());
  SAMPAN_CHECK(window_length >= 0 && is_floating(wanted), RuntimeError,
               "expected a length of at least 0 and a floating-point dtype, but got {} and {}",
               window_length, wanted);
  if (window_length <= 1) return ones(window_length, wanted, device);
  const Tensor x = linspace(-1, 1, window_length + (periodic ? 1 : 0), DType::Float64, device);
  const Tensor peak = new_full(x, {}, std::abs(beta));
  const Tensor height = sqrt(1 - square(narrow(x, 0, 0, window_length))) * peak;
  return to(special_i0e(height) / special_i0e(peak) * exp(height - peak), wanted);
}

}  // namespace sampan::op
