// Derivatives of the activations in closed forms that neither overflow nor lose their tails.
#include "backends/cpu/pointwise/derivative_terms.h"
#include "core/activation.h"
#include "schema/activation.h"

#define SAMPAN_SIMD_FILE "backends/cpu/pointwise/activation_derivative.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles this file for each target.
#include "backends/cpu/activation-inl.h"
#include "backends/cpu/pointwise/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

using vmath::Logistic;
using vmath::within;

template <class V>
HWY_INLINE V evaluate(const Polynomial& p, V x) {
  V sum = splat<V>(p.back());
  for (size_t i = p.size() - 1; i-- > 0;) sum = hn::MulAdd(sum, x, splat<V>(p[i]));
  return sum;
}

/// A derivative of sigmoid, of an order from 1 to kMostOrder, times a factor and over d.
template <class T, int64_t kMostOrder = kMaxActivationOrder>
class SigmoidTerm {
 public:
  SigmoidTerm() = default;
  SigmoidTerm(int64_t order, double factor) : even_(order % 2 == 0) {
    size_t power = 0;
    for (const double c : sigmoid_term(order)) coefficients_[power++] = static_cast<T>(c * factor);
  }

  HWY_INLINE Vec<T> operator()(const Logistic<Vec<T>>& s) const {
    const Tag<T> tag;
    Vec<T> sum = hn::Set(tag, coefficients_.back());
#pragma GCC unroll 8
    for (size_t i = kCount - 1; i > 0; --i) {
      sum = hn::MulAdd(sum, s.d, hn::Set(tag, coefficients_[i - 1]));
    }
    return even_ ? sum * s.t : sum;
  }

 private:
  static constexpr size_t kCount = (kMostOrder + 1) / 2;

  std::array<T, kCount> coefficients_{};
  bool even_ = false;
};

/// Training rarely goes beyond this order, and up to it the polynomials are lines.
constexpr int64_t kUsualOrder = 4;

/// Sets the tile's output to its second input times f of its first.
template <class T, class F>
HWY_FLATTEN void scale_by(const Tile& tile, F f) {
  const auto scaled = [&](Vec<T> x, Vec<T> scale) HWY_ATTR { return scale * f(x); };
  map_vectors<T>(tile, scaled, std::make_index_sequence<2>());
}

template <class T, int64_t kMostOrder>
void higher_sigmoid_derivative(const Tile& tile, int64_t order, Vec<T> rate, double factor) {
  const SigmoidTerm<T, kMostOrder> term(order, factor);
  scale_by<T>(tile, [=](Vec<T> x) HWY_ATTR {
    const Logistic<Vec<T>> s(x * rate);
    return s.d * term(s);
  });
}

/// Of sigmoid(rate x) times `factor`.
template <class T>
void sigmoid_derivative(const Tile& tile, int64_t order, double rate, double factor) {
  using V = Vec<T>;
  const V inner = splat<V>(rate);
  if (order == 1) {
    const V outer = splat<V>(factor * rate);
    return scale_by<T>(tile, [=](V x) HWY_ATTR {
      const V decay = vmath::decay(x * inner);
      const V sum = splat<V>(1) + decay;
      return decay * outer / (sum * sum);
    });
  }
  (order <= kUsualOrder
       ? higher_sigmoid_derivative<T, kUsualOrder>
       : higher_sigmoid_derivative<T, kMaxActivationOrder>)(tile, order, inner,
                                                            factor * std::pow(rate, order));
}

template <class T, int64_t kMostOrder>
void higher_silu_derivative(const Tile& tile, int64_t order) {
  const SigmoidTerm<T, kMostOrder> upper(order, 1);
  const SigmoidTerm<T, kMostOrder - 1> lower(order - 1, static_cast<double>(order));
  scale_by<T>(tile, [=](Vec<T> x) HWY_ATTR {
    const Logistic<Vec<T>> s(x);
    return hn::MulAdd(x * s.d, upper(s), s.d * lower(s));
  });
}

template <class T>
void silu_derivative(const Tile& tile, int64_t order) {
  using V = Vec<T>;
  if (order > kUsualOrder) return higher_silu_derivative<T, kMaxActivationOrder>(tile, order);
  if (order > 2) return higher_silu_derivative<T, kUsualOrder>(tile, order);
  if (order == 2) return higher_silu_derivative<T, 2>(tile, order);
  scale_by<T>(tile, [](V x) HWY_ATTR { return vmath::silu_slope(x); });
}

