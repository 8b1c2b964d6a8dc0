// Optimizers for C++ programs. They run the same kernels as those of sampan.optim in Python.
#pragma once

#include <vector>

#include "sampan/tensor.h"

namespace sampan::optim {

class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient.
  void step();
  /// Drops every parameter's gradient.
  void zero_grad();

 protected:
  /// The parameters must be distinct floating-point leaves.
  explicit Optimizer(const std::vector<Tensor>& parameters);

 private:
  virtual void check_options() const = 0;
  /// `state` belongs to the parameter, and is empty at first.
  virtual void update(const Tensor& parameter, const Tensor& grad, Tensors& state) const = 0;

  struct Slot {
    Tensor parameter;
    Tensors state;
  };
  std::vector<Slot> slots_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Gradient descent, with momentum if asked for.
class SGD final : public Optimizer {
 public:
  explicit SGD(const std::vector<Tensor>& parameters, const SGDOptions& options = {})
      : Optimizer(parameters), options(options) {
    check_options();
  }

  /// May change between steps.
  SGDOptions options;

 private:
  void check_options() const override;
  void update(const Tensor& parameter, const Tensor& grad, Tensors& state) const override;
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

/// Adam, with weight decay applied to the parameters and not through their gradients.
class AdamW final : public Optimizer {
 public:
  explicit AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options = {})
      : Optimizer(parameters), options(options) {
    check_options();
  }

  /// May change between steps.
  AdamWOptions options;

 private:
  void check_options() const override;
  void update(const Tensor& parameter, const Tensor& grad, Tensors& state) const override;
};

}  // namespace sampan::optim
