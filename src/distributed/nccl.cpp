// Collectives between GPUs. The ranks first agree over MPI, and then each queues NCCL's kernel on a
// stream of the group's own, so that it runs beside the caller's later work.
#include "core/check.h"
#include "distributed/exchange.h"
#include "distributed/nccl_api.h"
#include "runtime/device/platform.h"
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

}  // namespace

struct NcclLink {
  accel::Runtime& runtime;
  const Nccl& nccl;
  accel::Handle stream;
  void* communicator = nullptr;
};

namespace {

/// The first call for a group is collective.
const NcclLink& link_of(const std::shared_ptr<Members>& group, accel::Runtime& runtime) {
  if (!group->nccl) {
    const Nccl& nccl = Nccl::of(runtime);
    NcclId id{};
    if (group->rank == 0) nccl.check(nccl.ncclGetUniqueId(&id));
    const Tensor bytes =
        Tensor::over(Storage::borrow(&id, sizeof id, {}), {{kNcclIdBytes}, DType::UInt8});
    Group(group).broadcast(bytes, 0).wait();
    // Making the stream also makes the device this thread's, which is how NCCL learns of it.
    NcclLink link{runtime, nccl, runtime.accelerator().create_stream()};
    nccl.check(nccl.ncclCommInitRank(&link.communicator, group->size(), id, group->rank));
    group->nccl = std::make_shared<NcclLink>(link);
  }
  SAMPAN_CHECK(&group->nccl->runtime == &runtime, RuntimeError,
               "group '{}' has been used on {}, so it cannot take tensors on {}", group->name,
               group->nccl->runtime.device, runtime.device);
  return *group->nccl;
}

/// It is queued as it is made, and done once its stream has passed it.
class NcclTask final : public Task {
 public:
  NcclTask(const std::shared_ptr<Members>& members, const Exchange& exchange, const NcclLink& link)
      : Task(members, exchange.signature, false),
        link_(link),
        dtype_(exchange.wire_dtype(false)),
        buffers_(exchange, members->rank, dtype_) {
    if (exchange.is_functional) owed = exchange.outputs[0].storage();
    accel::Accelerator& device = link.runtime.accelerator();
    event_ = device.create_event(false);
    device.record(event_, link.runtime.current_stream().handle);
    device.make_wait(link.stream, event_);
    link.nccl.check(enqueue(exchange));
    device.record(event_, link.stream);
  }
  NcclTask(const NcclTask&) = delete;
  NcclTask& operator=(const NcclTask&) = delete;
  ~NcclTask() override {
    accel::ignoring_failure([&] { link_.runtime.accelerator().destroy_event(event_); });
  }

  bool is_ready() override {
    int status = 0;
    link_.nccl.check(link_.nccl.ncclCommGetAsyncError(link_.communicator, &status));
    link_.nccl.check(status);
    return link_.runtime.accelerator().has_happened(event_);
  }
  bool step() override { return true; }

 private:
  void finish() override { buffers_.deliver(); }

  int enqueue(const Exchange& exchange) const {
    const Nccl& nccl = link_.nccl;
    void* const all = link_.communicator;
    void* const stream = link_.stream;
    const std::byte* const from = buffers_.sent;
    std::byte* const to = buffers_.received;
    const int64_t count = exchange.kind == Kind::ReduceScatter || from == nullptr
                              ? buffers_.received_count
                              : buffers_.sent_count;
    const size_t bytes = count * itemsize(dtype_);
    const size_t reals = is_complex(dtype_) ? 2 * count : count;
    const int type = type_of(real_dtype(dtype_));
    constexpr int kOps[] = {kNcclSum, kNcclAvg, kNcclProduct, kNcclMin, kNcclMax};
    const int op = kOps[static_cast<size_t>(exchange.op)];
    switch (exchange.kind) {
      case Kind::AllReduce:
        return nccl.ncclAllReduce(from, to, reals, type, op, all, stream);
      case Kind::Broadcast:
        // The root's own memory is not written when it is given as both.
        return nccl.ncclBroadcast(from, to != nullptr ? to : const_cast<std::byte*>(from), bytes,
                                  kNcclUInt8, exchange.peer, all, stream);
      case Kind::Reduce:
        return nccl.ncclReduce(from, to, reals, type, op, exchange.peer, all, stream);
      case Kind::AllGather:
        return nccl.ncclAllGather(from, to, bytes, kNcclUInt8, all, stream);
      case Kind::ReduceScatter:
        return nccl.ncclReduceScatter(from, to, reals, type, op, all, stream);
      default:
        return enqueue_pairs(exchange);
    }
  }

  /// Gather, scatter and all_to_all, as messages that go together.
  int enqueue_pairs(const Exchange& exchange) const {
    const Nccl& nccl = link_.nccl;
    const auto post = [&](auto call, auto* data, Span<Tensor> tensors, int64_t total, bool rooted) {
      const int partners = tensors.empty() ? 0 : rooted ? 1 : group->size();
      for (int i = 0; i < partners; ++i) {
        const int64_t count =
            exchange.kind == Kind::AllToAll ? tensors[i].count() : total / partners;
        const size_t bytes = count * itemsize(dtype_);
        if (bytes == 0) continue;
        nccl.check(call(std::exchange(data, data + bytes), bytes, kNcclUInt8,
                        rooted ? exchange.peer : i, link_.communicator, link_.stream));
      }
    };
    nccl.check(nccl.begin_group());
    post(nccl.ncclSend, buffers_.sent, exchange.inputs, buffers_.sent_count,
         exchange.kind == Kind::Gather);
    post(nccl.ncclRecv, buffers_.received, exchange.outputs, buffers_.received_count,
         exchange.kind == Kind::Scatter);
    return nccl.end_group();
  }

  const NcclLink link_;
  const DType dtype_;
  const Buffers buffers_;
  accel::Handle event_ = nullptr;
};

}  // namespace

bool suits_nccl(const Members& group, const Exchange& exchange) {
  return group.use_nccl && group.size() > 1 && exchange.device().type == DeviceType::Cuda &&
         exchange.kind < Kind::Send && exchange.op < ReduceOp::BitAnd;
}

std::shared_ptr<Task> make_nccl_task(const std::shared_ptr<Members>& group,
                                     const Exchange& exchange) {
  return std::make_shared<NcclTask>(group, exchange,
                                    link_of(group, accel::runtime_of(exchange.device())));
}

void close_nccl(Members& group) {
  if (const auto link = std::exchange(group.nccl, nullptr)) {
    link->nccl.check(link->nccl.ncclCommDestroy(link->communicator));
  }
}

}  // namespace sampan::distributed
