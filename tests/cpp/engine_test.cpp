// Threads with no interpreter's lock between them, for ThreadSanitizer above all.
#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "sampan/autograd.h"
#include "sampan/compile.h"
#include "sampan/operators.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

constexpr int kThreads = 4;
constexpr int kRounds = 50;
constexpr int64_t kCount = 40000;

/// The leaf's gradient for each element and pass, when all threads run `pass` again and again.
template <class Pass>
double collected(const Tensor& leaf, const Pass& pass) {
  std::vector<std::jthread> threads(kThreads);
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < kRounds; ++round) pass();
    });
  }
  threads.clear();
  return mean(get_grad(leaf)).item().to<double>() / (kThreads * kRounds);
}

Tensor threes() { return set_requires_grad(full({kCount}, 3.0, DType::Float64)); }

TEST(Engine, ThreadsShareAGraph) {
  const Tensor x = threes();
  const Tensor square = x * x;
  register_hook(square, [](const Tensor& grad) { return grad + grad; });
  const Tensor loss = sum(square);
  EXPECT_EQ(collected(x, [&] { backward(loss, {}, {}, {.retain_graph = true}); }), 12);
}

TEST(Engine, ThreadsShareALeafAndItsView) {
  const Tensor x = threes();
  const Tensor rows = view(x, {2, kCount / 2});
  const auto pass = [&] { backward(sum(rows * rows), {}, {}, {.retain_graph = true}); };
  EXPECT_EQ(collected(x, pass), 6);
}

TEST(Engine, ThreadsShareALeafInCompiledCode) {
  const Tensor x = threes();
  const auto pass = [&] {
    CompileScope scope;
    const Tensor loss = sum(x * x * x);
    scope.finish();
    backward(loss);
  };
  EXPECT_EQ(collected(x, pass), 27);
}

}  // namespace
}  // namespace sampan
