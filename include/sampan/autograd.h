// Reverse-mode differentiation, to any order.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sampan/op.h"

namespace sampan {

/// Whether operations on this thread record their history.
bool is_grad_enabled();
void set_grad_enabled(bool enabled);

/// Turns recording on or off until the end of the scope.
class GradMode {
 public:
  explicit GradMode(bool enabled) : saved_(is_grad_enabled()) { set_grad_enabled(enabled); }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { set_grad_enabled(saved_); }

 private:
  bool saved_;
};

/// Makes a tensor without history a leaf that collects a gradient, or stops that. Returns it.
Tensor set_requires_grad(Tensor tensor, bool requires_grad = true);
/// Whether the tensor is not the result of a recorded operation.
bool is_leaf(const Tensor& tensor);
/// Drops the tensor's history and stops it requiring a gradient.
void detach_(const Tensor& tensor);

/// What backward() has accumulated; undefined if nothing.
Tensor get_grad(const Tensor& tensor);
void set_grad(const Tensor& tensor, const Tensor& grad);
/// Makes backward() accumulate a gradient for a tensor that is not a leaf.
void retain_grad(const Tensor& tensor);

/// Points `tensor` at the storage and layout of `data`, keeping its identity and its gradient.
void set_data(const Tensor& tensor, const Tensor& data);

/// Sees a tensor's gradient, and returns one to use instead or an undefined tensor.
using GradHook = std::function<Tensor(const Tensor&)>;
/// Returns a function that removes the hook.
std::function<void()> register_hook(const Tensor& tensor, GradHook hook);

struct GradOptions {
  /// Keep the saved tensors for another pass. By default, as `create_graph`.
  std::optional<bool> retain_graph = std::nullopt;
  /// Record the pass itself, so that its results can be differentiated.
  bool create_graph = false;
  /// grad() gives an undefined tensor, and no error, for an input that the outputs do not use.
  bool allow_unused = false;
};

/// Adds the gradient of `outputs` to that of each leaf, or of each of `inputs` if there are any.
/// `grad_outputs` weighs the outputs; one of a single element may have none.
void backward(Span<Tensor> outputs, Span<Tensor> grad_outputs = {}, Span<Tensor> inputs = {},
              const GradOptions& options = {});

/// The gradient of `outputs` with respect to each of `inputs`.
Tensors grad(Span<Tensor> outputs, Span<Tensor> inputs, Span<Tensor> grad_outputs = {},
             const GradOptions& options = {});

/// A computation that ran with gradients off, and its derivative.
struct CustomFunction {
  std::string name;
  /// Both may have undefined entries.
  Tensors inputs;
  Tensors outputs;
  /// Handed to `backward`, after a check that they have not been overwritten.
  Tensors saved;
  /// The inputs that the computation overwrote, which are among the outputs too.
  Tensors dirty;
  Tensors non_differentiable;
  /// Pass zeros, and not an undefined tensor, as the gradient of an output that was not used.
  bool materialize_grads = true;
  /// Returns one gradient per input.
  std::function<Grads(Span<Tensor> grads, Span<Tensor> saved, Span<bool> needed)> backward;
};

/// Returns the function's outputs, with it as their history.
Tensors record_function(CustomFunction function);

}  // namespace sampan
