#include "sampan/extension.h"

#include <gtest/gtest.h>

#include "sampan/autograd.h"

namespace sampan {
namespace {

constexpr Param kInput = {.name = "input", .type = Param::Type::Tensor};

OperationDefinition squaring(std::string name) {
  return {.name = std::move(name),
          .params = {kInput},
          .infer = [](const Call&) { return Layouts{Layout(ShapeRef(), DType::Float64)}; },
          .kernel =
              [](const Call& c, Outputs out) {
                const double x = *c.inputs[0].data<double>();
                *out[0].mutable_data<double>() = x * x;
              }};
}

Tensor three() { return set_requires_grad(Tensor::from<double>(3.0, {})); }

TEST(Extension, BackwardWithoutADerivativeRaises) {
  const Tensor result = call({define_operation(squaring("test.square")), three(), {}})[0];
  EXPECT_EQ(result.item().to<double>(), 9);
  EXPECT_THROW(backward(result), Error);
  EXPECT_THROW(define_operation(squaring("test.square")), Error);
}

TEST(Extension, TheDerivativeGetsWhatWasSaved) {
  OperationDefinition definition = squaring("test.saving");
  definition.saves_results = true;
  definition.derivative = [](const Call& c, const Backward& b) {
    const double slope = 2 * b.result().item().to<double>() / c.inputs[0].item().to<double>();
    return Grads{Tensor::from<double>(slope, {})};
  };
  const Tensor x = three();
  backward(call({define_operation(definition), x, {}})[0]);
  EXPECT_EQ(get_grad(x).item().to<double>(), 6);
}

TEST(Extension, BadDefinitionsAreRefused) {
  for (const char* name : {"", "square", "a.b.c", "a.", "_a.b", "a::b"}) {
    EXPECT_THROW(define_operation(squaring(name)), Error) << name;
  }
  OperationDefinition definition = squaring("test.bad");
  definition.params = {kInput, kInput};
  EXPECT_THROW(define_operation(definition), Error);
  definition.params = {{.name = "list", .type = Param::Type::Tensors}, kInput};
  EXPECT_THROW(define_operation(definition), Error);
  EXPECT_THROW(define_operation({.name = "test.bad"}), Error);
  EXPECT_THROW(defined_operation("test.bad"), Error);

  definition.params = {kInput};
  definition.results = 2;
  EXPECT_THROW(call({define_operation(definition), three(), {}}), Error);
}

}  // namespace
}  // namespace sampan
