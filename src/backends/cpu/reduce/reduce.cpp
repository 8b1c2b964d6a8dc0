// A reduction is a series of passes. Each folds blocks of a fixed length along one dimension into
// a much smaller array, so the whole is a tree whose shape depends on the sizes and strides alone:
// accurate for any length, and the same on any number of threads.
#include <algorithm>
#include <limits>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/reduce/fold.h"
#include "core/geometry.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"
#include "schema/reduction.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kRowBlock = 4096;
constexpr int64_t kColumnBlock = 128;
constexpr int64_t kNarrowRow = 8;
/// The most lines in a tile, and the most elements in one that has to be converted first.
constexpr int64_t kTileLines = 1024;
constexpr int64_t kPackedElements = kRowBlock;
constexpr int64_t kGrain = 32768;

struct Dim {
  int64_t extent;
  int64_t step;
  /// The step of the results and the centers; 0 for a dimension that is being reduced.
  int64_t result_step;

  bool is_reduced() const { return result_step == 0; }
};
using Dims = SmallVector<Dim, 6>;

/// Memory that Dims describe.
struct Buffer {
  Buffer(const void* data, DType dtype)
      : data(static_cast<std::byte*>(const_cast<void*>(data))), dtype(dtype) {}
  Buffer advanced(int64_t elements) const { return {data + elements * itemsize(dtype), dtype}; }

  std::byte* data;
  DType dtype;
};

struct Reduction {
  Fold fold;
  DType compute;
  double divisor = 1;
  /// Of the compute dtype, and laid out as the results are.
  const void* centers = nullptr;
};

/// Innermost first, without sizes of 1, and merged where two walk as one.
Dims simplified(Dims dims) {
  std::sort(dims.begin(), dims.end(), [](const Dim& a, const Dim& b) { return a.step < b.step; });
  Dims merged;
  for (const Dim& dim : dims) {
    if (dim.extent == 1) continue;
    if (!merged.empty() && dim.step == merged.back().step * merged.back().extent &&
        dim.result_step == merged.back().result_step * merged.back().extent) {
      merged.back().extent *= dim.extent;
    } else {
      merged.push_back(dim);
    }
  }
  return merged;
}

/// Removes the reduced dimension to fold next: the innermost that is long, or else the longest.
Dim take_reduced(Dims& dims) {
  const auto worth = [](const Dim& d) {
    return d.is_reduced() ? std::min<int64_t>(d.extent, 32) : 0;
  };
  const Dim* best = std::ranges::max_element(dims, {}, worth);
  if (best == dims.end() || !best->is_reduced()) return {1, 1, 0};
  const Dim taken = *best;
  dims.erase(best - dims.begin());
  return taken;
}

/// Folds lines of `length` elements, `step` apart.
class LineFolder {
 public:
  LineFolder(const Reduction& reduction, int64_t length, int64_t step, bool by_columns)
      : reduction_(reduction),
        loop_(find_fold(reduction.fold, reduction.compute, by_columns)),
        length_(length),
        step_(step),
        by_columns_(by_columns) {}

  /// `arrays` are the lines' first elements, their results and perhaps their centers.
  void fold_all(Span<Array> arrays) const {
    Iterator(arrays).for_each(ceil_div(kGrain, length_ + 4), [&](const Block& block) {
      const Plane& input = block.planes[0];
      const bool direct =
          input.dtype == reduction_.compute && (by_columns_ ? input.step : step_) == 1;
      const int64_t most = direct ? kTileLines : std::min(kTileLines, kPackedElements / length_);
      for (int64_t row = 0; row < block.rows; ++row) {
        for (int64_t first = 0; first < block.length; first += most) {
          fold_tile(block, row, first, std::min(most, block.length - first), direct);
        }
      }
    });
  }

