#include "backends/cpu/pointwise/chain.h"

#include "schema/activation.h"
#include "schema/arithmetic.h"
#include "schema/unary.h"

#define SAMPAN_SIMD_FILE "backends/cpu/pointwise/chain.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles this file for each target.
#include "backends/cpu/pointwise/tile-inl.h"
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;

/// Enough vectors to pay for choosing a link's code.
constexpr int kBlock = 8;

template <int kVectors, class At>
HWY_INLINE void run_block(Span<Link> links, At at) {
  const Tag<float> d;
  V values[kVectors];
  const auto each = [&](const auto& f) SAMPAN_BODY {
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) f(values[i], i * kLanes<float>);
  };
  each([&](V& value, int64_t) SAMPAN_BODY { value = hn::Zero(d); });
  for (const Link& link : links) {
    float* const data = link.data;
    const auto with = [&](const auto& f) SAMPAN_BODY {
      if (link.repeated) {
        const V number = hn::Set(d, link.number);
        each([&](V& value, int64_t) SAMPAN_BODY { value = f(value, number); });
      } else {
        each([&](V& value, int64_t i) SAMPAN_BODY { value = f(value, at.load(data + i)); });
      }
    };
    // clang-format off
    switch (link.kind) {
      using enum Link::Kind;
      case Load: with([](V, V b) SAMPAN_BODY { return b; }); break;
      case Add: with([](V a, V b) SAMPAN_BODY { return a + b; }); break;
      case Multiply: with([](V a, V b) SAMPAN_BODY { return a * b; }); break;
      case Subtract: with([](V a, V b) SAMPAN_BODY { return a - b; }); break;
      case SubtractFrom: with([](V a, V b) SAMPAN_BODY { return b - a; }); break;
      case Divide: with([](V a, V b) SAMPAN_BODY { return a / b; }); break;
      case DivideInto: with([](V a, V b) SAMPAN_BODY { return b / a; }); break;
      case Negate: each([](V& a, int64_t) SAMPAN_BODY { a = hn::Neg(a); }); break;
      case Rectify: each([&](V& a, int64_t) SAMPAN_BODY { a = larger(a, hn::Zero(d)); }); break;
      case Store: each([&](V& a, int64_t i) SAMPAN_BODY { at.store(a, data + i); }); break;
    }
    // clang-format on
  }
}

void run_chain(Span<Link> links, int64_t length) {
  int64_t done = 0;
  for (; done + kBlock * kLanes<float> <= length; done += kBlock * kLanes<float>) {
    run_block<kBlock>(links, WholeVector<float>{done});
  }
  sweep<float>(done, length, [&](auto at) SAMPAN_BODY { run_block<1>(links, at); });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

std::optional<Link::Kind> link_for(const Op& op, size_t arity) {
  if (arity > 2) return std::nullopt;
  if (&op == &op::Add::op) return Link::Kind::Add;
  if (&op == &op::Mul::op) return Link::Kind::Multiply;
  if (&op == &op::Sub::op) return Link::Kind::Subtract;
  if (&op == &op::TrueDivide::op) return Link::Kind::Divide;
  if (&op == &op::Neg::op) return Link::Kind::Negate;
  return &op == &op::Relu::op ? std::optional(Link::Kind::Rectify) : std::nullopt;
}

Link::Kind mirrored(Link::Kind kind) {
  if (kind == Link::Kind::Subtract) return Link::Kind::SubtractFrom;
  return kind == Link::Kind::Divide ? Link::Kind::DivideInto : kind;
}

void run_chain(Span<Link> links, int64_t length) { SAMPAN_DISPATCH(run_chain)(links, length); }

}  // namespace sampan::cpu
#endif
