// Runs a plan.
#include "core/profiler.h"
#include "graph/plan.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"
#include "sampan/error.h"

namespace sampan::graph {
namespace {

void run_kernel(Device device, const Call& call, Outputs outputs) {
  const profiler::Scope profiled("compiled::", call.op.name, call.inputs);
  try {
    call.op.kernels[static_cast<size_t>(device.type)].run(call, outputs);
  } catch (Error& error) {
    error.blame(call.op.name);
    throw;
  }
}

/// The part of each view that a node works on: all of it, or one chunk of a band.
struct Part {
  const Band* band = nullptr;
  size_t chunk = 0;

  int64_t extent(const View& view) const {
    return view.extents()[view.axis] / band->cuts.back() *
           (band->cuts[chunk + 1] - band->cuts[chunk]);
  }

  int64_t offset(const View& view) const {
    const int64_t own = view.layout.offset.value();
    if (view.partial) return own + static_cast<int64_t>(chunk) * view.count();
    if (view.axis < 0 || band->locals[view.buffer].scratch != kNone) return own;
    return own + view.extents()[view.axis] / band->cuts.back() * band->cuts[chunk] *
                     view.steps()[view.axis];
  }
};

void run_node(const Node& node, Span<Ref<Storage>> storages, Span<Scalar> numbers, Part part) {
  if (node.loop) {
    const profiler::Scope profiled("compiled::", "fused_loop");
    SmallVector<LoopArray, 16> arrays;
    for_each_tensor(node, [&](const View& view, bool) {
      arrays.push_back({storages[view.buffer].get(), part.offset(view), view.steps().data()});
    });
    Ints extents = node.outputs[0].extents();
    if (part.band != nullptr) extents[0] = part.extent(node.outputs[0]);
    return node.loop->kernel->run(extents, arrays, numbers);
  }
  with_call(
      node,
      [&](const View& view, Layout& layout) {
        layout.offset = part.offset(view);
        if (view.axis >= 0) layout.shape[view.axis] = part.extent(view);
        return storages[view.buffer];
      },
      numbers, [&](const Call& call, Outputs outputs) { run_kernel(node.device, call, outputs); });
}

void run_band(const Band& band, Span<Ref<Storage>> buffers, Span<Scalar> numbers) {
  // Kernels count their writes to a storage, which several threads must not do at once. So what a
  // band writes is counted here, and kernels get other storage over the same bytes.
  std::vector<std::byte*> written(band.locals.size());
  for (size_t i = 0; i < band.locals.size(); ++i) {
    const Band::Local& local = band.locals[i];
    if (local.written && local.scratch == kNone) written[i] = buffers[local.buffer]->mutable_data();
  }
  int64_t scratch_bytes = 0;
  for (const int64_t bytes : band.scratch_bytes) scratch_bytes += round_up(bytes, 64);

  const auto run_chunks = [&](int64_t begin, int64_t end) {
    const Scratch<std::byte> scratch(scratch_bytes);
    SmallVector<Ref<Storage>, 16> slots;
    std::byte* next = scratch.data();
    for (const int64_t bytes : band.scratch_bytes) {
      slots.push_back(Storage::borrow(std::exchange(next, next + round_up(bytes, 64)), bytes, {}));
    }
    SmallVector<Ref<Storage>, 64> storages;
    for (size_t i = 0; i < band.locals.size(); ++i) {
      const Band::Local& local = band.locals[i];
      const Ref<Storage>& own = buffers[local.buffer];
      storages.push_back(local.scratch != kNone ? slots[local.scratch]
                         : local.written        ? Storage::borrow(written[i], own->nbytes(), {})
                                                : own);
    }
    for (auto chunk = static_cast<size_t>(begin); chunk < static_cast<size_t>(end); ++chunk) {
      for (const Node& node : band.nodes) run_node(node, storages, numbers, {&band, chunk});
    }
  };
  // With too few chunks to go round, the kernels divide each among the threads.
  const auto chunks = static_cast<int64_t>(band.cuts.size()) - 1;
  if (2 * chunks <= available_threads()) return run_chunks(0, chunks);
  parallel_for(chunks, 1, run_chunks);
}

}  // namespace

void with_call(const Node& node, FunctionRef<Ref<Storage>(const View&, Layout&)> storage_of,
               Span<Scalar> numbers, FunctionRef<void(const Call&, Outputs)> use) {
  const auto tensor_of = [&](const View& view) {
    if (!view.is_tensor()) return view.defined() ? Tensor::number(numbers[view.number]) : Tensor();
    Layout layout = view.layout;
    Ref<Storage> storage = storage_of(view, layout);
    auto impl = Ref<TensorImpl>::make(std::move(storage), std::move(layout), node.device);
    impl->is_conj = view.conj;
    impl->is_neg = view.neg;
    return Tensor(std::move(impl));
  };
  SmallVector<Tensor, 8> inputs;
  Tensors outputs;
  if (node.is_copy()) inputs.push_back(tensor_of(node.outputs[0]));
  for (const View& view : node.inputs) inputs.push_back(tensor_of(view));
  if (!node.op->mutates) {
    for (const View& view : node.outputs) outputs.push_back(tensor_of(view));
  }
  SmallVector<Attr, 8> attrs = Span<Attr>(node.attrs);
  for (size_t i = 0; i < node.attr_numbers.size(); ++i) {
    if (node.attr_numbers[i] != kNone) attrs[i] = numbers[node.attr_numbers[i]];
  }
  use({*node.op, inputs, attrs}, outputs);
}

void run(const Plan& plan, std::vector<Ref<Storage>>& buffers, Span<Scalar> numbers) {
  const Graph& graph = plan.graph;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    for (const auto [id, donor] : plan.steps[i].births) {
      const Buffer& buffer = graph.buffers[id];
      if (buffers[id]) continue;
      buffers[id] =
          donor != kNone ? buffers[donor] : Storage::allocate(buffer.bytes, buffer.device);
    }
    if (node.band) {
      run_band(*node.band, buffers, numbers);
    } else {
      run_node(node, buffers, numbers, {});
    }
    for (const uint32_t id : plan.steps[i].deaths) buffers[id] = {};
  }
}

}  // namespace sampan::graph
