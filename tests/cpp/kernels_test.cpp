// The vector kernels against plain loops and libm. The Python tests go much further, but these also
// run where there is no Python, as on an emulated processor.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "core/spine.h"
#include "sampan/sampan.h"
#include "schema/quantized.h"

namespace sampan {
namespace {

using Values = std::vector<double>;

Values values_of(const Tensor& tensor) {
  const Tensor dense = contiguous(to(detach(tensor), DType::Float64));
  return {dense.data<double>(), dense.data<double>() + dense.count()};
}

/// The tolerance is relative to the largest value.
void expect_near(const Tensor& tensor, const Values& wanted, double tolerance = 2e-5) {
  const Values got = values_of(tensor);
  ASSERT_EQ(got.size(), wanted.size());
  double largest = 0;
  for (const double value : wanted) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], wanted[i], tolerance * largest) << i;
}

/// Values and gradients in float32 against those of the primitives alone in float64.
void expect_like_composite(const std::function<Tensor(const Tensors&)>& function,
                           const std::vector<Shape>& shapes) {
  Tensors narrow;
  Tensors wide;
  for (const Shape& shape : shapes) {
    narrow.push_back(set_requires_grad(randn(shape)));
    wide.push_back(set_requires_grad(to(detach(narrow.back()), DType::Float64)));
  }
  const Tensor result = function(narrow);
  const Tensor upstream = randn(result.shape());
  const Tensors gradients = grad(result, narrow, upstream);
  const Scoped plain(spine_state().primitives_only, true);
  const Tensor wanted = function(wide);
  expect_near(result, values_of(wanted));
  const Tensors wanted_gradients = grad(wanted, wide, to(upstream, DType::Float64));
  for (size_t i = 0; i < wide.size(); ++i) {
    expect_near(gradients[i], values_of(wanted_gradients[i]));
  }
}

TEST(Kernels, ElementaryFunctionsFollowLibm) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<std::pair<Tensor (*)(const Tensor&), double (*)(double)>> functions = {
      {exp, ::exp},     {log, ::log},   {sin, ::sin}, {cos, ::cos},     {tanh, ::tanh},
      {expm1, ::expm1}, {sqrt, ::sqrt}, {erf, ::erf}, {log1p, ::log1p}, {round, ::nearbyint}};
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const double epsilon = dtype == DType::Float32 ? 0x1p-23 : 0x1p-52;
    Tensors parts = {linspace(-20, 20, 161, dtype), linspace(1e-9, 0.9, 50, dtype)};
    for (const double edge : {kInfinity, -kInfinity, std::nan(""), -1e30}) {
      parts.push_back(full({1}, edge, dtype));
    }
    const Tensor input = cat(parts);
    const Values x = values_of(input);
    for (const auto& [ours, theirs] : functions) {
      const Values y = values_of(ours(input));
      for (size_t i = 0; i < x.size(); ++i) {
        const double wanted = theirs(x[i]);
        EXPECT_TRUE(std::isnan(wanted) ? std::isnan(y[i])
                    : std::isinf(wanted)
                        ? y[i] == wanted
                        : std::abs(y[i] - wanted) <= 3 * epsilon * std::abs(wanted))
            << x[i] << " gives " << y[i] << ", not " << wanted;
      }
    }
  }
}

TEST(Kernels, HalfTypesRoundAsTheirScalarsDo) {
  const Tensor input = exp(linspace(-18, 11, 301));
  Values halves = values_of(input);
  Values brains = halves;
  for (double& value : halves) value = float{Half(static_cast<float>(value))};
  for (double& value : brains) value = float{BFloat16(static_cast<float>(value))};
  EXPECT_EQ(values_of(to(input, DType::Float16)), halves);
  EXPECT_EQ(values_of(to(input, DType::BFloat16)), brains);
}