 private:
  void fold_tile(const Block& block, int64_t row, int64_t first, int64_t lines, bool direct) const {
    alignas(64) std::byte results[kTileLines * sizeof(double)];
    alignas(64) std::byte centers[kTileLines * sizeof(double)];
    alignas(64) std::byte packed[kPackedElements * sizeof(double)];
    const DType compute = reduction_.compute;
    const Plane input = block.planes[0].at(row, first);
    FoldTile tile{input.data, lines,   length_,           by_columns_ ? step_ : input.step,
                  centers,    results, reduction_.divisor};
    if (!direct) {
      tile.input = packed;
      tile.stride = by_columns_ ? lines : length_;
      const Plane from = by_columns_ ? Plane{input.data, input.dtype, input.step, step_}
                                     : Plane{input.data, input.dtype, step_, input.step};
      convert({packed, compute, 1, tile.stride}, from, by_columns_ ? length_ : lines, tile.stride);
    }
    if (reduction_.fold == Fold::kSquares) {
      std::fill_n(centers, round_up(lines * itemsize(compute), int64_t{64}), std::byte{});
      if (reduction_.centers != nullptr) {
        convert({centers, compute, 1, 0}, block.planes[2].at(row, first), 1, lines);
      }
    }
    loop_(tile);
    convert(block.planes[1].at(row, first), {results, compute, 1, 0}, 1, lines);
  }

  const Reduction& reduction_;
  FoldLoop loop_;
  int64_t length_;
  int64_t step_;
  bool by_columns_;
};

/// Folds one line along `line` for each position of `dims`, into `to` at the steps `to_steps`.
void fold_lines(const Reduction& reduction, const Dims& dims, const Dim& line, bool by_columns,
                Buffer from, Buffer to, IntRef to_steps) {
  Ints extents;
  Ints from_steps;
  Ints center_steps;
  for (const Dim& dim : dims) {
    extents.push_back(dim.extent);
    from_steps.push_back(dim.step);
    center_steps.push_back(dim.result_step);
  }
  const Array arrays[] = {
      {from.data, from.dtype, extents, from_steps},
      {to.data, to.dtype, extents, to_steps},
      {const_cast<void*>(reduction.centers), reduction.compute, extents, center_steps}};
  LineFolder(reduction, line.extent, line.step, by_columns)
      .fold_all({arrays, reduction.centers == nullptr ? 2U : 3U});
}

void reduce_dims(const Reduction& reduction, const Dims& all, Buffer from, Buffer to) {
  Dims dims = simplified(all);
  const Dim line = take_reduced(dims);
  const bool by_columns =
      !dims.empty() && dims[0].step > 0 && (dims[0].step < line.step || line.extent == 1);
  // Columns that must be converted first go in shorter blocks, so that a tile's rows are long.
  const bool converted = from.dtype != reduction.compute;
  const int64_t block = by_columns ? (converted ? kColumnBlock / 8 : kColumnBlock) : kRowBlock;
  Ints steps;
  if (line.extent <= block && std::ranges::none_of(dims, &Dim::is_reduced)) {
    for (const Dim& dim : dims) steps.push_back(dim.result_step);
    return fold_lines(reduction, dims, line, by_columns, from, to, steps);
  }

  // The partial results are dense, with the blocks where the line was among the dimensions.
  const size_t place =
      std::ranges::count_if(dims, [&](const Dim& dim) { return dim.step < line.step; });
  dims.insert(place, {ceil_div(line.extent, block), line.step * block, 0});
  Dims rest = dims;
  int64_t count = 1;
  for (Dim& dim : rest) {
    steps.push_back(dim.step = count);
    count *= dim.extent;
  }
  const Scratch<std::byte> memory(count * itemsize(reduction.compute));
  const Buffer partial(memory.data(), reduction.compute);

  const Reduction first{reduction.fold, reduction.compute, 1, reduction.centers};
  const int64_t whole = line.extent / block;
  const int64_t left = line.extent % block;
  if (whole > 0) {
    // Rows too short to fill vectors are dealt to the blocks in turn, which lays them side by side.
    const bool dealt = by_columns && line.step < kNarrowRow;
    dims[place] = {whole, line.step * (dealt ? 1 : block), 0};
    fold_lines(first, dims, {block, line.step * (dealt ? whole : 1), 0}, by_columns, from, partial,
               steps);
  }
  if (left > 0) {
    dims[place].extent = 1;
    fold_lines(first, dims, {left, line.step, 0}, by_columns,
               from.advanced(whole * block * line.step), partial.advanced(whole * steps[place]),
               steps);
  }
  const bool adds_terms = reduction.fold == Fold::kSquares || reduction.fold == Fold::kNanSum;
  const Fold next = adds_terms ? Fold::kSum : reduction.fold;
  reduce_dims({next, reduction.compute, reduction.divisor}, rest, partial, to);
}

