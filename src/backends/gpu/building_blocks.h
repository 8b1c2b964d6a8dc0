// What the kernels of several families are put together from. Each queues work on the stream of
// the current workspace, and inputs broadcast to the output.
#pragma once

#include <string>

#include "backends/gpu/array.h"
#include "sampan/error.h"

namespace sampan::gpu {

/// A function of up to four inputs, computed in float32, float64 or int64.
void apply(Function function, DType compute, const Array& out, Span<Array> inputs);
/// Converts. The two are the same elements, or do not overlap.
void copy(const Array& to, const Array& from);

/// The terms are factor * (x - center) * scale, without whichever is absent.
struct Reduction {
  Fold fold;
  DType compute;
  Array x;
  Array center = {};
  Array factor = {};
  Array scale = {};
  double divisor = 1;
};
/// Over the dimensions of x in which `out`, of the same rank, has size 1. The order of the terms
/// depends on their layout alone.
void reduce(const Array& out, const Reduction& reduction);

/// out[i] = factors[i] * out[i - 1] + terms[i] along `dim`, from `start`. Either may be absent.
void scan(const Array& out, const Array& factors, const Array& terms, int64_t dim, int64_t start);

/// The positions along `dim` of the first elements in a stable order, in which NaN is largest.
void rank(const Array& out, const Array& keys, int64_t dim, bool descending);
/// For each target, how many elements of its row of `sorted` are less, or with `right` not greater.
void search(const Array& out, const Array& sorted, const Array& targets, bool right = false);

/// Reports any element outside the bounds, or NaN, at the next synchronisation. In `message`, {0}
/// is the element.
void check_range(const Array& x, Scalar low, Scalar high, ErrorKind kind,
                 const std::string& message);

/// Where indices point along one dimension of an array.
struct Lookup {
  Array index;
  int64_t size;
  int64_t step;
  /// Which dimension it is, for the report of an index out of range; negative for no report.
  int64_t dim = -1;
  ErrorKind kind = ErrorKind::IndexError;
  bool wraps = false;
  /// Offsets to add, or -1 where an earlier index was out of range.
  Array earlier = {};
};
/// The elements of `source` that the lookup reaches from each position; 0 where it is out of range.
void take(const Array& out, const Array& source, const Lookup& lookup);
/// The offsets that it reaches, or -1, as a temporary in the index's shape.
Array offsets_of(const Lookup& lookup);
/// Writes or folds in each line of `values` along `dim` at the offsets in its line of `keys`,
/// counted from its position in `out`. Equal keys go in order, and negative ones nowhere. `dim`
/// counts from the end.
void put(const Array& out, const Array& keys, const Array& values, int64_t dim, bool accumulate,
         Fold fold = Fold::Sum);

/// Which elements dropout keeps. `kept` is contiguous.
void draw_mask(const Array& kept, const Array& key, double p);

/// Batches of matrices. `out` may be float32 for operands of a half type. `addend` may be absent,
/// or `out` itself.
void multiply(const Array& out, const Array& left, const Array& right, const Array& addend = {});

struct Softmax {
  bool logarithm = false;
  double scale = 1;
  /// Added to the scaled scores.
  Array mask = {};
  /// How many of each line's first elements count; all if absent.
  Array visible = {};
  /// A line that is minus infinity throughout gives zeros, and not NaN.
  bool may_be_blind = false;
};
void softmax(const Array& out, const Array& x, int64_t dim, const Softmax& options);
void softmax_backward(const Array& out, const Array& grad, const Array& result, int64_t dim,
                      const Softmax& options);

}  // namespace sampan::gpu
