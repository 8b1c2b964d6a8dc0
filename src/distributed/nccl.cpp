// Collectives between GPUs, by NCCL or RCCL.
#include "core/check.h"
#include "distributed/device_link.h"
#include "distributed/nccl_api.h"
#include "runtime/library.h"

namespace sampan::distributed {
namespace {

struct Nccl {
  /// A process has one vendor's GPUs. The second file is that of NVIDIA's wheel.
  static const Nccl& of(const accel::Runtime& runtime) {
    static const Nccl& nccl = *new Nccl{
        runtime.properties().driver_version.starts_with("HIP")
            ? Library("SAMPAN_RCCL_LIBRARY", {"librccl.so.1", "/opt/rocm/lib/librccl.so.1"})
            : Library("SAMPAN_NCCL_LIBRARY",
                      {"libnccl.so.2", "$ORIGIN/../../nvidia/nccl/lib/libnccl.so.2"})};
    return nccl;
  }

  template <class Function>
  Function* find(const char* name) const {
    Function* function = nullptr;
    library.find(function, name);
    return function;
  }

  void check(int status) const {
    SAMPAN_CHECK(status == 0, RuntimeError, "NCCL failed: {}", error_text(status));
  }

  Library library;
#define SAMPAN_FIELD(name, ...) int (*name)(__VA_ARGS__) = find<int(__VA_ARGS__)>(#name);
  SAMPAN_NCCL_FUNCTIONS(SAMPAN_FIELD)
#undef SAMPAN_FIELD
  int (*begin_group)() = find<int()>("ncclGroupStart");
  int (*end_group)() = find<int()>("ncclGroupEnd");
  const char* (*error_text)(int) = find<const char*(int)>("ncclGetErrorString");
};

int type_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? kNcclFloat16 : kNcclBFloat16;
  if (is_floating(dtype)) return dtype == DType::Float32 ? kNcclFloat32 : kNcclFloat64;
  return dtype == DType::Int32 ? kNcclInt32 : kNcclInt64;
}

class NcclLink final : public DeviceLink {
 public:
  NcclLink(const std::shared_ptr<Members>& group, accel::Runtime& runtime, const Nccl& nccl,
           NcclId id)
      : DeviceLink(*group, runtime), nccl_(nccl) {
    // Any call makes the device this thread's, which is how NCCL learns of it.
    runtime.accelerator().is_idle(stream);
    nccl.check(nccl.ncclCommInitRank(&communicator_, ranks_, id, rank_));
  }

  bool widens_halves() const override { return false; }
  void enqueue(const Exchange& exchange, const Buffers& buffers, DType dtype) const override {
    nccl_.check(start(exchange, buffers, dtype));
  }
  void poll() const override {
    int status = 0;
    nccl_.check(nccl_.ncclCommGetAsyncError(communicator_, &status));
    nccl_.check(status);
  }
  void close() override { nccl_.check(nccl_.ncclCommDestroy(communicator_)); }

 private:
  int start(const Exchange& exchange, const Buffers& buffers, DType dtype) const {
    void* const all = communicator_;
    const std::byte* const from = buffers.sent;
    std::byte* const to = buffers.received;
    const int64_t count = exchange.kind == Kind::ReduceScatter || from == nullptr
                              ? buffers.received_count
                              : buffers.sent_count;
    const size_t bytes = count * itemsize(dtype);
    const size_t reals = is_complex(dtype) ? 2 * count : count;
    const int type = type_of(real_dtype(dtype));
    constexpr int kOps[] = {kNcclSum, kNcclAvg, kNcclProduct, kNcclMin, kNcclMax};
    const int op = kOps[static_cast<size_t>(exchange.op)];
    switch (exchange.kind) {
      case Kind::AllReduce:
        return nccl_.ncclAllReduce(from, to, reals, type, op, all, stream);
      case Kind::Broadcast:
        // The root's own memory is not written when it is given as both.
        return nccl_.ncclBroadcast(from, to != nullptr ? to : const_cast<std::byte*>(from), bytes,
                                   kNcclUInt8, exchange.peer, all, stream);
      case Kind::Reduce:
        return nccl_.ncclReduce(from, to, reals, type, op, exchange.peer, all, stream);
      case Kind::AllGather:
        return nccl_.ncclAllGather(from, to, bytes, kNcclUInt8, all, stream);
      case Kind::ReduceScatter:
        return nccl_.ncclReduceScatter(from, to, reals, type, op, all, stream);
      default:
        return enqueue_pairs(exchange, buffers, dtype);
    }
  }

  /// Gather, scatter and all_to_all, as messages that go together.
  int enqueue_pairs(const Exchange& exchange, const Buffers& buffers, DType dtype) const {
    const auto post = [&](auto call, bool outgoing) {
      const std::vector<Message> all = messages(exchange, buffers, dtype, outgoing);
      for (int peer = 0; peer < ranks_; ++peer) {
        if (all[peer].bytes == 0) continue;
        nccl_.check(call(all[peer].data, all[peer].bytes, kNcclUInt8, peer, communicator_, stream));
      }
    };
    nccl_.check(nccl_.begin_group());
    post(nccl_.ncclSend, true);
    post(nccl_.ncclRecv, false);
    return nccl_.end_group();
  }

  const Nccl& nccl_;
  void* communicator_ = nullptr;
};

}  // namespace

std::shared_ptr<DeviceLink> link_by_nccl(const std::shared_ptr<Members>& group,
                                         accel::Runtime& runtime) {
  const Nccl& nccl = Nccl::of(runtime);
  NcclId id{};
  if (group->rank == 0) nccl.check(nccl.ncclGetUniqueId(&id));
  share_identity(group, &id, sizeof(id));
  return std::make_shared<NcclLink>(group, runtime, nccl, id);
}

}  // namespace sampan::distributed
