// Scores are held transposed, a row for each key and a lane for each query. So the softmax needs no
// sums across lanes, and keys and values are the broadcast side of each product: never packed.

#include "backends/cpu/attention/tiles.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "backends/cpu/gemm/serial.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/attention/tiles.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/gemm/kernel-inl.h"
#include "backends/cpu/math-inl.h"
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kQueryBlock = 64;
constexpr int64_t kKeyBlock = int64_t{22} * kTileRows;
// Not a power of two, so that walking down a column uses every cache set.
constexpr int64_t kStride = kQueryBlock + 16;
// Multiply-adds below which handing work to another thread does not pay.
constexpr int64_t kMinTaskWork = 1 << 16;

template <class T>
constexpr T kMinusInfinity = -std::numeric_limits<T>::infinity();

// Keys [key, key + keys) against the block's queries [column, columns).
struct Tile {
  int64_t first_query;
  int64_t key;
  int64_t keys;
  int64_t column;
  int64_t columns;

  template <class T>
  int64_t lanes() const {
    return round_up(columns, kLanes<T>) - column;
  }
};

void for_each_tile(const AttentionSizes& sizes, int64_t first_query, int64_t queries,
                   FunctionRef<void(const Tile&)> visit) {
  // Under a causal mask, the last keys that a block sees matter only to its second half.
  constexpr int64_t kHalf = kQueryBlock / 2;
  const int64_t seen = sizes.causal ? std::min(sizes.keys, first_query + queries) : sizes.keys;
  const int64_t shared = sizes.causal ? std::min(seen, first_query + kHalf) : seen;
  const int64_t step = round_up(ceil_div(shared, ceil_div(shared, kKeyBlock)), kTileRows);
  for (int64_t key = 0; key < shared; key += step) {
    visit({first_query, key, std::min(step, shared - key), 0, queries});
  }
  if (shared < seen) visit({first_query, shared, seen - shared, kHalf, queries});
}

template <class T>
Panels<T> columns_from(const T* transposed, const Tile& tile) {
  return Panels<T>::in_place(transposed + tile.column, kStride);
}

template <class T>
void compute_scores(const AttentionSizes& sizes, const AttentionInputs<T>& in, const Tile& tile,
                    const T* queries_transposed, T* scores) {
  const Tag<T> d;
  T* c = scores + tile.column;
  MatrixView<T> mask = in.mask.from(tile.first_query + tile.column, tile.key).transposed();
  if (mask.data != nullptr && mask.column_stride != 0) {
    copy_padded(mask, tile.keys, tile.columns - tile.column, c, kStride);
    mask = {c, kStride, 1};
  }
  multiply_block<T>({tile.keys, tile.lanes<T>(), sizes.key_width, in.key.from(tile.key, 0),
                     columns_from(queries_transposed, tile), c, kStride, mask,
                     static_cast<T>(sizes.scale)});
  if (!sizes.causal) return;
  const int64_t diagonal = tile.first_query + tile.column - tile.key;
  for (int64_t row = std::max<int64_t>(0, diagonal + 1); row < tile.keys; ++row) {
    for (int64_t j = 0; j < row - diagonal; j += kLanes<T>) {
      T* at = c + row * kStride + j;
      const auto hidden = hn::FirstN(d, row - diagonal - j);
      hn::Store(hn::IfThenElse(hidden, hn::Set(d, kMinusInfinity<T>), hn::Load(d, at)), d, at);
    }
  }
}

// Zero for a query that has seen only masked keys, since -inf minus -inf would be NaN.
template <class T>
HWY_INLINE Vec<T> shift_for(Vec<T> largest) {
  return hn::IfThenZeroElse(hn::Eq(largest, hn::Set(Tag<T>(), kMinusInfinity<T>)), largest);
}

// Weights far below the rounding error of their sum become zero. They would be subnormal, or make
// subnormal products, and many processors take a hundred times longer over those.
template <class T>
HWY_INLINE Vec<T> weight_of(Vec<T> shifted_score) {
  const auto negligible = hn::Lt(shifted_score, hn::Set(Tag<T>(), sizeof(T) == 4 ? -64 : -600));
  return hn::IfThenZeroElse(negligible,
                            vmath::exp_nonpositive(hn::IfThenZeroElse(negligible, shifted_score)));
}