/// `empty` is the result over no elements.
void reduce(const Reduction& reduction, const Tensor& input, IntRef along, const Tensor& output,
            Scalar empty = 0) {
  if (input.count() == 0) return fill(output, empty);
  const DimSet reduced(along, input.dim());
  Dims dims;
  int64_t result_step = 1;
  for (int64_t d = input.dim() - 1; d >= 0; --d) {
    dims.push_back({input.extent(d), input.step(d), reduced.contains(d) ? 0 : result_step});
    if (!reduced.contains(d)) result_step *= input.extent(d);
  }
  reduce_dims(reduction, dims, {input.data(), input.dtype()},
              {output.mutable_data(), output.dtype()});
}

/// The elements are cast to the output's dtype before they are added. Loading them as the compute
/// dtype does that, unless the output's is narrower.
void add_up(const Tensor& input, IntRef along, const Tensor& output, double divisor, Scalar empty) {
  const DType compute = wide_dtype(output.dtype());
  const bool loads_as_cast = output.dtype() == compute || output.dtype() == input.dtype();
  reduce({Fold::kSum, compute, divisor},
         loads_as_cast ? input : contiguous_as(input, output.dtype()), along, output, empty);
}

void run_sum(const op::Sum& a, Outputs out) { add_up(a.input, a.dim, out[0], 1, 0); }

bool accepts_nansum(const op::Nansum& a) { return is_floating(a.input.dtype()) && !a.dtype; }

void run_nansum(const op::Nansum& a, Outputs out) {
  reduce({Fold::kNanSum, wide_dtype(a.input.dtype())}, a.input, a.dim, out[0]);
}

bool accepts_mean(const op::Mean& a) { return !a.dtype || !is_complex(*a.dtype); }

void run_mean(const op::Mean& a, Outputs out) {
  const int64_t count = a.input.count() / out[0].count();
  add_up(a.input, a.dim, out[0], static_cast<double>(count),
         std::numeric_limits<double>::quiet_NaN());
}

void run_sum_squares(const op::RawSumSquares& a, Outputs out) {
  const Tensor center = contiguous_as(a.center, out[0].dtype());
  reduce({Fold::kSquares, out[0].dtype(), 1, center.defined() ? center.data() : nullptr}, a.input,
         a.dim, out[0]);
}

void run_prod(const op::RawProd& a, Outputs out) {
  reduce({Fold::kProduct, wide_dtype(a.input.dtype())}, a.input, a.dim, out[0], 1);
}

template <class Args, Fold kFold>
void run_extreme(const Args& a, Outputs out) {
  const DType dtype = a.input.dtype();
  if (dtype != DType::Bool && dtype != DType::UInt8) {
    const bool fits_int32 = is_integer(dtype) && dtype != DType::Int64;
    return reduce({kFold, fits_int32 ? DType::Int32 : wide_dtype(dtype)}, a.input, a.dim, out[0]);
  }
  Layout bytes = a.input.layout();
  bytes.dtype = DType::UInt8;
  reduce({kFold, DType::UInt8}, a.input.alias(std::move(bytes)), a.dim, out[0]);
}

}  // namespace

SAMPAN_CPU_KERNEL(Sum, run_sum);
SAMPAN_CPU_KERNEL(Nansum, run_nansum, accepts_nansum);
SAMPAN_CPU_KERNEL(Mean, run_mean, accepts_mean);
SAMPAN_CPU_KERNEL(RawSumSquares, run_sum_squares);
SAMPAN_CPU_KERNEL(RawProd, run_prod);
SAMPAN_CPU_KERNEL(Amax, run_extreme<op::Amax, Fold::kMax>);
SAMPAN_CPU_KERNEL(Amin, run_extreme<op::Amin, Fold::kMin>);

}  // namespace sampan::cpu
