// The spine: how an operation is described, and the one function that every call goes through.
// The generator writes an Op and a struct of named arguments for each entry of ops/*.yaml.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "sampan/generator.h"
#include "sampan/tensor.h"

namespace sampan {

/// An argument that is not a tensor.
class Attr {
 public:
  Attr() = default;
  template <std::convertible_to<Scalar> T>
  Attr(T number) : value_(Scalar(number)) {}
  Attr(DType dtype) : Attr(static_cast<int64_t>(dtype)) {}
  Attr(MemoryFormat format) : Attr(static_cast<int64_t>(format)) {}
  Attr(Device device) : value_(device) {}
  Attr(ShapeRef sizes) : value_(Shape(sizes)) {}
  Attr(IntRef values) : value_(to_shape(values)) {}
  Attr(std::string_view text) : value_(std::string(text)) {}
  Attr(const Generator& generator) : value_(generator) {}
  template <class T>
  Attr(const std::optional<T>& value) : Attr(value ? Attr(*value) : Attr()) {}

  bool is_none() const { return value_.index() == 0; }
  bool is_device() const { return std::holds_alternative<Device>(value_); }

  template <class T>
  T as() const {
    if constexpr (std::is_arithmetic_v<T>) {
      return std::get<Scalar>(value_).to<T>();
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(as<int64_t>());
    } else if constexpr (std::is_same_v<T, SymInt>) {
      return std::get<Scalar>(value_).size();
    } else if constexpr (std::is_same_v<T, ShapeRef>) {
      return std::get<Shape>(value_);
    } else if constexpr (std::is_same_v<T, IntRef>) {
      return concrete(std::get<Shape>(value_));
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      return std::get<std::string>(value_);
    } else {
      return std::get<T>(value_);
    }
  }
  template <class T>
  std::optional<T> as_optional() const {
    return is_none() ? std::nullopt : std::optional<T>(as<T>());
  }
  /// Calls `f` with what it holds: a std::monostate, Scalar, Device, Shape, string or Generator.
  template <class F>
  decltype(auto) visit(F&& f) const {
    return std::visit(std::forward<F>(f), value_);
  }

 private:
  std::variant<std::monostate, Scalar, Device, Shape, std::string, Generator> value_;
};

using Attrs = SmallVector<Attr, 2>;
using Layouts = SmallVector<Layout, 3>;
/// The tensors that a kernel fills, allocated as its shape rule said.
using Outputs = Span<Tensor>;

struct Op;
class Batch;

/// One use of an operation. `inputs` has the tensor arguments in order (undefined where an optional
/// one is absent; a list of tensors is the tail), and `attrs` the others.
struct Call {
  const Op& op;
  Span<Tensor> inputs;
  Span<Attr> attrs;
  /// A tensor that is about to be overwritten with the result. The result may use its memory.
  const Tensor* into = nullptr;
};

/// What a derivative rule knows besides the operation's arguments. Of those, the tensors that the
/// schema's `grad` did not ask for are undefined, but can still be passed to the functions here.
class Backward {
 public:
  struct Input {
    Shape shape;
    DType dtype;
  };

  Backward(Span<Tensor> slots, Span<Input> inputs, Span<bool> needed, Span<Tensor> results,
           Span<Tensor> grads)
      : slots_(slots), inputs_(inputs), needed_(needed), results_(results), grads_(grads) {}

  /// The gradient of an output. With several outputs, it is undefined for those not used.
  const Tensor& grad(size_t output = 0) const { return grads_[output]; }
  Span<Tensor> grads() const { return grads_; }
  const Tensor& result(size_t output = 0) const { return results_[output]; }

  bool needs(const Tensor& argument) const { return needed_[index(argument)]; }
  ShapeRef shape(const Tensor& argument) const { return inputs_[index(argument)].shape; }
  DType dtype(const Tensor& argument) const { return inputs_[index(argument)].dtype; }

 private:
  size_t index(const Tensor& argument) const {
    return static_cast<size_t>(&argument - slots_.data());
  }