template <class T>
HWY_INLINE void scale_column(T* column, int64_t rows, Vec<T> factor) {
  const Tag<T> d;
  for (int64_t row = 0; row < rows; ++row, column += kStride) {
    hn::Store(hn::Mul(hn::Load(d, column), factor), d, column);
  }
}

template <class T>
HWY_INLINE Vec<T> column_max(const T* column, int64_t rows, Vec<T> start) {
  const Tag<T> d;
  Vec<T> even = start;
  Vec<T> odd = hn::Load(d, column + (rows - 1) * kStride);
  for (int64_t row = 0; row + 1 < rows; row += 2) {
    even = hn::Max(even, hn::Load(d, column + row * kStride));
    odd = hn::Max(odd, hn::Load(d, column + (row + 1) * kStride));
  }
  return hn::Max(even, odd);
}

template <class T>
void write_transposed(const T* transposed, int64_t queries, int64_t width, Rows<T> to) {
  copy_exactly<T>({transposed, 1, kStride}, queries, width, to.data, to.stride);
}

// total (width by queries) += rows (keys by width) transposed, times weights (keys by queries).
template <class T>
void add_weighted_rows(MatrixView<T> rows, int64_t width, const T* weights, const Tile& tile,
                       T* total) {
  T* c = total + tile.column;
  multiply_block<T>({width,
                     tile.lanes<T>(),
                     tile.keys,
                     rows.from(tile.key, 0).transposed(),
                     columns_from(weights, tile),
                     c,
                     kStride,
                     {tile.key == 0 ? nullptr : c, kStride, 1}});
}

template <class T>
void forward_block(const AttentionSizes& sizes, const AttentionForward<T>& head, int64_t first) {
  const Tag<T> d;
  const int64_t queries = std::min(kQueryBlock, sizes.queries - first);
  const Scratch<T> query(sizes.key_width * kStride);
  const Scratch<T> output(sizes.value_width * kStride);
  const Scratch<T> scores(kKeyBlock * kStride);
  HWY_ALIGN T largest[kQueryBlock];
  HWY_ALIGN T total[kQueryBlock] = {};
  std::fill_n(largest, kQueryBlock, kMinusInfinity<T>);
  copy_padded(head.query.from(first, 0).transposed(), sizes.key_width, queries, query.data(),
              kStride);

  for_each_tile(sizes, first, queries, [&](const Tile& tile) HWY_ATTR {
    compute_scores<T>(sizes, head, tile, query.data(), scores.data());
    const int64_t keys = tile.keys;
    for (int64_t j = tile.column; j < queries; j += kLanes<T>) {
      T* column = scores.data() + j;
      const Vec<T> before = hn::Load(d, largest + j);
      const Vec<T> after = column_max(column, keys, before);
      const Vec<T> shift = shift_for<T>(after);
      Vec<T> sum = hn::Zero(d);
      for (int64_t row = 0; row < keys; ++row, column += kStride) {
        const Vec<T> weight = weight_of<T>(hn::Sub(hn::Load(d, column), shift));
        hn::Store(weight, d, column);
        sum = hn::Add(sum, weight);
      }
      if (tile.key > 0) {
        const Vec<T> decay = weight_of<T>(hn::Sub(before, shift));
        sum = hn::MulAdd(hn::Load(d, total + j), decay, sum);
        scale_column(output.data() + j, sizes.value_width, decay);
      }
      hn::Store(after, d, largest + j);
      hn::Store(sum, d, total + j);
    }
    add_weighted_rows(head.value, sizes.value_width, scores.data(), tile, output.data());
  });

  for (int64_t j = 0; j < queries; j += kLanes<T>) {
    const Vec<T> sum = hn::Load(d, total + j);
    const Vec<T> inverse =
        hn::IfThenZeroElse(hn::Eq(sum, hn::Zero(d)), hn::Div(hn::Set(d, 1), sum));
    scale_column(output.data() + j, sizes.value_width, inverse);
    const int64_t count = std::min(kLanes<T>, queries - j);
    store_n(shift_for<T>(hn::Load(d, largest + j)), d, head.statistics[0] + first + j, count);
    store_n(inverse, d, head.statistics[1] + first + j, count);
  }
  write_transposed(output.data(), queries, sizes.value_width,
                   {head.output[first], head.output.stride});
}

