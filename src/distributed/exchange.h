// What a collective or a message is to move, and the flat buffers that it moves it in.
#pragma once

#include <memory>
#include <string>

#include "distributed/task.h"

namespace sampan::distributed {

enum class Kind : uint8_t {
  Barrier,
  AllReduce,
  Broadcast,
  Reduce,
  AllGather,
  Gather,
  Scatter,
  ReduceScatter,
  AllToAll,
  Send,
  Recv,
};

/// Its arguments have been checked.
struct Exchange {
  bool reduces() const {
    return kind == Kind::AllReduce || kind == Kind::Reduce || kind == Kind::ReduceScatter;
  }

  Device device() const;
  /// The dtype that travels. Some MPIs saturate the sums of small integers, so those are widened.
  DType wire_dtype(bool widens_halves) const;

  Kind kind;
  /// What every rank must agree on.
  std::string signature;
  /// The elements of each list follow one another in row-major order.
  Tensors inputs = {};
  Tensors outputs = {};
  /// The root, or the other end of a message; -1 is any rank.
  int peer = -1;
  ReduceOp op = ReduceOp::Sum;
  int tag = 0;
  /// The inputs may change as soon as it has started, and using the output waits for it.
  bool is_functional = false;
};

/// "float32[2, 3]"
std::string describe(Span<Tensor> tensors);

// Those that both the group's methods and the operations start.
Exchange all_reduce_exchange(Span<Tensor> outputs, Span<Tensor> inputs, ReduceOp op);
Exchange broadcast_exchange(Span<Tensor> outputs, Span<Tensor> inputs, int root,
                            const Members& group);
Exchange all_gather_exchange(Span<Tensor> parts, const Tensor& input);
Exchange reduce_scatter_exchange(const Tensor& output, Span<Tensor> parts, ReduceOp op);

Work start(const std::shared_ptr<Members>& group, const Exchange& exchange);
/// A barrier that fails unless every rank gives the same text.
Work agree(const std::shared_ptr<Members>& group, std::string signature);

/// An exchange's tensors as two runs of elements on their device: their own memory where it will
/// do. Where a rank's input has a place in its output, it is copied there and nothing else is sent.
class Buffers {
 public:
  /// Reads the inputs.
  Buffers(const Exchange& exchange, int rank, DType dtype);

  /// Makes the two runs copies in host memory, if they are on an accelerator.
  void move_to_host();
  /// What a group of one rank does in place of sending.
  void loop_back() const;
  /// Fills the outputs, even while they are owed. For tensors on the CPU, any thread may call it.
  void deliver() const;

  /// Each is null if it has no elements.
  const std::byte* sent = nullptr;
  std::byte* received = nullptr;
  int64_t sent_count = 0;
  int64_t received_count = 0;

 private:
  Tensors outputs_;
  /// Stand-ins for the outputs, unless `received` is their own memory.
  Tensors targets_;
  Tensor flat_;
  Tensor source_;
  Device device_;
  DType dtype_;
  Tensor flat_on_host_;
};

/// Only checks that the ranks agree on it.
std::shared_ptr<Task> make_rehearsal(const std::shared_ptr<Members>& group,
                                     const Exchange& exchange);
std::shared_ptr<Task> make_mpi_task(const std::shared_ptr<Members>& group,
                                    const Exchange& exchange);

/// Whether NCCL or a plug-in's own collectives take it.
bool suits_device(const Members& group, const Exchange& exchange);
/// The ranks must have agreed on it.
std::shared_ptr<Task> make_device_task(const std::shared_ptr<Members>& group,
                                       const Exchange& exchange);
void close_link(Members& group);

}  // namespace sampan::distributed
