// Reading and writing at indices, and sorting. Writes are sorted by their target instead of using
// atomics, so they work in every dtype and give the same result every time.
#include "schema/index.h"

#include "backends/gpu/kernel.h"
#include "core/geometry.h"
#include "schema/selection.h"
#include "schema/sorting.h"
#include "schema/statistics.h"

namespace sampan::gpu {
namespace {

/// The length of the runs that a sort starts from.
constexpr int64_t kFirstRun = 64;

void look_up(const Array& out, const Array& source, const Lookup& lookup, int64_t missing) {
  Launch launch(
      "index", "take", DType::Int64, out.sizes,
      {{"out", out}, {"source", source}, {"index", lookup.index}, {"earlier", lookup.earlier}});
  launch.option("wraps", lookup.wraps).option("missing", missing).integer("dim", lookup.dim);
  launch.integer("size", lookup.size).integer("stride", lookup.step);
  launch.may_report(lookup.kind, "index {0} is out of bounds for dimension {1} with size {2}");
  launch.run_elementwise(false);
}

/// The lookup of the last of `indices`, which pick from the dimensions of `array` from `dim` on.
Lookup look_up_all(const Array& array, int64_t dim, Span<Tensor> indices, bool wraps) {
  Lookup lookup{};
  for (const Tensor& index : indices) {
    const Array earlier = lookup.index.present() ? offsets_of(lookup) : Array();
    lookup = {resident(index),       array.size(dim), array.step(dim), dim,
              ErrorKind::IndexError, wraps,           earlier};
    ++dim;
  }
  return lookup;
}

void pick(const Array& out, const Array& input, int64_t dim, Span<Tensor> indices, bool wraps) {
  Lookup lookup = look_up_all(input, dim, indices, wraps);
  Array source = input.without_dims(dim, std::ssize(indices));
  const int64_t inner = source.rank() - dim;
  for (int64_t d = 0; d < indices[0].dim(); ++d) source = source.with_dim(dim);
  lookup.index = lookup.index.padded(inner);
  lookup.earlier = lookup.earlier.padded(inner);
  take(out, source, lookup);
}

void run_index(const op::RawIndex& a, Outputs out) {
  pick(out[0], a.input, a.dim, a.indices, a.wrap);
}

void run_embedding(const op::RawEmbedding& a, Outputs out) {
  pick(out[0], a.weight, 0, a.input, false);
}

/// The output as a copy of the input, unless it is the input.
Array updated(const Tensor& out, const Tensor& input) {
  if (out.data() != input.data()) copy(out, input);
  return as_lines(out);
}

void run_index_put(const op::RawIndexPut& a, Outputs out) {
  const Array result = updated(out[0], a.input);
  const Array keys = offsets_of(look_up_all(result, a.dim, a.indices, a.wrap));
  const Array target = result.without_dims(a.dim, std::ssize(a.indices));
  Ints picked = target.sizes;
  for (int64_t d = 0; d < keys.rank(); ++d) picked.insert(a.dim + d, keys.size(d));
  const Array values = resident(a.values).broadcast(picked).merged(a.dim, keys.rank());
  put(target.with_dim(a.dim), flat(keys).padded(target.rank() - a.dim), values,
      a.dim - values.rank(), a.accumulate);
}

Lookup look_up_along(const Array& array, int64_t dim, const Tensor& index) {
  return {as_lines(index), array.size(dim), array.step(dim), dim, ErrorKind::RuntimeError};
}

void run_gather(const op::Gather& a, Outputs out) {
  const Array input = as_lines(a.input);
  const int64_t dim = wrap_dim(a.dim, input.rank());
  take(as_lines(out[0]), input.narrowed(dim, 0, 1), look_up_along(input, dim, a.index));
}

template <class Args, bool kAccumulate>
void run_scatter(const Args& a, Outputs out) {
  const Array result = updated(out[0], a.input);
  if (a.index.count() == 0) return;
  const int64_t dim = wrap_dim(a.dim, result.rank());
  const Array keys = offsets_of(look_up_along(result, dim, a.index));
  Array values = as_lines(a.src);
  values.sizes = keys.sizes;
  put(result, keys, values, dim - result.rank(), kAccumulate);
}

void run_combine(const op::RawCombine& a, Outputs out) {
  const Array result = updated(out[0], a.input);
  const Fold extreme = a.reduce == "amax" ? Fold::Largest : Fold::Smallest;
  put(result, offsets_of(look_up_along(result, result.rank() - 1, a.index)), a.src, -1, true,
      a.reduce == "prod" ? Fold::Product : extreme);
}

void run_search(const op::RawSearch& a, Outputs out) {
  search(out[0], a.sorted, a.values, a.right);
}

void run_running_extreme(const op::RawRunningExtreme& a, Outputs out) {
  const Array x = as_lines(a.input);
  Launch launch("index", "running_extreme", kernel_dtype(x.dtype()), x.sizes,
                {{"x", x}, {"out", as_lines(out[0])}});
  launch.option("largest", a.largest).run_along(a.dim, 1);
}

void run_nonzero(const op::RawNonzero& a, Outputs out) {
  const Array mask = a.input;
  const Array result = out[0];
  const Array counts = Array::temporary(mask.count(), DType::Int64);
  const Array places = Array::temporary(result.size(0), DType::Int64);
  scan(counts, {}, flat(mask), 0, 0);
  search(places, counts, Array::positions(places.sizes, {1}, 1));
  for (int64_t d = mask.rank(); d-- > 0;) {
    const Array size = Array::number(mask.size(d));
    apply(Function::Fmod, DType::Int64, result.narrowed(1, d, 1).without_dims(1), {places, size});
    if (d > 0) apply(Function::TruncDivide, DType::Int64, places, {places, size});
  }
}

void run_rank(const op::RawRank& a, Outputs out) {
  rank(as_lines(out[0]), as_lines(a.input), a.dim, a.descending);
}

}  // namespace

void take(const Array& out, const Array& source, const Lookup& lookup) {
  look_up(out.as_integers(), source.as_integers(), lookup, 0);
}

Array offsets_of(const Lookup& lookup) {
  Array offsets = Array::temporary(lookup.index.sizes, DType::Int64);
  look_up(offsets, Array::positions({}, {}), lookup, -1);
  return offsets;
}

void put(const Array& out, const Array& keys, const Array& values, int64_t dim, bool accumulate,
         Fold fold) {
  const Array order = Array::temporary(keys.sizes, DType::Int64);
  rank(order, keys, dim, false);
  const auto typed = [&](const Array& array) { return accumulate ? array : array.as_integers(); };
  Launch launch("index", "put", kernel_dtype(typed(out).dtype()), values.sizes,
                {{"values", typed(values)}, {"out", typed(out)}, {"keys", keys}, {"order", order}});
  launch.option("accumulate", accumulate).option("fold", fold).run_along(dim, values.size(dim));
}

void rank(const Array& out, const Array& keys, int64_t dim, bool descending) {
  const int64_t length = keys.size(dim);
  const auto pass = [&](const Array& to, const Array& order, int64_t span) {
    Launch launch("index", "rank", kernel_dtype(keys.dtype()), keys.sizes,
                  {{"keys", keys}, {"order", order}, {"out", to}});
    launch.option("descending", descending).integer("span", span).integer("wanted", to.size(dim));
    launch.run_along(dim, length);
  };
  if (length <= kFirstRun) return pass(out, {}, kFirstRun);
  Array order = Array::temporary(keys.sizes, DType::Int64);
  Array spare = Array::temporary(keys.sizes, DType::Int64);
  pass(order, {}, kFirstRun);
  for (int64_t span = kFirstRun; span < length; span *= 2) {
    pass(2 * span < length ? spare : out, order, span);
    std::swap(order, spare);
  }
}

void search(const Array& out, const Array& sorted, const Array& targets, bool right) {
  Launch launch("index", "search", kernel_dtype(promote_types(sorted.dtype(), targets.dtype())),
                out.sizes,
                {{"out", out}, {"sorted", sorted.narrowed(-1, 0, 1)}, {"targets", targets}});
  launch.option("right", right)
      .integer("size", sorted.size(-1))
      .integer("stride", sorted.step(-1))
      .run_elementwise(false);
}

SAMPAN_GPU_KERNEL(RawIndex, run_index);
SAMPAN_GPU_KERNEL(RawEmbedding, run_embedding);
SAMPAN_GPU_KERNEL(RawIndexPut, run_index_put);
SAMPAN_GPU_KERNEL(Gather, run_gather);
SAMPAN_GPU_KERNEL(Scatter, run_scatter<op::Scatter, false>);
SAMPAN_GPU_KERNEL(ScatterAdd, run_scatter<op::ScatterAdd, true>);
SAMPAN_GPU_KERNEL(RawCombine, run_combine);
SAMPAN_GPU_KERNEL(RawSearch, run_search);
SAMPAN_GPU_KERNEL(RawRunningExtreme, run_running_extreme);
SAMPAN_GPU_KERNEL(RawNonzero, run_nonzero);
SAMPAN_GPU_KERNEL(RawRank, run_rank);

}  // namespace sampan::gpu