// A decoding step has too few queries to fill the lanes, so there each key gets one. Backward must
// use these too: its weights sum to 1 only if its scores round as the forward's did.
template <class T>
struct FewScores {
  FewScores(const AttentionSizes& sizes, const AttentionInputs<T>& head)
      : keys(sizes.causal ? std::min(sizes.keys, sizes.queries) : sizes.keys),
        stride(round_up(keys, kLanes<T>)),
        scores(sizes.queries * stride) {
    gemm_serial<T>({sizes.queries, keys, sizes.key_width, head.query, head.key.transposed(),
                    scores.data(), stride, head.mask, static_cast<T>(sizes.scale)});
    for (int64_t i = 0; i < sizes.queries; ++i) {
      T* const row = &scores[i * stride];
      const int64_t seen = sizes.causal ? std::min(keys, i + 1) : keys;
      std::fill(row + seen, row + stride, kMinusInfinity<T>);
    }
  }

  int64_t keys;
  int64_t stride;
  Scratch<T> scores;
};

template <class T>
void forward_few(const AttentionSizes& sizes, const AttentionForward<T>& head) {
  const Tag<T> d;
  const auto [keys, stride, scores] = FewScores<T>(sizes, head);
  for (int64_t i = 0; i < sizes.queries; ++i) {
    T* const row = &scores[i * stride];
    Vec<T> largest = hn::Load(d, row);
    for (int64_t j = 0; j < stride; j += kLanes<T>)
      largest = hn::Max(largest, hn::Load(d, row + j));
    const Vec<T> shift = shift_for<T>(hn::Set(d, reduce_max(d, largest)));
    const auto [sum] = sweep_sums<T, 1>(stride, [&](auto at) SAMPAN_BODY {
      const Vec<T> weight = weight_of<T>(hn::Sub(at.load(row), shift));
      at.store(weight, row);
      return Terms<T, 1>{weight};
    });
    const auto inverse = static_cast<T>(sum == 0 ? 0 : 1 / sum);
    sweep<T>(stride, [&](auto at) SAMPAN_BODY {
      at.store(hn::Mul(at.load(row), hn::Set(d, inverse)), row);
    });
    head.statistics[0][i] = hn::GetLane(shift);
    head.statistics[1][i] = inverse;
  }
  gemm_serial<T>({sizes.queries,
                  sizes.value_width,
                  keys,
                  {scores.data(), stride, 1},
                  head.value,
                  head.output.data,
                  head.output.stride});
}

// A block of queries, or of their gradients, in both orientations.
template <class T>
struct QueryRows {
  QueryRows(MatrixView<T> from, int64_t queries, int64_t width)
      : queries(queries),
        width(width),
        plain(queries * round_up(width, kPanelWidth<T>)),
        transposed(width * kStride) {
    pack_panels(from, queries, width, plain.data());
    copy_padded(from.transposed(), width, queries, transposed.data(), kStride);
  }

  // The tile's rows of total += weights (keys by queries) times this block.
  void add_to(Rows<T> total, const T* weights, const Tile& tile) const {
    auto b = Panels<T>::packed(plain.data(), queries);
    b.data += tile.column * b.row_stride;
    T* c = total[tile.key];
    multiply_block<T>({tile.keys,
                       width,
                       queries - tile.column,
                       {weights + tile.column, kStride, 1},
                       b,
                       c,
                       total.stride,
                       {c, total.stride, 1}});
  }

  int64_t queries;
  int64_t width;
  Scratch<T> plain;
  Scratch<T> transposed;
};

