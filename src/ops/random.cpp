#include "schema/random.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/rules.h"
#include "sampan/ops/complex.h"
#include "sampan/ops/sorting.h"
#include "schema/check.h"

namespace sampan::op {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct FloatFormat {
  int digits;
  /// The exponent of the smallest subnormal number.
  int lowest_exponent;
};

FloatFormat format_of(DType dtype) {
  if (dtype == DType::Float16) return {11, -24};
  if (dtype == DType::BFloat16) return {8, -133};
  return dtype == DType::Float32 ? FloatFormat{24, -149} : FloatFormat{53, -1074};
}

/// The largest number of a floating dtype that is less than `bound`.
double just_below(double bound, DType dtype) {
  const auto [digits, lowest] = format_of(dtype);
  const double below = std::nextafter(bound, -kInfinity);
  if (below == 0) return 0;
  const double spacing = std::ldexp(1.0, std::max(std::ilogb(below) - digits + 1, lowest));
  return std::floor(below / spacing) * spacing;
}

struct IntegerRange {
  int64_t first;
  int64_t last;
};

/// The consecutive integers that a dtype holds.
IntegerRange exact_integers(DType dtype) {
  if (is_wide_unsigned(dtype)) {
    return {0, dtype == DType::UInt64 ? INT64_MAX : (int64_t{1} << (8 * itemsize(dtype))) - 1};
  }
  return visit_dtype(dtype, [&]<class T>(std::type_identity<T>) -> IntegerRange {
    if constexpr (std::is_integral_v<T>) {
      return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    } else {
      const int64_t limit = int64_t{1} << format_of(dtype).digits;
      return {-limit, limit};
    }
  });
}

void check_key(const Tensor& key) {
  SAMPAN_CHECK(key.dtype() == DType::Int64 && key.shape() == ShapeRef(SymInt(2)), RuntimeError,
               "a key is two int64, but got {} of shape {}", key.dtype(), key.shape());
}

Layouts infer_real(const Tensor& key, ShapeRef size, DType dtype) {
  check_key(key);
  SAMPAN_CHECK(is_floating(dtype) && !is_half(dtype), NotImplementedError,
               "the dtype must be a floating-point one, but it is {}", dtype);
  return {Layout(size, dtype)};
}

void check_probability(double p) {
  SAMPAN_CHECK(p >= 0 && p <= 1, RuntimeError, "p must be from 0 to 1, but it is {}", p);
}

void check_dropout(const Tensor& input, double p, bool training) {
  SAMPAN_CHECK(p >= 0 && p <= 1, ValueError, "p must be from 0 to 1, but it is {}", p);
  if (training && p != 0) require_floating(input);
}

/// Makes samples of one shape, dtype and device. Each sample takes one key from the generator.
class Sampler {
 public:
  Sampler(const Generator& generator, ShapeRef size, DType dtype, std::optional<Device> device)
      : generator_(generator), size_(size), dtype_(dtype), device_(device.value_or(kCpu)) {}
  Sampler(const Generator& generator, const Tensor& like)
      : Sampler(generator, like.shape(), like.dtype(), like.device()) {}

  /// Complex samples, from a function that draws real ones.
  template <class Draw>
  Tensor in_parts(Draw draw) const {
    Shape size = size_;
    size.push_back(2);
    return view_as_complex(draw(Sampler(generator_, size, real_dtype(dtype_), device_)));
  }

  Tensor uniform(double low, double high) const {
    if (is_complex(dtype_)) return in_parts([&](const Sampler& s) { return s.uniform(low, high); });
    SAMPAN_CHECK(low <= high, RuntimeError, "the bounds {} and {} are not in order", low, high);
    Tensor sample = _uniform(key(), size_, compute_dtype(dtype_));
    if (low == 0 && high == 1 && !is_half(dtype_)) return sample;
    for (const double value : {low, high, high - low}) {
      SAMPAN_CHECK(std::isfinite(value), RuntimeError, "the range from {} to {} is not finite", low,
                   high);
      Scalar(value).check_fits(dtype_);
    }
    sample = to(add_(mul_(sample, high - low), low), dtype_);
    // Rounding may have carried a number onto the upper bound, or below the lower one.
    const double first = -just_below(std::nextafter(-low, kInfinity), dtype_);
    const double last = just_below(high, dtype_);
    return first <= last ? clamp_(sample, first, last) : sample;
  }

