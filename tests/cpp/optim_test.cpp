#include "sampan/optim.h"

#include <gtest/gtest.h>

#include <cmath>

#include "sampan/autograd.h"
#include "sampan/error.h"
#include "sampan/operators.h"
#include "sampan/ops/creation.h"

namespace sampan::optim {
namespace {

Tensor parameter() { return set_requires_grad(full({}, 2.0, DType::Float64)); }

/// One step on x * x, whose gradient is 2 x.
double descend(Optimizer& optimizer, const Tensor& x) {
  optimizer.zero_grad();
  backward(x * x);
  optimizer.step();
  return x.item().to<double>();
}

TEST(Optim, SgdFollowsItsFormula) {
  const Tensor x = parameter();
  SGD optimizer({x}, {.lr = 0.1, .momentum = 0.5, .dampening = 0.25, .weight_decay = 0.3});
  double expected = 2;
  double velocity = 0;
  for (int step = 1; step <= 5; ++step) {
    const double gradient = 2.3 * expected;
    velocity = step == 1 ? gradient : 0.5 * velocity + 0.75 * gradient;
    optimizer.options.lr = 0.1 / step;
    expected -= 0.1 / step * velocity;
    EXPECT_NEAR(descend(optimizer, x), expected, 1e-12);
  }
}

TEST(Optim, AdamWFollowsItsFormula) {
  const Tensor x = parameter();
  AdamW optimizer({x}, {.lr = 0.1, .beta1 = 0.8, .beta2 = 0.9, .eps = 0.01, .weight_decay = 0.3});
  double expected = 2;
  double mean = 0;
  double square = 0;
  for (int step = 1; step <= 5; ++step) {
    const double gradient = 2 * expected;
    mean = 0.8 * mean + 0.2 * gradient;
    square = 0.9 * square + 0.1 * gradient * gradient;
    const double deviation = std::sqrt(square / (1 - std::pow(0.9, step)));
    expected -= 0.1 * (0.3 * expected + mean / (1 - std::pow(0.8, step)) / (deviation + 0.01));
    EXPECT_NEAR(descend(optimizer, x), expected, 1e-12);
  }
}

TEST(Optim, LeavesAParameterWithoutAGradientAlone) {
  const Tensor used = parameter();
  const Tensor unused = parameter();
  AdamW optimizer({used, unused});
  EXPECT_LT(descend(optimizer, used), 2);
  EXPECT_EQ(unused.item().to<double>(), 2);
}

TEST(Optim, RefusesBadParametersAndOptions) {
  const Tensor x = parameter();
  EXPECT_THROW(SGD({x, x}), Error);
  EXPECT_THROW(SGD({x * 2}), Error);
  EXPECT_THROW(SGD({x}, {.nesterov = true}), Error);
  EXPECT_THROW(AdamW({x}, {.beta2 = 1}), Error);
  AdamW optimizer({x});
  optimizer.options.lr = NAN;
  EXPECT_THROW(optimizer.step(), Error);
}

}  // namespace
}  // namespace sampan::optim
