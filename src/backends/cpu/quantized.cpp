// Products with weights that are stored as small integers. The arithmetic is all in float32.
#include "schema/quantized.h"

#include <algorithm>

#include "backends/cpu/convert.h"
#include "backends/cpu/gemm/serial.h"
#include "backends/cpu/kernel.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/quantized.cpp"
#include "backends/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

/// Up to this many rows of input, converting each weight again beats storing it.
constexpr int64_t kFewRows = 10;
constexpr int kWeightRows = kStreams;

template <int kBits>
struct Weights {
  static constexpr int kPerByte = 8 / kBits;

  const int8_t* codes;
  const float* scales;
  int64_t groups;
  int64_t bytes;

  int64_t padded_columns() const { return groups * bytes * kPerByte; }

  static HWY_INLINE void unpack(const int8_t* from, Vec<float> (&to)[kPerByte]) {
    const Tag<float> d;
    const auto wide =
        hn::PromoteTo(Tag<int32_t>(), hn::LoadU(hn::Rebind<int8_t, Tag<float>>(), from));
    if constexpr (kBits == 8) {
      to[0] = hn::ConvertTo(d, wide);
    } else {
      to[0] = hn::ConvertTo(d, hn::ShiftRight<28>(hn::ShiftLeft<28>(wide)));
      to[1] = hn::ConvertTo(d, hn::ShiftRight<4>(wide));
    }
  }
};

/// dots[i][j] is the i-th padded row of x times the row `rows[j]` of the weights.
template <int kInputs, int kBits>
void dot_tile(const float* x, const Weights<kBits>& w, const int64_t (&rows)[kWeightRows],
              float (*dots)[kWeightRows]) {
  constexpr int kPerByte = Weights<kBits>::kPerByte;
  constexpr int kSums = kInputs * kWeightRows;
  const Tag<float> d;
  const int64_t x_stride = w.padded_columns();
  const int8_t* codes[kWeightRows];
  for (int j = 0; j < kWeightRows; ++j) codes[j] = w.codes + rows[j] * w.groups * w.bytes;
  Vec<float> totals[kSums];
#pragma GCC unroll 8
  for (int s = 0; s < kSums; ++s) totals[s] = hn::Zero(d);
  for (int64_t group = 0, at = 0; group < w.groups; ++group, x += (kPerByte - 1) * w.bytes) {
    Vec<float> sums[kSums];
#pragma GCC unroll 8
    for (int s = 0; s < kSums; ++s) sums[s] = hn::Zero(d);
    for (const int64_t end = at + w.bytes; at < end; at += 16) {
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < 16; lane += kLanes<float>) {
#pragma GCC unroll 4
        for (int j = 0; j < kWeightRows; ++j) {
          Vec<float> values[kPerByte];
          w.unpack(codes[j] + at + lane, values);
#pragma GCC unroll 4
          for (int t = 0; t < kInputs * kPerByte; ++t) {
            const int i = t / kPerByte;
            const int half = t % kPerByte;
            Vec<float>& sum = sums[i * kWeightRows + j];
            sum = hn::MulAdd(values[half],
                             hn::LoadU(d, x + i * x_stride + half * w.bytes + at + lane), sum);
          }
        }
      }
    }
#pragma GCC unroll 8
    for (int s = 0; s < kSums; ++s) {
      const float scale = w.scales[rows[s % kWeightRows] * w.groups + group];
      totals[s] = hn::MulAdd(sums[s], hn::Set(d, scale), totals[s]);
    }
  }
#pragma GCC unroll 8
  for (int s = 0; s < kSums; ++s) dots[s / kWeightRows][s % kWeightRows] = reduce_sum(d, totals[s]);
}

