// The way from the spine to an accelerator's kernels, and the operations that need none.
#include "backends/accelerator/dispatch.h"

#include "backends/accelerator/fallback.h"
#include "core/check.h"
#include "core/collective.h"
#include "core/geometry.h"
#include "core/registry.h"
#include "core/spine.h"
#include "runtime/device/capture.h"
#include "runtime/device/generator.h"
#include "schema/creation.h"
#include "schema/random.h"
#include "schema/transfer.h"

namespace sampan::accel {
namespace {

Platform& platform_of(Device device) { return static_cast<Platform&>(backend_of(device)); }

/// The stream for work on these tensors, whose storage a graph in the making keeps.
Stream& stream_for(Runtime& runtime, Span<Tensor> inputs, Outputs outputs) {
  Stream& stream = runtime.current_stream();
  const std::lock_guard lock(runtime.mutex);
  Capture* capture = runtime.capture_of(stream);
  for (const Span<Tensor> tensors : {inputs, outputs}) {
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined() || tensor.device() != runtime.device) continue;
      const auto bit = static_cast<unsigned>(tensor.dtype());
      SAMPAN_CHECK(((runtime.properties().dtypes >> bit) & 1U) != 0, NotImplementedError,
                   "{} has no {} tensors", runtime.device, tensor.dtype());
      if (capture != nullptr) capture->hold(tensor.storage());
    }
  }
  return stream;
}

Device device_of_work(const Call& call, Outputs outputs) {
  for (const Tensor& output : outputs) {
    if (output.defined()) return output.device();
  }
  return call.inputs[0].device();
}

void run_kernel(const Call& call, Outputs outputs) {
  const Device device = device_of_work(call, outputs);
  Platform& platform = platform_of(device);
  if (!platform.accepts(call)) {
    return run_on_cpu(call, outputs, stream_for(runtime_of(device), call.inputs, outputs));
  }
  Tensors written = outputs;
  for_each_input(call.op, call.inputs.size(), [&](size_t i, const Param& param, uint16_t) {
    if (param.mutated) written.push_back(call.inputs[i]);
  });
  with_workspace(device, call.op.name, call.inputs, written,
                 [&] { platform.run(call, outputs, Workspace::current()); });
}

bool accepts_fused(const Call& call) { return platform_of(device_of(call)).accepts(call); }

void copy_with_host(const Tensor& to, const Tensor& from, size_t bytes, bool non_blocking) {
  const bool uploads = from.device() == kCpu;
  const Tensor& host = uploads ? from : to;
  const Tensor& remote = uploads ? to : from;
  Stream& stream = stream_for(runtime_of(remote.device()), remote, {});
  void* const target = to.mutable_data();
  const void* const source = from.data();
  const Direction way = uploads ? Direction::ToDevice : Direction::ToHost;
  if (non_blocking && is_pinned(*host.storage())) {
    stream.copy(target, source, bytes, way);
    return stream.keep_until_done(host.storage());
  }
  if (!uploads) return stream.download(target, source, bytes);
  if (non_blocking) return stream.upload(target, source, bytes);
  stream.runtime.refuse_in_capture("a copy from the host that is not both pinned and non_blocking",
                                   &stream);
  stream.copy(target, source, bytes, way);
  stream.synchronize();
}

void copy_between_devices(const Tensor& to, const Tensor& from, size_t bytes) {
  Stream& giver = stream_for(runtime_of(from.device()), from, {});
  Stream& taker = stream_for(runtime_of(to.device()), to, {});
  for (Stream* stream : {&giver, &taker}) {
    stream->runtime.refuse_in_capture("a copy between devices", stream);
  }
  void* const target = to.mutable_data();
  const void* const source = from.data();
  giver.synchronize();
  if (to.device().type == from.device().type &&
      taker.runtime.accelerator().copy_from_peer(taker.handle, target, giver.runtime.accelerator(),
                                                 source, bytes)) {
    return taker.synchronize();
  }
  const Ref<Storage> staged = taker.runtime.allocate_pinned(bytes);
  giver.download(staged->data(), source, bytes);
  taker.copy(target, staged->data(), bytes, Direction::ToDevice);
  taker.keep_until_done(staged);
}

void transfer(const Tensor& to, const Tensor& from, bool non_blocking) {
  SAMPAN_CHECK(to.device() != from.device(), RuntimeError, "both tensors are on {}", to.device());
  const auto bytes = static_cast<size_t>(to.count() * itemsize(to.dtype()));
  if (bytes == 0) return;
  SAMPAN_CHECK(same_steps(to.layout(), from.layout()), RuntimeError,
               "a tensor of shape {} and strides {} has gaps", from.shape(), from.strides());
  if (to.device() != kCpu && from.device() != kCpu) return copy_between_devices(to, from, bytes);
  copy_with_host(to, from, bytes, non_blocking);
}

void run_transfer(const op::RawTransfer& a, Outputs out) {
  transfer(out[0], a.input, a.non_blocking);
}

void run_transfer_into(const op::RawTransferInto& a, Outputs /*out*/) {
  transfer(a.input, a.source, a.non_blocking);
}

void run_empty(const op::RawEmpty& /*args*/, Outputs /*out*/) {}

void run_key(const op::RawRandomKey& a, Outputs out) {
  Runtime& runtime = runtime_of(out[0].device());
  Stream& stream = stream_for(runtime, {}, out);
  void* const target = out[0].mutable_data();
  const Generator generator = generator_on(runtime.device, a.generator);
  const std::lock_guard lock(runtime.mutex);
  if (Capture* capture = runtime.capture_of(stream)) {
    stream.copy(target, capture->draw(generator), sizeof(Generator::Key), Direction::Within);
  } else {
    const Generator::Key key = generator.next_key();
    stream.upload(target, &key, sizeof(key));
  }
}

bool register_transfers(DeviceType type) noexcept {
  return register_kernel<op::RawTransfer, run_transfer>(type) &&
         register_kernel<op::RawTransferInto, run_transfer_into>(type);
}

[[maybe_unused]] const bool kRegistered = register_transfers(DeviceType::Cpu);

}  // namespace

void with_workspace(Device device, std::string_view operation, Span<Tensor> read,
                    Span<Tensor> written, FunctionRef<void()> queue) {
  // Deferred work may run as bytes are asked for, and must not do so inside the workspace.
  for (const Tensor& tensor : read) {
    if (tensor.defined()) tensor.data();
  }
  for (const Tensor& tensor : written) {
    if (tensor.defined()) tensor.mutable_data();
  }
  const Workspace workspace(stream_for(runtime_of(device), read, written), operation);
  queue();
}

Platform* install_kernels(Platform* platform) noexcept {
  const DeviceType type = platform->type();
  for (const SchemaEntry& entry : all_operations()) {
    auto* const op = const_cast<Op*>(entry.op);
    if (op->infer == nullptr || op->is_view || is_collective(*op)) continue;
    op->kernels[static_cast<size_t>(type)] = {run_kernel, op->composite ? accepts_fused : nullptr};
  }
  register_transfers(type);
  register_kernel<op::RawEmpty, run_empty>(type);
  register_kernel<op::RawRandomKey, run_key>(type);
  return platform;
}

}  // namespace sampan::accel