// Writes the block's rows of grad_query, and adds its part to grad_key and grad_value.
template <class T>
void backward_block(const AttentionSizes& sizes, const AttentionBackward<T>& head, int64_t first) {
  const Tag<T> d;
  const int64_t queries = std::min(kQueryBlock, sizes.queries - first);
  const QueryRows<T> query(head.query.from(first, 0), queries, sizes.key_width);
  const QueryRows<T> grad(head.grad_output.from(first, 0), queries, sizes.value_width);
  const Scratch<T> grad_query(std::max(sizes.key_width, sizes.value_width) * kStride);
  const Scratch<T> weights(kKeyBlock * kStride);
  const Scratch<T> grad_scores(kKeyBlock * kStride);
  HWY_ALIGN T statistics[2][kQueryBlock];
  copy_padded(head.statistics.from(0, first), 2, queries, statistics[0], kQueryBlock);

  // The softmax's derivative subtracts each query's grad_output . output.
  HWY_ALIGN T means[kQueryBlock];
  T* output = grad_query.data();
  copy_padded(head.output.from(first, 0).transposed(), sizes.value_width, queries, output, kStride);
  for (int64_t j = 0; j < queries; j += kLanes<T>) {
    Vec<T> sum = hn::Zero(d);
    for (int64_t at = j; at < sizes.value_width * kStride; at += kStride) {
      sum = hn::MulAdd(hn::Load(d, output + at), hn::Load(d, &grad.transposed[at]), sum);
    }
    hn::Store(sum, d, means + j);
  }

  std::optional<FewScores<T>> few;
  if (sizes.queries <= kSkinny) few.emplace(sizes, head);
  for_each_tile(sizes, first, queries, [&](const Tile& tile) HWY_ATTR {
    if (few) {
      const MatrixView<T> scores{&few->scores[tile.key], 1, few->stride};
      copy_padded(scores, tile.keys, queries, weights.data(), kStride);
    } else {
      compute_scores<T>(sizes, head, tile, query.transposed.data(), weights.data());
    }
    multiply_block<T>({tile.keys, tile.lanes<T>(), sizes.value_width, head.value.from(tile.key, 0),
                       columns_from(grad.transposed.data(), tile), &grad_scores[tile.column],
                       kStride});
    const Vec<T> scale = hn::Set(d, static_cast<T>(sizes.scale));
    T* const p = weights.data();
    T* const g = grad_scores.data();
    const int64_t end = tile.keys * kStride;
    for (int64_t j = tile.column; j < queries; j += kLanes<T>) {
      const Vec<T> shift = hn::Load(d, statistics[0] + j);
      const Vec<T> inverse = hn::Load(d, statistics[1] + j);
      const Vec<T> mean = hn::Load(d, means + j);
      for (int64_t at = j; at < end; at += kStride) {
        const Vec<T> weight = hn::Mul(weight_of<T>(hn::Sub(hn::Load(d, p + at), shift)), inverse);
        hn::Store(weight, d, p + at);
        hn::Store(hn::Mul(weight, hn::Mul(hn::Sub(hn::Load(d, g + at), mean), scale)), d, g + at);
      }
    }
    grad.add_to(head.grad_value, p, tile);
    query.add_to(head.grad_key, g, tile);
    add_weighted_rows(head.key, sizes.key_width, g, tile, grad_query.data());
  });
  write_transposed(grad_query.data(), queries, sizes.key_width,
                   {head.grad_query[first], head.grad_query.stride});
}

// The rows of one head lie far apart in a projection's output, and crowd into a few cache sets.
// When several blocks of queries will read them, `matrix` is pointed at a dense copy.
template <class T>
class DenseCopy {
 public:
  DenseCopy(MatrixView<T>& matrix, int64_t rows, int64_t width, int64_t readers)
      : stride_(round_up(width, kLanes<T>)),
        copy_(readers >= kMinReaders && matrix.row_stride != width ? rows * stride_ : 0) {
    if (copy_.size() == 0) return;
    copy_padded(matrix, rows, width, copy_.data(), stride_);
    matrix = {copy_.data(), stride_, 1};
  }

 private:
  static constexpr int64_t kMinReaders = 4;

  int64_t stride_;
  Scratch<T> copy_;
};

// How many blocks of queries make a task worth handing over.
int64_t blocks_in_grain(const AttentionSizes& sizes) {
  const int64_t width = sizes.key_width + sizes.value_width;
  return 1 + kMinTaskWork / std::min(sizes.queries, kQueryBlock) / sizes.keys / width;
}

template <class T>
void attend(const AttentionSizes& sizes, FunctionRef<AttentionForward<T>(int64_t)> heads) {
  if (sizes.queries <= kSkinny) {
    // Reading a key takes far longer than multiplying by it.
    const int64_t grain = ceil_div(blocks_in_grain(sizes), 4);
    return parallel_for(sizes.heads, grain, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) forward_few(sizes, heads(index));
    });
  }
  const int64_t blocks = ceil_div(sizes.queries, kQueryBlock);
  parallel_for(sizes.heads * blocks, blocks_in_grain(sizes), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin / blocks; index * blocks < end; ++index) {
      const int64_t first = std::max<int64_t>(0, begin - index * blocks);
      const int64_t last = std::min(blocks, end - index * blocks);
      AttentionForward<T> head = heads(index);
      const DenseCopy<T> key(head.key, sizes.keys, sizes.key_width, last - first);
      const DenseCopy<T> value(head.value, sizes.keys, sizes.value_width, last - first);
      for (int64_t turn = first; turn < last; ++turn) {
        // Cheap and dear causal blocks alternate, so that ranges cost about the same.
        const int64_t block = turn % 2 == 0 ? blocks - 1 - turn / 2 : turn / 2;
        forward_block(sizes, head, block * kQueryBlock);
      }
    }
  });
}