template <class T>
void gelu_derivative(const Tile& tile, int64_t order) {
  using V = Vec<T>;
  if (order == 1) return scale_by<T>(tile, [](V x) HWY_ATTR { return vmath::gelu_slope(x); });
  const Polynomial& term = gelu_term(order);
  scale_by<T>(tile, [&](V x) HWY_ATTR {
    return evaluate(term, within(x, splat<V>(40))) * vmath::gaussian(x, 0.5);
  });
}

template <class T>
void gelu_tanh_derivative(const Tile& tile, int64_t order) {
  using V = Vec<T>;
  if (order == 1) return scale_by<T>(tile, [](V x) HWY_ATTR { return vmath::gelu_tanh_slope(x); });
  const std::vector<Polynomial>& factors = gelu_tanh_terms(order);
  std::array<SigmoidTerm<T>, kMaxActivationOrder + 1> terms;
  for (int64_t k = 1; k <= order; ++k) terms[k] = {k, 1};
  scale_by<T>(tile, [&](V input) HWY_ATTR {
    const V x = vmath::within_gelu_tanh(input);
    const Logistic<V> s(vmath::gelu_tanh_logit(x));
    V sum = splat<V>(0);
    for (int64_t k = 1; k <= order; ++k) {
      if (!factors[k].empty()) sum = hn::MulAdd(evaluate(factors[k], x), s.d * terms[k](s), sum);
    }
    return sum;
  });
}

/// `line` is the derivative of x itself, here and below.
template <class T>
void hardswish_derivative(const Tile& tile, int64_t order, Vec<T> line) {
  using V = Vec<T>;
  const V rate = splat<V>(order == 1 ? 1.0 / 3 : 0);
  const V middle = splat<V>(order == 1 ? 0.5 : order == 2 ? 1.0 / 3 : 0);
  scale_by<T>(tile, [=](V x) HWY_ATTR {
    const V curve = hn::IfThenZeroElse(x <= splat<V>(-3), hn::MulAdd(x, rate, middle));
    return hn::IfThenElse(x >= splat<V>(3), line, curve);
  });
}

template <class T>
void softplus_derivative(const Tile& tile, int64_t order, Vec<T> line, Vec<T> threshold) {
  using V = Vec<T>;
  const SigmoidTerm<T> term(std::max<int64_t>(order - 1, 1), 1);
  scale_by<T>(tile, [=](V x) HWY_ATTR {
    const Logistic<V> s(x);
    return hn::IfThenElse(x > threshold, line, order == 1 ? s.value : s.d * term(s));
  });
}

template <class T, Activation kFunction>
void derivative_tile(const Tile& tile) {
  using V = Vec<T>;
  const auto order = static_cast<int64_t>(*static_cast<const T*>(tile.in[2]));
  const V parameter = splat<V>(*static_cast<const T*>(tile.in[3]));
  const V line = splat<V>(order == 1 ? 1 : 0);
  if constexpr (kFunction == Activation::Sigmoid) {
    sigmoid_derivative<T>(tile, order, 1, 1);
  } else if constexpr (kFunction == Activation::Tanh) {
    sigmoid_derivative<T>(tile, order, 2, 2);
  } else if constexpr (kFunction == Activation::Silu) {
    silu_derivative<T>(tile, order);
  } else if constexpr (kFunction == Activation::Gelu) {
    gelu_derivative<T>(tile, order);
  } else if constexpr (kFunction == Activation::GeluTanh) {
    gelu_tanh_derivative<T>(tile, order);
  } else if constexpr (kFunction == Activation::Hardswish) {
    hardswish_derivative<T>(tile, order, line);
  } else if constexpr (kFunction == Activation::LeakyRelu) {
    const V below = line * parameter;
    scale_by<T>(tile, [=](V x) HWY_ATTR { return hn::IfThenElse(x > splat<V>(0), line, below); });
  } else if constexpr (kFunction == Activation::Elu) {
    scale_by<T>(tile, [=](V x) HWY_ATTR {
      return hn::IfThenElse(x > splat<V>(0), line, parameter * vmath::decay(x));
    });
  } else {
    softplus_derivative<T>(tile, order, line, parameter);
  }
}

std::array<Tiles, kActivationCount> derivative_tiles() {
  return []<size_t... K>(std::index_sequence<K...>) {
    return std::array{Tiles{.arity = 4,
                            .grain = Grain::kTranscendental,
                            .float32 = derivative_tile<float, static_cast<Activation>(K)>,
                            .float64 = derivative_tile<double, static_cast<Activation>(K)>}...};
  }(std::make_index_sequence<kActivationCount>());
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

SAMPAN_CPU_TILES(
    RawActivationDerivative,
    SAMPAN_VECTOR_TILES(derivative_tiles)[op::RawActivationDerivative::unpack(call).function]);

}  // namespace sampan::cpu
#endif
