#include "runtime/derived_cache.h"

#include <gtest/gtest.h>

#include <vector>

namespace sampan {
namespace {

/// Never written, so it takes no pages.
Tensor hundred_mebibytes() { return Tensor::allocate({{100 << 20}, DType::UInt8}); }

/// How many of the weights have a form kept, on the last of many passes over them.
int kept_after_passes(const std::vector<Tensor>& weights, int& builds) {
  int kept = 0;
  for (int pass = 0; pass < 40; ++pass) {
    kept = 0;
    for (const Tensor& weight : weights) {
      kept += cached_form(weight, {0}, [&] { return ++builds, hundred_mebibytes(); }).defined();
    }
  }
  return kept;
}

TEST(DerivedCache, WeightsInUseStayAndIdleOnesGiveWay) {
  std::vector<Tensor> large(5);
  for (Tensor& weight : large) weight = hundred_mebibytes();
  int builds = 0;
  EXPECT_EQ(kept_after_passes(large, builds), 3);
  EXPECT_EQ(builds, 3);
  EXPECT_EQ(kept_after_passes({hundred_mebibytes(), hundred_mebibytes()}, builds), 2);
  EXPECT_EQ(builds, 5);
}

}  // namespace
}  // namespace sampan
