// Collectives as operations: their kernels, which serve every device, and the functions over them.
#include "core/spine.h"
#include "distributed/exchange.h"
#include "ops/collective.h"
#include "ops/rules.h"
#include "sampan/autograd.h"
#include "sampan/ops/norm.h"
#include "sampan/ops/reduction.h"
#include "schema/collective.h"

namespace sampan::distributed {
namespace {

void launch(const Group& group, Exchange exchange) {
  exchange.is_functional = true;
  start(group.members(), exchange);
}

Group sized_group(std::string_view name, int64_t size) {
  Group group = Group::named(name);
  SAMPAN_CHECK(group.size() == size, RuntimeError,
               "the call was recorded for {} ranks, but group '{}' has {}", size, name,
               group.size());
  return group;
}

void run_all_reduce(const op::RawCommAllReduce& a, Outputs out) {
  launch(Group::named(a.group_name),
         all_reduce_exchange(out, a.tensors, parse_reduce_op(a.reduce_op)));
}

void run_broadcast(const op::RawCommBroadcast& a, Outputs out) {
  const Group group = Group::named(a.group_name);
  const auto root = static_cast<int>(std::clamp<int64_t>(a.root, INT32_MIN, INT32_MAX));
  launch(group, broadcast_exchange(out, a.tensors, root, *group.members()));
}

void run_all_gather(const op::RawCommAllGather& a, Outputs out) {
  launch(sized_group(a.group_name, a.group_size), all_gather_exchange(out, a.input));
}

void run_reduce_scatter(const op::RawCommReduceScatter& a, Outputs out) {
  launch(sized_group(a.group_name, a.group_size),
         reduce_scatter_exchange(out[0], a.input, parse_reduce_op(a.reduce_op)));
}

void run_wait(const op::RawCommWaitTensor& a, Outputs /*out*/) { a.input.storage()->data(); }

[[maybe_unused]] const bool kRegistered = [] {
  for (size_t i = 0; i < kDeviceTypeCount; ++i) {
    const auto type = static_cast<DeviceType>(i);
    if (type == DeviceType::Meta) continue;
    register_kernel<op::RawCommAllReduce, run_all_reduce>(type);
    register_kernel<op::RawCommBroadcast, run_broadcast>(type);
    register_kernel<op::RawCommAllGather, run_all_gather>(type);
    register_kernel<op::RawCommReduceScatter, run_reduce_scatter>(type);
    register_kernel<op::RawCommWaitTensor, run_wait>(type);
  }
  return true;
}();

template <class F>
auto blaming(std::string_view name, F f) {
  try {
    return f();
  } catch (Error& error) {
    error.blame(name);
    throw;
  }
}

void write_back(Span<Tensor> tensors, const Tensor& joined) {
  const Tensors parts = take_apart(functional::wait_tensor(joined), tensors);
  for (size_t i = 0; i < tensors.size(); ++i) copy_(tensors[i], parts[i]);
}

}  // namespace

namespace functional {

Tensor all_reduce(const Tensor& input, ReduceOp op, const Group& group) {
  return blaming("all_reduce", [&] { return _comm_all_reduce(input, name(op), group.name()); });
}

Tensor all_gather(const Tensor& input, const Group& group) {
  return blaming("all_gather", [&] { return _comm_all_gather(input, group.size(), group.name()); });
}

Tensor reduce_scatter(const Tensor& input, ReduceOp op, const Group& group) {
  return blaming("reduce_scatter",
                 [&] { return _comm_reduce_scatter(input, name(op), group.size(), group.name()); });
}

Tensor wait_tensor(const Tensor& tensor) {
  // Inside a function transform, the first use does the waiting.
  if (spine_state().transform == nullptr) {
    blaming("wait_tensor", [&] { _comm_wait_tensor(tensor); });
  }
  return tensor;
}

void all_reduce_(Span<Tensor> tensors, ReduceOp op, const Group& group) {
  if (spine_state().recorder == nullptr) return group.all_reduce(tensors, op).wait();
  const GradMode no_grad(false);
  blaming("all_reduce",
          [&] { write_back(tensors, _comm_all_reduce(tensors, name(op), group.name())); });
}

void broadcast_(Span<Tensor> tensors, int root, const Group& group) {
  if (spine_state().recorder == nullptr) return group.broadcast(tensors, root).wait();
  const GradMode no_grad(false);
  blaming("broadcast", [&] {
    const Tensor joined = _comm_broadcast(tensors, root, group.name());
    // An exported program may be loaded by any rank.
    if (root != group.rank() || spine_state().exporting) write_back(tensors, joined);
  });
}

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, double momentum, double eps,
                  const Group& group) {
  return blaming("SyncBatchNorm", [&] {
    require_floating(input);
    SAMPAN_CHECK(input.dim() >= 2, ValueError, "expected at least 2D input, got shape {}",
                 input.shape());
    SAMPAN_CHECK(!running_mean.defined() || running_mean.numel() == input.size(1), RuntimeError,
                 "running_mean has shape {}, but the input has {} channels", running_mean.shape(),
                 input.size(1));
    Ints dims{0};
    for (int64_t dim = 2; dim < input.dim(); ++dim) dims.push_back(dim);
    const Tensor x = widen(input);
    const SymInt own_count = x.size(0) * product(x.shape().drop_first(2));
    const Tensor own_mean = sum(x, dims, true) / (own_count == 0 ? SymInt(1) : own_count);
    // Squares about each rank's own mean, so that a large mean costs no digits.
    const Tensor own_squares = sum(square(x - own_mean), dims);
    const Tensor own = stack({flatten(own_mean), own_squares, zeros_like(own_squares) + own_count});

    const Tensor all = all_gather(unsqueeze(own, 0), group);
    const Tensor means = select(all, 1, 0);
    const Tensor counts = detach(select(all, 1, 2));
    const Tensor count = sum(counts, 0);
    const Tensor mean = sum(means * counts, 0) / clamp(count, 1);
    const Tensor squares = sum(select(all, 1, 1) + counts * square(means - mean), 0);
    const Tensor output = sampan::batch_norm(x, mean, squares / clamp(count, 1), widen(weight),
                                             widen(bias), false, 0, eps);
    if (running_mean.defined() && !spine_state().recomputing) {
      const GradMode no_grad(false);
      const Tensor share = clamp(count - 1, 0, 1) * momentum;
      add_(running_mean, (mean - running_mean) * share);
      add_(running_var, (squares / clamp(count - 1, 1) - running_var) * share);
    }
    return to(output, input.dtype());
  });
}

}  // namespace functional
}  // namespace sampan::distributed