  Tensor normal(double mean, double std) const {
    SAMPAN_CHECK(std >= 0, RuntimeError, "std must not be negative, but it is {}", std);
    if (is_complex(dtype_)) {
      // The two parts share the variance.
      return add_(
          in_parts([&](const Sampler& s) { return s.normal(0, std / std::numbers::sqrt2); }), mean);
    }
    const Tensor sample = _gaussian(key(), size_, compute_dtype(dtype_));
    if (std != 1) mul_(sample, std);
    if (mean != 0) add_(sample, mean);
    return to(sample, dtype_);
  }

  Tensor exponential(double rate) const {
    SAMPAN_CHECK(rate > 0, RuntimeError, "lambd must be positive, but it is {}", rate);
    const DType wide = is_floating(dtype_) ? DType::Float64 : dtype_;
    const Tensor sample = to(log1p_(neg_(_uniform(key(), size_, wide))) / -rate, dtype_);
    // Callers divide by these or take their logarithm, so none may round to zero.
    return clamp_(sample, std::ldexp(1.0, format_of(dtype_).lowest_exponent));
  }

  /// From low up to but without high.
  Tensor integers(int64_t low, std::optional<int64_t> high) const {
    const auto [first, last] = exact_integers(dtype_);
    SAMPAN_CHECK(!high || low < *high, RuntimeError,
                 "the lower bound {} must be less than the upper bound {}", low, *high);
    const int64_t top = high ? *high - 1 : std::max(low, last);
    SAMPAN_CHECK(low >= first && top <= last, RuntimeError,
                 "{} cannot hold every integer from {} to {}", dtype_, low, top);
    return to(_integers(key(), size_, low, top), dtype_);
  }

  Tensor bernoulli(double p) const {
    check_probability(p);
    return to(lt(_uniform(key(), size_, DType::Float64), p), dtype_);
  }

  Tensor bernoulli(const Tensor& p) const {
    require_floating(p, "the probabilities");
    const Tensor valid = _in_range(contiguous(detach(p)), 0, 1, "probabilities");
    return to(lt(_uniform(key(), size_, DType::Float64), expand(valid, size_)), dtype_);
  }

 private:
  Tensor key() const { return _random_key(generator_, device_); }

  const Generator& generator_;
  ShapeRef size_;
  DType dtype_;
  Device device_;
};

/// The sampler of a `_like` operation.
template <class Args>
Sampler sampler_like(const Args& a) {
  return {a.generator, a.input.shape(), a.dtype.value_or(a.input.dtype()),
          a.device.value_or(a.input.device())};
}

/// A contiguous sample, in the memory format that a `_like` operation asks for.
template <class Args>
Tensor laid_out_like(const Args& a, const Tensor& sample) {
  if (a.memory_format != MemoryFormat::Preserve) return contiguous(sample, a.memory_format);
  if (a.input.is_contiguous()) return sample;
  return copy_(empty_like(a.input, sample.dtype(), sample.device()), sample);
}

/// 0 with probability p, else 1 / (1 - p).
Tensor dropout_factors(const Tensor& key, ShapeRef size, double p, DType dtype) {
  const Tensor kept = ge(_uniform(key, size, DType::Float32), static_cast<float>(p));
  return mul_(to(kept, compute_dtype(dtype)), p == 1 ? 0 : 1 / (1 - p));
}

}  // namespace

Layouts RawRandomKey::infer() const { return {Layout({2}, DType::Int64)}; }
Layouts RawUniform::infer() const { return infer_real(key, size, dtype); }
Layouts RawGaussian::infer() const { return infer_real(key, size, dtype); }

Layouts RawIntegers::infer() const {
  check_key(key);
  SAMPAN_CHECK(first <= last, RuntimeError, "there are no integers from {} to {}", first, last);
  return {Layout(size, DType::Int64)};
}

Layouts RawCategories::infer() const {
  check_key(key);
  SAMPAN_CHECK(weights.dim() == 1 || weights.dim() == 2, RuntimeError,
               "the weights must be a vector or a matrix, but have shape {}", weights.shape());
  SAMPAN_CHECK(weights.is_contiguous(), RuntimeError, "the weights must be contiguous");
  SAMPAN_CHECK(count > 0, RuntimeError, "num_samples must be positive, but it is {}", count);
  SAMPAN_CHECK(weights.size(-1) >= (replacement ? 1 : count), RuntimeError,
               "cannot draw {} samples from {} categories {} replacement", count, weights.size(-1),
               replacement ? "with" : "without");
  Shape shape = weights.shape();
  shape.back() = count;
  return {Layout(shape, DType::Int64)};
}

Layouts RawDropout::infer() const {
  check_key(key);
  check_dropout(input, p, true);
  return {layout_like(input, input.dtype())};
}

