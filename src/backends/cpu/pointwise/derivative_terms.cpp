#include "backends/cpu/pointwise/derivative_terms.h"

#include <algorithm>
#include <numbers>
#include <utility>

#include "core/activation.h"

namespace sampan::cpu {
namespace {

Polynomial differentiate(const Polynomial& p) {
  Polynomial result;
  for (size_t i = 1; i < p.size(); ++i) result.push_back(static_cast<double>(i) * p[i]);
  return result;
}

/// sum + a * b.
Polynomial add_product(Polynomial sum, const Polynomial& a, const Polynomial& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    sum.resize(std::max(sum.size(), i + b.size()));
    for (size_t j = 0; j < b.size(); ++j) sum[i + j] += a[i] * b[j];
  }
  return sum;
}

/// The terms of every order, by order, from that of `first_order` and a step to the next.
template <class Term, class Next>
std::vector<Term> recur(int64_t first_order, Term first, Next next) {
  std::vector<Term> terms(kMaxActivationOrder + 1);
  terms[first_order] = std::move(first);
  for (int64_t n = first_order; n < kMaxActivationOrder; ++n) terms[n + 1] = next(terms[n], n);
  return terms;
}

}  // namespace

// The steps follow from d' = t d, t' = -2 d and t^2 = 1 - 4 d.
const Polynomial& sigmoid_term(int64_t order) {
  static const auto kTerms = recur(1, Polynomial{1}, [](const Polynomial& p, int64_t n) {
    const Polynomial slope = add_product(p, differentiate(p), {0, 1});
    return n % 2 == 1 ? slope : add_product(add_product({}, slope, {1, -4}), p, {0, -2});
  });
  return kTerms[order];
}

const Polynomial& gelu_term(int64_t order) {
  constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  static const auto kTerms = recur(
      2, Polynomial{2 * kPeak, 0, -kPeak},
      [](const Polynomial& p, int64_t /*n*/) { return add_product(differentiate(p), p, {0, -1}); });
  return kTerms[order];
}

const std::vector<Polynomial>& gelu_tanh_terms(int64_t order) {
  using Terms = std::vector<Polynomial>;
  static const auto kTerms = recur(0, Terms{{0, 1}}, [](const Terms& terms, int64_t /*n*/) {
    Terms next(terms.size() + 1);
    std::transform(terms.begin(), terms.end(), next.begin(), differentiate);
    for (size_t k = 0; k < terms.size(); ++k) {
      next[k + 1] = add_product(next[k + 1], terms[k], {kGeluLinear, 0, 3 * kGeluCubic});
    }
    return next;
  });
  return kTerms[order];
}

}  // namespace sampan::cpu