  Span<Tensor> slots_;
  Span<Input> inputs_;
  Span<bool> needed_;
  Span<Tensor> results_;
  Span<Tensor> grads_;
};

/// A derivative's result: one per tensor argument, in order; undefined or left off where there is
/// none. The engine sums away broadcast dimensions and casts to the argument's dtype.
using Grads = Tensors;

struct Param {
  enum class Type : uint8_t {
    Tensor,
    Operand,
    Tensors,
    Bool,
    Int,
    Float,
    Scalar,
    Ints,
    DType,
    Device,
    MemoryFormat,
    String,
    Generator,
  };

  std::string_view name;
  Type type;
  bool optional = false;
  bool keyword_only = false;
  /// Null where the argument is required.
  Attr (*default_value)() = nullptr;

  // For tensors; the masks have one bit per tensor parameter or per output.
  bool mutated = false;
  bool differentiable = false;
  uint16_t reads_inputs = 0;
  uint16_t reads_results = 0;
  /// Inputs that the derivative uses if they are still unchanged, and can do without.
  uint16_t prefers_inputs = 0;

  bool is_tensor() const { return type <= Type::Tensors; }
};

struct Kernel {
  void (*run)(const Call&, Outputs) = nullptr;
  /// Optional, for fused operations: where it says no, the composite runs.
  bool (*accepts)(const Call&) = nullptr;
};

/// What autocast does to an operation's floating-point inputs.
enum class Precision : uint8_t { Keep, Lower, Float32, Widest };

/// What an operation does with complex tensors.
enum class ComplexRule : uint8_t {
  Refused,
  /// Its derivative is written as for real numbers, and autograd adds the conjugates.
  Holomorphic,
  /// Its derivative is right for complex tensors as it stands.
  Explicit,
};

struct Op {
  std::string_view name;
  Span<Param> params;

  /// Checks the arguments and describes the outputs. Composites have none.
  Layouts (*infer)(const Call&) = nullptr;
  /// The operation in terms of others. Primitives have none; fused operations have both.
  Tensors (*composite)(const Call&) = nullptr;
  Grads (*derivative)(const Call&, const Backward&) = nullptr;
  /// The operation on a batch of arguments at once. Without one, vmap loops.
  Tensors (*batched)(const Call&, const Batch&) = nullptr;

  /// The outputs share the first input's storage, and no kernel runs.
  bool is_view = false;
  /// Each output element depends only on the inputs' elements at its position.
  bool is_pointwise = false;
  /// The kernel is right when its output is its first input.
  bool updates_first = false;
  bool mutates = false;
  /// The derivative cannot itself be differentiated, so higher orders use the composite's.
  bool first_order = false;
  /// The kernel may raise because of the values that it meets, so it is never deferred.
  bool checks_values = false;
  /// It only moves elements, so it takes the bits dtypes.
  bool takes_bits = false;
  /// The kernel reads the conj and neg bits itself.
  bool takes_lazy = false;
  ComplexRule complex = ComplexRule::Refused;
  Precision autocast = Precision::Keep;
  /// Outputs from this one on (statistics, indices) carry no gradient.
  uint8_t differentiable_outputs = UINT8_MAX;

  std::array<Kernel, kDeviceTypeCount> kernels{};
};

Tensors call(const Call& call);

/// Runs the operation and writes its result into `target`: the in-place forms.
const Tensor& call_into(const Tensor& target, const Op& op, Span<Tensor> inputs, Span<Attr> attrs);

/// For the generated functions: a required tensor was undefined.
[[noreturn]] void refuse_undefined(const Op& op, std::string_view parameter);

/// Makes `run(const Args&, Outputs)` the kernel of the operation Args on a type of device.
template <class Args, auto run, auto accepts = nullptr>
bool register_kernel(DeviceType device) noexcept {
  Kernel& kernel = Args::op.kernels[static_cast<size_t>(device)];
  kernel.run = [](const Call& c, Outputs out) { run(Args::unpack(c), out); };
  if constexpr (!std::is_null_pointer_v<decltype(accepts)>) {
    kernel.accepts = [](const Call& c) -> bool { return accepts(Args::unpack(c)); };
  }
  return true;
}

}  // namespace sampan
