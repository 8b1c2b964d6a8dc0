// Averages a gradient and sums a tensor over the ranks, with the public headers alone.
#include <cstdio>

#include "sampan/autograd.h"
#include "sampan/distributed.h"
#include "sampan/operators.h"
#include "sampan/ops/creation.h"

int main() {
  using namespace sampan;
  const distributed::Group world = distributed::init();
  const Tensor weight = set_requires_grad(ones({1}));
  distributed::GradientAverager averager(weight, world);
  const Tensor own = ones({1}) + world.rank();
  averager.expect_backward();
  backward(weight * own);
  world.all_reduce(own).wait();
  std::printf("gradient %g, total %g\n", get_grad(weight).item().to<double>(),
              own.item().to<double>());
}
