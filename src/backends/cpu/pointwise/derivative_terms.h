// The polynomials in the closed forms of the activations' derivatives, lowest power first.
#pragma once

#include <cstdint>
#include <vector>

namespace sampan::cpu {

using Polynomial = std::vector<double>;

/// P for an order of 1 or more. With d = sigmoid(x) sigmoid(-x) and t = sigmoid(-x) - sigmoid(x),
/// that derivative of sigmoid is d P(d) if the order is odd, and t d P(d) if it is even.
const Polynomial& sigmoid_term(int64_t order);

/// P for an order of 2 or more: that derivative of GELU is P(x) exp(-x^2 / 2).
const Polynomial& gelu_term(int64_t order);

/// P[k] for an order of 2 or more. That derivative of x sigmoid(g(x)), GELU's tanh form, is the sum
/// over k of P[k](x) times the k-th derivative of sigmoid at g(x). P[0] is zero.
const std::vector<Polynomial>& gelu_tanh_terms(int64_t order);

}  // namespace sampan::cpu
