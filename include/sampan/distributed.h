// Collectives among the processes that mpiexec or srun started. docs/distributed.md says more.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/tensor.h"

namespace sampan::distributed {

struct Members;
class Task;

using Seconds = std::chrono::duration<double>;

enum class ReduceOp : uint8_t { Sum, Avg, Product, Min, Max, BitAnd, BitOr, BitXor };

/// Reads "sum", "avg", "product", "min", "max", "band", "bor" or "bxor".
ReduceOp parse_reduce_op(std::string_view text);
std::string_view name(ReduceOp op);

/// A collective or a message that has started. Its tensors must be left alone until it is done.
class Work {
 public:
  explicit Work(std::shared_ptr<Task> task) : task_(std::move(task)) {}

  /// Throws if it failed, or takes longer than `timeout`, which is the group's by default.
  void wait(std::optional<Seconds> timeout = {}) const;
  /// Throws as wait() does.
  bool is_done() const;
  /// For a finished recv: the sender's rank in the group.
  int source() const;

 private:
  std::shared_ptr<Task> task_;
};

/// Some of the job's processes, this one among them. All must call the same collectives in the
/// same order. Ranks here count within the group. Tensors may have any strides.
class Group {
 public:
  explicit Group(std::shared_ptr<Members> members) : members_(std::move(members)) {}
  static Group named(std::string_view name);

  /// The same on every member, and in every run that makes its groups in the same order.
  const std::string& name() const;
  int rank() const;
  int size() const;
  /// Each member's rank in the world.
  const std::vector<int>& ranks() const;

  [[nodiscard]] Work barrier() const;
  /// These two take several tensors of one dtype and device in one message.
  [[nodiscard]] Work all_reduce(Span<Tensor> tensors, ReduceOp op = ReduceOp::Sum) const;
  [[nodiscard]] Work broadcast(Span<Tensor> tensors, int root) const;
  [[nodiscard]] Work reduce(const Tensor& tensor, int root, ReduceOp op = ReduceOp::Sum) const;

  // `parts` has a tensor for each rank, or is one tensor that joins or stacks them along its first
  // dimension. For gather and scatter, only the root has any.
  [[nodiscard]] Work all_gather(Span<Tensor> parts, const Tensor& input) const;
  [[nodiscard]] Work gather(Span<Tensor> parts, const Tensor& input, int root) const;
  [[nodiscard]] Work scatter(const Tensor& output, Span<Tensor> parts, int root) const;
  [[nodiscard]] Work reduce_scatter(const Tensor& output, Span<Tensor> parts,
                                    ReduceOp op = ReduceOp::Sum) const;
  /// Sends inputs[r] to rank r, and receives outputs[r] from it. Their sizes may differ.
  [[nodiscard]] Work all_to_all(Span<Tensor> outputs, Span<Tensor> inputs) const;

  [[nodiscard]] Work send(const Tensor& tensor, int to, int tag = 0) const;
  /// From any rank, if none is given.
  [[nodiscard]] Work recv(const Tensor& tensor, std::optional<int> from, int tag = 0) const;

  /// The same members, with an order of collectives of their own. The first call is collective.
  Group twin() const;
  /// Waits for what has started. Destroying the world destroys every group.
  void destroy() const;

  const std::shared_ptr<Members>& members() const { return members_; }

 private:
  std::shared_ptr<Members> members_;
};

struct Options {
  Seconds timeout = std::chrono::minutes(30);
  /// What the caller takes them to be. It is an error if MPI says otherwise.
  std::optional<int> rank = {};
  std::optional<int> size = {};
  /// Tensors on "cuda" go through NCCL or RCCL, and not through host memory.
  bool use_nccl = true;
  /// An MPICH to try before the system's.
  std::string mpich_library = {};
};

/// Joins the job, and returns the group of all its processes. A process that no launcher started is
/// a job of one, and loads no MPI. From now on, exiting with a failure ends every rank.
Group init(const Options& options = {});

/// Every process of the world calls it, with the same ranks. Those left out get nothing.
std::optional<Group> new_group(std::vector<int> ranks, std::optional<Seconds> timeout = {},
                               std::optional<bool> use_nccl = {});

/// Collectives that are operations: compile and export record them, and gradients flow through
/// them. They return at once, and the first use of the result waits.
namespace functional {

Tensor all_reduce(const Tensor& input, ReduceOp op, const Group& group);
/// The ranks' tensors, joined along the first dimension.
Tensor all_gather(const Tensor& input, const Group& group);
/// This rank's share, along the first dimension, of the reduction.
Tensor reduce_scatter(const Tensor& input, ReduceOp op, const Group& group);
/// Returns its argument, once that has arrived.
Tensor wait_tensor(const Tensor& tensor);

/// As the group's own, but they wait, and compile and export record them.
void all_reduce_(Span<Tensor> tensors, ReduceOp op, const Group& group);
void broadcast_(Span<Tensor> tensors, int root, const Group& group);

/// Batch normalisation in training, with the statistics of every rank's input.
Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, double momentum, double eps,
                  const Group& group);

}  // namespace functional

struct AveragingOptions {
  int64_t bucket_bytes = int64_t{25} << 20;
  /// Gradients become views of their bucket, which saves copying them back.
  bool as_views = false;
};

/// Data-parallel training: averages the parameters' gradients over a group while backward runs.
class GradientAverager {
 public:
  /// Backward is expected to reach the last parameters first.
  GradientAverager(Span<Tensor> parameters, const Group& group,
                   const AveragingOptions& options = {});

  /// Whether the next backward pass that reaches a parameter averages. Each such pass clears it.
  void expect_backward(bool averages = true);

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace sampan::distributed