template <class T>
void attend_backward(const AttentionSizes& sizes,
                     FunctionRef<AttentionBackward<T>(int64_t)> heads) {
  // Every block of queries adds to all of grad_key and grad_value. With few heads, blocks are dealt
  // to groups that keep sums of their own; how many depends on sizes alone.
  constexpr int64_t kWantedTasks = 64;
  constexpr int64_t kLeastTasks = 8;
  constexpr int64_t kMostSums = int64_t{8} << 20;
  const int64_t blocks = ceil_div(sizes.queries, kQueryBlock);
  const int64_t size = sizes.keys * (sizes.key_width + sizes.value_width);
  const int64_t tasks = std::clamp(sizes.heads + kMostSums / size, kLeastTasks, kWantedTasks);
  const int64_t groups = std::max<int64_t>(1, std::min(tasks / sizes.heads, blocks / 4));
  const Scratch<T> partial(sizes.heads * (groups - 1) * size);
  const auto with_sums_of = [&](int64_t index, int64_t group) {
    AttentionBackward<T> head = heads(index);
    if (group == 0) return head;
    T* sums = &partial[(index * (groups - 1) + group - 1) * size];
    head.grad_key = {sums, sizes.key_width};
    head.grad_value = {sums + sizes.keys * sizes.key_width, sizes.value_width};
    return head;
  };
  parallel_for(sizes.heads * groups, blocks_in_grain(sizes), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      AttentionBackward<T> head = with_sums_of(task / groups, task % groups);
      const DenseCopy<T> keys(head.key, sizes.keys, sizes.key_width, blocks);
      const DenseCopy<T> values(head.value, sizes.keys, sizes.value_width, blocks);
      for (int64_t key = 0; key < sizes.keys; ++key) {
        std::fill_n(head.grad_key[key], sizes.key_width, T{0});
        std::fill_n(head.grad_value[key], sizes.value_width, T{0});
      }
      for (int64_t block = task % groups; block < blocks; block += groups) {
        backward_block(sizes, head, block * kQueryBlock);
      }
    }
  });
  if (groups == 1) return;
  const int64_t pieces = ceil_div(sizes.keys, kKeyBlock);
  parallel_tasks(sizes.heads * pieces, [&](int64_t task) HWY_ATTR {
    const int64_t index = task / pieces;
    const int64_t first = task % pieces * kKeyBlock;
    const AttentionBackward<T> head = heads(index);
    const auto add = [&](Rows<T> from, Rows<T> to, int64_t width) HWY_ATTR {
      for (int64_t key = first; key < std::min(sizes.keys, first + kKeyBlock); ++key) {
        sweep<T>(width, [part = from[key], total = to[key]](auto at) SAMPAN_BODY {
          at.store(hn::Add(at.load(total), at.load(part)), total);
        });
      }
    };
    for (int64_t group = 1; group < groups; ++group) {
      const AttentionBackward<T> part = with_sums_of(index, group);
      add(part.grad_key, head.grad_key, sizes.key_width);
      add(part.grad_value, head.grad_value, sizes.value_width);
    }
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <class T>
void attend(const AttentionSizes& sizes, FunctionRef<AttentionForward<T>(int64_t)> heads) {
  SAMPAN_DISPATCH(attend<T>)(sizes, heads);
}

template <class T>
void attend_backward(const AttentionSizes& sizes,
                     FunctionRef<AttentionBackward<T>(int64_t)> heads) {
  SAMPAN_DISPATCH(attend_backward<T>)(sizes, heads);
}

template void attend(const AttentionSizes&, FunctionRef<AttentionForward<float>(int64_t)>);
template void attend(const AttentionSizes&, FunctionRef<AttentionForward<double>(int64_t)>);
template void attend_backward(const AttentionSizes&,
                              FunctionRef<AttentionBackward<float>(int64_t)>);
template void attend_backward(const AttentionSizes&,
                              FunctionRef<AttentionBackward<double>(int64_t)>);

}  // namespace sampan::cpu
#endif