TEST(Kernels, ProductsFollowPlainLoops) {
  const std::vector<std::array<int64_t, 3>> sizes = {{1, 301, 70},  {3, 150, 9},  {70, 2, 33},
                                                     {16, 90, 130}, {40, 260, 3}, {53, 67, 810}};
  for (const auto [m, n, k] : sizes) {
    for (const DType dtype : {DType::Float32, DType::Float64, DType::BFloat16}) {
      const Tensor a = randn({m, k}, {}, dtype);
      const Tensor b = randn({k, n}, {}, dtype);
      const Values left = values_of(a);
      const Values right = values_of(b);
      Values wanted(m * n);
      for (int64_t i = 0; i < m * n; ++i) {
        for (int64_t s = 0; s < k; ++s) wanted[i] += left[i / n * k + s] * right[s * n + i % n];
      }
      const auto turned = [](const Tensor& t) {
        return transpose(contiguous(transpose(t, 0, 1)), 0, 1);
      };
      for (const Tensor& result : {matmul(a, b), matmul(a, turned(b)), matmul(turned(a), b)}) {
        expect_near(result, wanted, is_half(dtype) ? 4e-3 : 2e-6);
      }
    }
  }
}

TEST(Kernels, ConvolutionsFollowProductsOfPatches) {
  const std::vector<std::array<int64_t, 5>> layers = {
      {3, 20, 5, 2, 1}, {24, 36, 3, 1, 1}, {19, 7, 1, 1, 1}, {10, 10, 3, 1, 10}, {9, 9, 3, 2, 9}};
  for (const auto& layer : layers) {
    const auto [before, after, side, stride, groups] = layer;
    const auto convolve = [&](const Tensors& t) {
      const auto [sources, targets, taps, step, parts] = layer;
      if (!spine_state().primitives_only) {
        return flatten(conv2d(t[0], t[1], {}, {step}, IntRef{taps / 2}, {1}, parts), 2);
      }
      const Tensor padded = pad(t[0], {taps / 2, taps / 2, taps / 2, taps / 2});
      const Tensor windows =
          permute(unfold(unfold(padded, 2, taps, step), 3, taps, step), {0, 1, 4, 5, 2, 3});
      const Tensor patches = reshape(windows, {2, parts, sources / parts * taps * taps, -1});
      return flatten(matmul(reshape(t[1], {parts, targets / parts, -1}), patches), 1, 2);
    };
    expect_like_composite(convolve, {{2, before, 16, 17}, {after, before / groups, side, side}});
  }
}

TEST(Kernels, FusedOperationsFollowTheirComposites) {
  for (const int64_t queries : {2, 70}) {
    expect_like_composite(
        [](const Tensors& t) {
          return scaled_dot_product_attention(t[0], t[1], t[2], {}, 0, true);
        },
        {{2, queries, 12}, {2, 75, 12}, {2, 75, 21}});
  }
  expect_like_composite([](const Tensors& t) { return layer_norm(t[0], {67}, t[1], t[2]); },
                        {{9, 67}, {67}, {67}});
  expect_like_composite([](const Tensors& t) { return batch_norm(t[0], {}, {}, t[1], t[2], true); },
                        {{3, 5, 41}, {5}, {5}});
  expect_like_composite([](const Tensors& t) { return softmax(gelu(silu(t[0])), -1); }, {{7, 45}});
  for (const int64_t bits : {8, 4}) {
    const auto packed = _quantize_rows(randn({21, 90}), bits, 32);
    const auto multiply = [&](const Tensors& t) {
      return _quantized_linear(t[0], packed[0], to(packed[1], t[0].dtype()), {}, bits);
    };
    for (const int64_t rows : {3, 14}) expect_like_composite(multiply, {{rows, 90}});
  }
}

TEST(Kernels, ReductionsFollowPlainLoops) {
  const Tensor input = randn({37, 53});
  const Values x = values_of(input);
  Values sums(53);
  Values places(37);
  for (int64_t i = 0; i < input.count(); ++i) {
    sums[i % 53] += x[i];
    if (x[i] > x[i / 53 * 53 + static_cast<int64_t>(places[i / 53])]) places[i / 53] = i % 53;
  }
  expect_near(sum(input, {0}), sums);
  EXPECT_EQ(values_of(argmax(input, 1)), places);
  EXPECT_TRUE(std::isnan(values_of(amax(log(input)))[0]));
}

TEST(Kernels, FactorsAndSpectraGiveBackTheirInput) {
  const Tensor x = randn({2, 70, 90});
  const Tensor square = matmul(x, transpose(x, 1, 2));
  const Tensor factor = linalg_cholesky(square);
  expect_near(matmul(factor, transpose(factor, 1, 2)), values_of(square));
  expect_near(fft_irfft(fft_rfft(x)), values_of(x));
}

}  // namespace
}  // namespace sampan
