// The collectives of a plug-in.
#include "distributed/device_link.h"
#include "sampan/plugin.h"

namespace sampan::distributed {
namespace {

/// A contiguous vector, for the length of a call.
class Vector {
 public:
  Vector(const std::byte* data, int64_t count, DType dtype)
      : count_(count),
        tensor_{
            const_cast<std::byte*>(data), static_cast<SampanDType>(dtype), 1, &count_, &step_, 0} {}
  Vector(const Vector&) = delete;
  Vector& operator=(const Vector&) = delete;

  operator const SampanTensor*() const { return &tensor_; }

 private:
  int64_t count_;
  int64_t step_ = 1;
  SampanTensor tensor_;
};

class PluginLink final : public DeviceLink {
 public:
  PluginLink(const std::shared_ptr<Members>& group, accel::Runtime& runtime)
      : DeviceLink(*group, runtime) {
    uint8_t identity[128] = {};
    if (rank_ == 0) check(functions().make_identity(identity));
    share_identity(group, identity, sizeof(identity));
    check(functions().create(identity, rank_, ranks_, &communicator_));
  }

  bool widens_halves() const override { return true; }
  void close() override { check(functions().destroy(communicator_)); }

  void enqueue(const Exchange& exchange, const Buffers& buffers, DType dtype) const override {
    const DType unit = exchange.reduces() ? real_dtype(dtype) : DType::UInt8;
    const int64_t units = itemsize(dtype) / itemsize(unit);
    const Vector from(buffers.sent, buffers.sent_count * units, unit);
    const Vector to(buffers.received, buffers.received_count * units, unit);
    constexpr SampanReduction kWays[] = {SAMPAN_SUM, SAMPAN_AVERAGE, SAMPAN_PRODUCT, SAMPAN_MINIMUM,
                                         SAMPAN_MAXIMUM};
    const SampanReduction how = kWays[static_cast<size_t>(exchange.op)];
    if (buffers.sent_count == 0 && buffers.received_count == 0) return;
    switch (exchange.kind) {
      case Kind::AllReduce:
        return call(functions().all_reduce, to, from, how);
      case Kind::Broadcast:
        return call(functions().broadcast, buffers.received != nullptr ? to : from, exchange.peer);
      case Kind::AllGather:
        return call(functions().all_gather, to, from);
      case Kind::ReduceScatter:
        return call(functions().reduce_scatter, to, from, how);
      default:
        return exchange_pairs(messages(exchange, buffers, dtype, true),
                              messages(exchange, buffers, dtype, false));
    }
  }

 private:
  const SampanCollectives& functions() const { return *runtime.accelerator().collectives(); }
  void check(SampanStatus status) const { runtime.accelerator().check_collective(status); }

  template <class Function, class... Args>
  void call(Function function, const Args&... args) const {
    check(function(communicator_, static_cast<SampanStream>(stream), args...));
  }

  /// Every rank meets its partners in one order, and the lower sends first, so none waits for ever.
  void exchange_pairs(const std::vector<Message>& out, const std::vector<Message>& in) const {
    for (int peer = 0; peer < ranks_; ++peer) {
      if (peer == rank_ && out[peer].bytes != 0) {
        runtime.accelerator().copy(stream, in[peer].data, out[peer].data, out[peer].bytes,
                                   accel::Direction::Within);
      }
      for (const bool sends : {rank_ < peer, rank_ >= peer}) {
        const Message& message = sends ? out[peer] : in[peer];
        if (peer == rank_ || message.bytes == 0) continue;
        call(sends ? functions().send : functions().receive,
             Vector(message.data, static_cast<int64_t>(message.bytes), DType::UInt8), peer);
      }
    }
  }

  SampanCommunicator communicator_ = nullptr;
};

}  // namespace

std::shared_ptr<DeviceLink> link_by_plugin(const std::shared_ptr<Members>& group,
                                           accel::Runtime& runtime) {
  return std::make_shared<PluginLink>(group, runtime);
}

}  // namespace sampan::distributed
