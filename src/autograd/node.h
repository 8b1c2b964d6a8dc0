// The tape: a graph of nodes, each of which turns its outputs' gradients into its inputs'.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "autograd/anomaly.h"
#include "autograd/node_mutex.h"
#include "autograd/saved.h"
#include "sampan/autograd.h"

namespace sampan::autograd {

/// One output of a node; with no node, a tensor that needs no gradient.
struct Edge {
  Ref<Node> node;
  uint32_t output = 0;

  friend bool operator==(const Edge&, const Edge&) = default;
};

class Node : public RefCounted {
 public:
  struct Hook {
    Hook(uint32_t output, GradHook run, Ref<Accumulator> retainer)
        : output(output), run(std::move(run)), retainer(std::move(retainer)) {}

    uint32_t output;
    GradHook run;
    /// Set in place of `run` by retain_grad(); such hooks go last.
    Ref<Accumulator> retainer;
    /// On an accumulator: it runs once the gradient has been added, and is given none.
    bool follows_add = false;
    std::atomic<bool> removed = false;
  };

  Node();
  ~Node() override;

  virtual std::string name() const = 0;
  /// At least one of `grads` is defined. Returns one gradient per input, as a derivative rule does.
  virtual Grads backward(Tensors grads, Span<bool> needed) = 0;
  /// Frees what was saved, after the last pass.
  virtual void release() {}

  /// Appends an input, which is undefined or constant where there is no `edge`.
  void add_input(const Tensor& input, Edge edge);

  /// Returns a function that removes the hook.
  std::function<void()> add_hook(std::shared_ptr<Hook> hook);
  /// The hooks that have not been removed, in the order to run them.
  std::vector<std::shared_ptr<Hook>> hooks();
  /// Removed ones too, and releases none: for a garbage collector.
  std::vector<std::shared_ptr<Hook>> all_hooks();
  bool has_hooks() const { return has_hooks_.load(std::memory_order_relaxed); }

  SmallVector<Edge, 2> edges;
  SmallVector<Backward::Input, 2> inputs;
  /// Larger than that of any node that this one can reach.
  uint64_t sequence;
  uint32_t output_count = 1;
  /// It was made under compile, so a backward pass through it is compiled too.
  bool compiled;
  /// A bit for each of the first inputs that is a host tensor without dimensions. Such a one goes
  /// with any device, so its gradient may have to come back.
  uint32_t host_scalars = 0;
  /// Set in anomaly mode.
  Ref<Origin> origin;

 protected:
  /// Several threads may run backward through one node.
  NodeMutex mutex_;

 private:
  std::atomic<bool> has_hooks_ = false;
  std::vector<std::shared_ptr<Hook>> hooks_;
};

/// Where a tensor's gradient ends up. The tensor owns it, and it does not own the tensor, so the
/// two make no cycle.
class Accumulator final : public Node {
 public:
  explicit Accumulator(const Tensor& owner) { follow(owner); }

  std::string name() const override { return "AccumulateGrad"; }
  Grads backward(Tensors grads, Span<bool> needed) override;

  /// Gradients take the layout of the tensor that they belong to.
  void follow(const Tensor& owner);
  void add(Tensor grad);
  Tensor get();
  void set(Tensor grad);

 private:
  void sum(Tensor grad);

  Layout layout_;
  Tensor grad_;
};

/// Runs `f` when the outermost backward() on this thread has accumulated all of its gradients.
void after_backward(std::function<void()> f);
/// Whether there is such a backward() to wait for.
bool is_in_backward();

[[noreturn]] void refuse_second_pass(const Node& node);

/// The node output that receives the gradient of `tensor`.
Edge edge_of(const Tensor& tensor);
void set_history(TensorImpl& tensor, Edge edge);
/// An alias of `values` that has the given history.
Tensor with_history(const Tensor& values, Edge edge);
Accumulator& accumulator_of(const Tensor& tensor);

/// Whether nothing else can see the tensor's memory, so that it may be reused.
bool is_sole_owner(const Tensor& tensor);

}  // namespace sampan::autograd
