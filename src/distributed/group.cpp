// A group's collectives: their arguments are checked and described here.
#include <algorithm>

#include "core/check.h"
#include "core/collective.h"
#include "core/spine.h"
#include "distributed/engine.h"
#include "distributed/exchange.h"
#include "ops/collective.h"
#include "ops/in_place.h"
#include "runtime/device/platform.h"

namespace sampan::distributed {
namespace {

void require_member(int rank, const Members& group) {
  SAMPAN_CHECK(rank >= 0 && rank < group.size(), ValueError,
               "group '{}' has {} ranks, so there is no rank {}", group.name, group.size(), rank);
}

void require_peer(int rank, const Members& group) {
  require_member(rank, group);
  SAMPAN_CHECK(rank != group.rank, ValueError, "rank {} cannot exchange a message with itself",
               group.ranks[rank]);
}

void require_tag(int tag) {
  SAMPAN_CHECK(tag >= 0 && tag < 1 << 20, ValueError, "tag must be from 0 to {}, but it is {}",
               (1 << 20) - 1, tag);
}

void require_usable(Span<Tensor> some, Span<Tensor> others = {}) {
  Tensors all = some;
  all.append(others);
  require_alike(all);
  for (const Tensor& tensor : all) {
    SAMPAN_CHECK(!tensor.is_meta(), RuntimeError, "a meta tensor has no values to exchange");
    SAMPAN_CHECK(!tensor.impl().wrapping, RuntimeError,
                 "inside a function transform, use the functional collectives");
  }
}

void require_parts(Span<Tensor> parts, const Tensor& one, const Members& group) {
  require_usable(parts, one);
  const auto is_like_one = [&](const Tensor& part) { return part.shape() == one.shape(); };
  if (std::ssize(parts) == group.size() && std::ranges::all_of(parts, is_like_one)) return;
  Shape stacked = one.shape();
  Shape joined = one.dim() == 0 ? Shape{1} : stacked;
  stacked.insert(0, group.size());
  joined[0] = joined[0] * group.size();
  const auto is_whole = [&](ShapeRef shape) {
    return shape == ShapeRef(stacked) || shape == ShapeRef(joined) ||
           (shape.size() == 1 && shape[0] == product(joined));
  };
  const Tensor& odd = *std::min(std::ranges::find_if_not(parts, is_like_one), &parts.back());
  SAMPAN_CHECK(parts.size() == 1 && is_whole(parts[0].shape()), RuntimeError,
               "{} ranks need as many tensors of shape {}, or one of shape {}, but got {}, with "
               "shape {}",
               group.size(), one.shape(), joined, parts.size(), odd.shape());
}

void require_rooted_parts(Span<Tensor> parts, const Tensor& one, int root, const Members& group) {
  require_member(root, group);
  if (root == group.rank) return require_parts(parts, one, group);
  require_usable(one);
  SAMPAN_CHECK(parts.empty(), ValueError, "only the root, rank {}, may give a list of tensors",
               group.ranks[root]);
}

/// Starts what `make` describes.
template <class Make>
Work begin(std::string_view name, const std::shared_ptr<Members>& group, Make make) {
  try {
    const Exchange exchange = make();
    for (const Tensor& output : exchange.outputs) require_distinct_elements(output);
    Work work = start(group, exchange);
    for (const Tensor& output : exchange.outputs) output.version().bump();
    return work;
  } catch (Error& error) {
    error.blame(name);
    throw;
  }
}

}  // namespace

std::string describe(Span<Tensor> tensors) {
  std::string all(name(tensors[0].dtype()));
  for (const Tensor& tensor : tensors) all += text("{}", tensor.shape());
  return all;
}

Exchange all_reduce_exchange(Span<Tensor> outputs, Span<Tensor> inputs, ReduceOp op) {
  return {Kind::AllReduce,
          text("all_reduce({}, {})", name(op), describe(inputs)),
          inputs,
          outputs,
          -1,
          op};
}

Exchange broadcast_exchange(Span<Tensor> outputs, Span<Tensor> inputs, int root,
                            const Members& group) {
  require_member(root, group);
  return {Kind::Broadcast, text("broadcast(from {}, {})", group.ranks[root], describe(inputs)),
          root == group.rank ? inputs : Span<Tensor>(), outputs, root};
}

Exchange all_gather_exchange(Span<Tensor> parts, const Tensor& input) {
  return {Kind::AllGather, text("all_gather({})", describe(input)), {input}, parts};
}

Exchange reduce_scatter_exchange(const Tensor& output, Span<Tensor> parts, ReduceOp op) {
  std::string signature = text("reduce_scatter({}, {} each)", name(op), describe(output));
  return {Kind::ReduceScatter, std::move(signature), parts, {output}, -1, op};
}

Work start(const std::shared_ptr<Members>& group, const Exchange& exchange) {
  SAMPAN_CHECK(!spine_state().exporting, RuntimeError,
               "cannot export {}; a program holds only the functional collectives, and a blocking "
               "all_reduce or broadcast",
               exchange.signature);
  issue_backlog();
  if (is_accelerator(exchange.device())) {
    accel::runtime_of(exchange.device()).refuse_in_capture("a collective");
  }
  const auto launch = [](std::shared_ptr<Task> task) {
    Engine::instance().start(task);
    return Work(std::move(task));
  };
  if (!suits_device(*group, exchange)) return launch(make_mpi_task(group, exchange));
  Exchange marked = exchange;
  marked.signature +=
      exchange.device().type == DeviceType::Cuda ? " through NCCL" : " through the plug-in";
  launch(make_rehearsal(group, marked)).wait();
  return launch(make_device_task(group, marked));
}

Work agree(const std::shared_ptr<Members>& group, std::string signature) {
  return start(group, {Kind::Barrier, std::move(signature)});
}

void Work::wait(std::optional<Seconds> timeout) const {
  issue_backlog();  // another rank may need those before it can get here
  Engine::instance().wait(*task_, timeout.value_or(task_->group->timeout));
}

bool Work::is_done() const {
  issue_backlog();
  return Engine::instance().is_done(*task_);
}

int Work::source() const { return task_->peer; }

const std::string& Group::name() const { return members_->name; }
int Group::rank() const { return members_->rank; }
int Group::size() const { return members_->size(); }
const std::vector<int>& Group::ranks() const { return members_->ranks; }

Work Group::barrier() const { return agree(members_, "barrier()"); }

Work Group::all_reduce(Span<Tensor> tensors, ReduceOp op) const {
  return begin("all_reduce", members_, [&] {
    require_usable(tensors);
    require_reducible(tensors[0].dtype(), op);
    return all_reduce_exchange(tensors, tensors, op);
  });
}

Work Group::broadcast(Span<Tensor> tensors, int root) const {
  return begin("broadcast", members_, [&] {
    require_usable(tensors);
    const bool sends = root == rank() && size() > 1;
    return broadcast_exchange(sends ? Span<Tensor>() : tensors, tensors, root, *members_);
  });
}

Work Group::reduce(const Tensor& tensor, int root, ReduceOp op) const {
  return begin("reduce", members_, [&]() -> Exchange {
    require_usable(tensor);
    require_member(root, *members_);
    require_reducible(tensor.dtype(), op);
    std::string signature =
        text("reduce({}, to {}, {})", distributed::name(op), ranks()[root], describe(tensor));
    const Tensors outputs = root == rank() ? Tensors{tensor} : Tensors();
    return {Kind::Reduce, std::move(signature), {tensor}, outputs, root, op};
  });
}

Work Group::all_gather(Span<Tensor> parts, const Tensor& input) const {
  return begin("all_gather", members_, [&] {
    require_parts(parts, input, *members_);
    return all_gather_exchange(parts, input);
  });
}

Work Group::gather(Span<Tensor> parts, const Tensor& input, int root) const {
  return begin("gather", members_, [&]() -> Exchange {
    require_rooted_parts(parts, input, root, *members_);
    std::string signature = text("gather(to {}, {})", ranks()[root], describe(input));
    return {Kind::Gather, std::move(signature), {input}, parts, root};
  });
}

Work Group::scatter(const Tensor& output, Span<Tensor> parts, int root) const {
  return begin("scatter", members_, [&]() -> Exchange {
    require_rooted_parts(parts, output, root, *members_);
    std::string signature = text("scatter(from {}, {} each)", ranks()[root], describe(output));
    return {Kind::Scatter, std::move(signature), parts, {output}, root};
  });
}

Work Group::reduce_scatter(const Tensor& output, Span<Tensor> parts, ReduceOp op) const {
  return begin("reduce_scatter", members_, [&] {
    require_parts(parts, output, *members_);
    require_reducible(output.dtype(), op);
    return reduce_scatter_exchange(output, parts, op);
  });
}

Work Group::all_to_all(Span<Tensor> outputs, Span<Tensor> inputs) const {
  return begin("all_to_all", members_, [&]() -> Exchange {
    SAMPAN_CHECK(std::ssize(inputs) == size() && std::ssize(outputs) == size(), RuntimeError,
                 "{} ranks need as many inputs and outputs, but got {} and {}", size(),
                 inputs.size(), outputs.size());
    require_usable(inputs, outputs);
    SAMPAN_CHECK(inputs[rank()].shape() == outputs[rank()].shape(), RuntimeError,
                 "rank {} sends itself shape {}, but expects {}", ranks()[rank()],
                 inputs[rank()].shape(), outputs[rank()].shape());
    return {Kind::AllToAll, text("all_to_all({})", inputs[0].dtype()), inputs, outputs};
  });
}

Work Group::send(const Tensor& tensor, int to, int tag) const {
  return begin("send", members_, [&]() -> Exchange {
    require_usable(tensor);
    require_peer(to, *members_);
    require_tag(tag);
    std::string signature = text("send(to {}, tag {}, {})", ranks()[to], tag, describe(tensor));
    return {Kind::Send, std::move(signature), {tensor}, {}, to, {}, tag};
  });
}

Work Group::recv(const Tensor& tensor, std::optional<int> from, int tag) const {
  return begin("recv", members_, [&]() -> Exchange {
    require_usable(tensor);
    if (from || size() == 1) require_peer(from.value_or(0), *members_);
    require_tag(tag);
    const std::string sender = from ? std::to_string(ranks()[*from]) : "any";
    std::string signature = text("recv(from {}, tag {}, {})", sender, tag, describe(tensor));
    return {Kind::Recv, std::move(signature), {}, {tensor}, from.value_or(-1), {}, tag};
  });
}

}  // namespace sampan::distributed