Tensor RawDropout::composite() const {
  return to(widen(input) * dropout_factors(key, input.shape(), p, input.dtype()), input.dtype());
}

Grads RawDropout::derivative(const Backward& b) const { return {_dropout(b.grad(), key, p)}; }

Tensor Dropout::composite() const {
  check_dropout(input, p, training);
  return training && p != 0 ? _dropout(input, _random_key({}, input.device()), p) : input;
}

Tensor Dropout2d::composite() const {
  check_dropout(input, p, training);
  if (!training || p == 0) return input;
  SAMPAN_CHECK(input.dim() >= 2, RuntimeError,
               "input needs a batch and a channel dimension, but has shape {}", input.shape());
  Shape channels = input.shape().first(2);
  channels.resize(input.shape().size(), 1);
  const Tensor key = _random_key({}, input.device());
  return to(widen(input) * dropout_factors(key, channels, p, input.dtype()), input.dtype());
}

Tensor Rand::composite() const {
  return Sampler(generator, size, dtype.value_or(get_default_dtype()), device).uniform(0, 1);
}

Tensor Randn::composite() const { return normal(0, 1, size, generator, dtype, device); }
Tensor Randint::composite() const { return randint(0, high, size, generator, dtype, device); }

Tensor RandintLow::composite() const {
  return Sampler(generator, size, dtype.value_or(DType::Int64), device).integers(low, high);
}

Tensor Randperm::composite() const {
  const DType result = dtype.value_or(DType::Int64);
  SAMPAN_CHECK(n >= 0, RuntimeError, "n must not be negative, but it is {}", n);
  SAMPAN_CHECK(result == DType::Int64 || n - 1 <= exact_integers(result).last, RuntimeError,
               "{} cannot hold every integer below {}", result, n);
  return to(argsort(Sampler(generator, n, DType::Int64, device).integers(0, {})), result);
}

Tensor RandLike::composite() const {
  return laid_out_like(*this, sampler_like(*this).uniform(0, 1));
}

Tensor RandnLike::composite() const {
  return laid_out_like(*this, sampler_like(*this).normal(0, 1));
}

Tensor RandintLike::composite() const {
  return laid_out_like(*this, sampler_like(*this).integers(0, high));
}

Tensor RandintLikeLow::composite() const {
  return laid_out_like(*this, sampler_like(*this).integers(low, high));
}

Tensor Normal::composite() const {
  const Tensor spread = std.defined() ? std : Tensor::number(1.0);
  const DType dtype = result_type({mean, spread});
  const Device device = mean.dim() == 0 && mean.device() == kCpu ? spread.device() : mean.device();
  const Shape size = broadcast_shapes(mean.shape(), spread.shape());
  const Tensor noise = Sampler(generator, size, compute_dtype(dtype), device).normal(0, 1);
  const Tensor valid =
      _in_range(contiguous(to(detach(spread), noise.dtype())), 0, kInfinity, "std");
  return to(add_(mul_(noise, valid), detach(mean)), dtype);
}

Tensor NormalSize::composite() const {
  return Sampler(generator, size, dtype.value_or(get_default_dtype()), device).normal(mean, std);
}

Tensor Bernoulli::composite() const { return Sampler(generator, input).bernoulli(input); }
Tensor BernoulliP::composite() const { return Sampler(generator, input).bernoulli(p); }

Tensor Multinomial::composite() const {
  require_floating(input);
  const Tensor weights = contiguous(to(detach(input), DType::Float64));
  return _categories(_random_key(generator, input.device()), weights, num_samples, replacement);
}

Tensor UniformInPlace::composite() const {
  return copy_(input, Sampler(generator, input).uniform(from_, to));
}

Tensor NormalInPlace::composite() const {
  return copy_(input, Sampler(generator, input).normal(mean, std));
}

Tensor ExponentialInPlace::composite() const {
  return copy_(input, Sampler(generator, input).exponential(lambd));
}

Tensor BernoulliInPlace::composite() const {
  return copy_(input, Sampler(generator, input).bernoulli(p));
}

Tensor BernoulliTensorInPlace::composite() const {
  return copy_(input, Sampler(generator, input).bernoulli(p));
}

Tensor RandomInPlace::composite() const { return random_(input, 0, std::nullopt, generator); }
Tensor RandomToInPlace::composite() const { return random_(input, 0, to, generator); }

Tensor RandomRangeInPlace::composite() const {
  return copy_(input, Sampler(generator, input).integers(from_, to));
}

}  // namespace sampan::op