template <int kBits>
void multiply_by_dots(const Gemm<float>& g, const Weights<kBits>& w) {
  constexpr int64_t kTaskWork = 1 << 15;
  constexpr int64_t kLongRun = 1 << 20;
  const int64_t width = w.padded_columns();
  const Scratch<float> x(g.m * width);
  for (int64_t i = 0; i < g.m; ++i) {
    std::fill(std::copy_n(g.a.at(i, 0), g.k, &x[i * width]), x.data() + (i + 1) * width, 0.0F);
  }
  // Short runs stream badly, so only a large matrix gives a thread several.
  const int64_t grain = std::max(ceil_div(kTaskWork, g.m * width),
                                 std::min(ceil_div(g.n, available_threads()), kLongRun / width));
  parallel_for(g.n, grain, [&](int64_t begin, int64_t end) {
    const int64_t gap = ceil_div(end - begin, kWeightRows);
    for (int64_t first = begin; first < begin + gap; ++first) {
      int64_t rows[kWeightRows];
      for (int j = 0; j < kWeightRows; ++j) rows[j] = std::min(first + j * gap, end - 1);
      float dots[kFewRows][kWeightRows];
      int64_t i = 0;
      for (; i + 2 <= g.m; i += 2) dot_tile<2>(&x[i * width], w, rows, dots + i);
      if (i < g.m) dot_tile<1>(&x[i * width], w, rows, dots + i);
      for (int j = 0; j < kWeightRows; ++j) {
        const float bias = g.addend.data == nullptr ? 0 : g.addend.data[rows[j]];
        for (i = 0; i < g.m; ++i) g.c[i * g.c_stride + rows[j]] = dots[i][j] + bias;
      }
    }
  });
}

template <int kBits>
void expand_rows(const Weights<kBits>& w, int64_t first, int64_t count, float* to) {
  constexpr int kPerByte = Weights<kBits>::kPerByte;
  const Tag<float> d;
  for (int64_t group = first * w.groups; group < (first + count) * w.groups; ++group) {
    const Vec<float> scale = hn::Set(d, w.scales[group]);
    for (int64_t at = 0; at < w.bytes; at += kLanes<float>) {
      Vec<float> values[kPerByte];
      w.unpack(w.codes + group * w.bytes + at, values);
#pragma GCC unroll 2
      for (int half = 0; half < kPerByte; ++half) {
        hn::StoreU(hn::Mul(values[half], scale), d, to + half * w.bytes + at);
      }
    }
    to += kPerByte * w.bytes;
  }
}

template <int kBits>
void multiply_by_blocks(const Gemm<float>& g, const Weights<kBits>& w) {
  constexpr int64_t kColumns = 64;
  constexpr int64_t kRows = 768;
  const int64_t across = ceil_div(g.n, kColumns);
  parallel_tasks(ceil_div(g.m, kRows) * across, [&](int64_t task) {
    const int64_t row = task / across * kRows;
    const int64_t column = task % across * kColumns;
    const int64_t columns = std::min(kColumns, g.n - column);
    const Scratch<float> block(columns * w.padded_columns());
    expand_rows(w, column, columns, block.data());
    gemm_serial<float>({std::min(kRows, g.m - row),
                        columns,
                        g.k,
                        g.a.from(row, 0),
                        {block.data(), 1, w.padded_columns()},
                        g.c + row * g.c_stride + column,
                        g.c_stride,
                        g.addend.from(0, column)});
  });
}

/// The product has no b. Its a is contiguous, and its addend a bias by column.
template <int kBits>
void multiply(const Gemm<float>& g, const Tensor& codes, const float* scales) {
  const Weights<kBits> w{codes.data<int8_t>(), scales, codes.extent(1), codes.extent(2)};
  g.m <= kFewRows ? multiply_by_dots(g, w) : multiply_by_blocks(g, w);
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

bool accepts(const op::RawQuantizedLinear& a) {
  return compute_dtype(a.input.dtype()) == DType::Float32 && a.codes.dim() == 3 &&
         a.codes.count() > 0 && a.codes.extent(2) % 16 == 0;
}

void run(const op::RawQuantizedLinear& a, Outputs outputs) {
  const Tensor input = contiguous_as(a.input, DType::Float32);
  const Tensor scales = contiguous_as(a.scales, DType::Float32);
  const Tensor bias = contiguous_as(a.bias, DType::Float32);
  const StagedOutput out(outputs[0], DType::Float32);
  const int64_t n = a.codes.extent(0);
  const int64_t k = input.extent(-1);
  const Gemm<float> product{.m = outputs[0].count() / n,
                            .n = n,
                            .k = k,
                            .a = {input.data<float>(), k, 1},
                            .b = {},
                            .c = out.data<float>(),
                            .c_stride = n,
                            .addend = {bias.defined() ? bias.data<float>() : nullptr, 0, 1}};
  (a.bits == 8 ? SAMPAN_DISPATCH(multiply<8>) : SAMPAN_DISPATCH(multiply<4>))(
      product, contiguous_as(a.codes, DType::Int8), scales.data<float>());
  out.commit();
}

}  // namespace

SAMPAN_CPU_KERNEL(RawQuantizedLinear, run, accepts);

}  // namespace sampan::cpu
#endif
