#include "distributed/device_link.h"

#include "core/check.h"
#include "runtime/device/platform.h"

namespace sampan::distributed {
namespace {

/// It is queued as it is made, and done once its stream has passed it.
class DeviceTask final : public Task {
 public:
  DeviceTask(const std::shared_ptr<Members>& members, const Exchange& exchange)
      : Task(members, exchange.signature, false),
        link_(members->link),
        dtype_(exchange.wire_dtype(link_->widens_halves())),
        buffers_(exchange, members->rank, dtype_) {
    if (exchange.is_functional) owed = exchange.outputs[0].storage();
    accel::Accelerator& device = link_->runtime.accelerator();
    event_ = device.create_event(false);
    device.record(event_, link_->runtime.current_stream().handle);
    device.make_wait(link_->stream, event_);
    link_->enqueue(exchange, buffers_, dtype_);
    device.record(event_, link_->stream);
  }
  DeviceTask(const DeviceTask&) = delete;
  DeviceTask& operator=(const DeviceTask&) = delete;
  ~DeviceTask() override {
    accel::ignoring_failure([&] { link_->runtime.accelerator().destroy_event(event_); });
  }

  bool is_ready() override {
    link_->poll();
    return link_->runtime.accelerator().has_happened(event_);
  }
  bool step() override {
    // A plug-in reports a failure only to one who waits.
    link_->runtime.accelerator().wait_for_event(event_);
    return true;
  }

 private:
  void finish() override { buffers_.deliver(); }

  const std::shared_ptr<DeviceLink> link_;
  const DType dtype_;
  const Buffers buffers_;
  accel::Handle event_ = nullptr;
};

}  // namespace

std::vector<DeviceLink::Message> DeviceLink::messages(const Exchange& exchange,
                                                      const Buffers& buffers, DType dtype,
                                                      bool outgoing) const {
  const Tensors& tensors = outgoing ? exchange.inputs : exchange.outputs;
  const bool rooted = exchange.kind == (outgoing ? Kind::Gather : Kind::Scatter);
  const int64_t total = outgoing ? buffers.sent_count : buffers.received_count;
  const int partners = tensors.empty() ? 0 : rooted ? 1 : ranks_;
  std::byte* data = outgoing ? const_cast<std::byte*>(buffers.sent) : buffers.received;
  std::vector<Message> all(ranks_);
  for (int i = 0; i < partners; ++i) {
    const int64_t count = exchange.kind == Kind::AllToAll ? tensors[i].count() : total / partners;
    const size_t bytes = count * itemsize(dtype);
    all[rooted ? exchange.peer : i] = {std::exchange(data, data + bytes), bytes};
  }
  return all;
}

void share_identity(const std::shared_ptr<Members>& group, void* identity, int64_t bytes) {
  const Tensor shared = Tensor::over(Storage::borrow(identity, bytes, {}), {{bytes}, DType::UInt8});
  Group(group).broadcast(shared, 0).wait();
}

bool suits_device(const Members& group, const Exchange& exchange) {
  const Device device = exchange.device();
  if (!group.use_nccl || group.size() == 1 || !is_accelerator(device) ||
      exchange.kind >= Kind::Send || exchange.op >= ReduceOp::BitAnd) {
    return false;
  }
  return device.type == DeviceType::Cuda ||
         (exchange.kind != Kind::Reduce &&
          accel::runtime_of(device).accelerator().collectives() != nullptr);
}

std::shared_ptr<Task> make_device_task(const std::shared_ptr<Members>& group,
                                       const Exchange& exchange) {
  accel::Runtime& runtime = accel::runtime_of(exchange.device());
  if (!group->link) {
    const bool is_gpu = runtime.device.type == DeviceType::Cuda;
    group->link = is_gpu ? link_by_nccl(group, runtime) : link_by_plugin(group, runtime);
  }
  SAMPAN_CHECK(&group->link->runtime == &runtime, RuntimeError,
               "group '{}' has been used on {}, so it cannot take tensors on {}", group->name,
               group->link->runtime.device, runtime.device);
  return std::make_shared<DeviceTask>(group, exchange);
}

void close_link(Members& group) {
  if (const auto link = std::exchange(group.link, nullptr)) link->close();
}

}  // namespace sampan::distributed
