// Stands in for NCCL and RCCL, on the memory and streams of vendor_double.cpp. The ranks pass
// messages as files. A call runs its stream up to itself and no other, so an input that was not
// ordered before it is not there yet. A call that breaks a documented rule ends the process.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "distributed/nccl_api.h"
#include "sampan/half.h"

#define REQUIRE(condition) \
  ((condition) ||          \
   (std::fprintf(stderr, "%s: broken rule: %s\n", __func__, #condition), std::abort(), false))

namespace {

using namespace sampan::distributed;

struct Communicator {
  std::string path;
  int size;
  int rank;
  /// How many messages have gone to, and come from, each rank.
  std::vector<int> sent = std::vector<int>(size);
  std::vector<int> received = std::vector<int>(size);

  std::string file(int from, int to, int number) const {
    return path + "-" + std::to_string((number * size + from) * size + to);
  }
  void send(const void* data, size_t bytes, int to) {
    const std::string name = file(rank, to, sent.at(to)++);
    FILE* out = std::fopen((name + "~").c_str(), "wb");
    REQUIRE(std::fwrite(data, 1, bytes, out) == bytes && std::fclose(out) == 0);
    std::rename((name + "~").c_str(), name.c_str());
  }
  void receive(void* data, size_t bytes, int from) {
    const std::string name = file(from, rank, received.at(from)++);
    FILE* in = nullptr;
    while ((in = std::fopen(name.c_str(), "rb")) == nullptr) usleep(100);
    REQUIRE(std::fread(data, 1, bytes, in) == bytes && std::fgetc(in) == EOF);
    std::fclose(in);
    std::remove(name.c_str());
  }
};

struct Receipt {
  Communicator* communicator;
  void* data;
  size_t bytes;
  int from;
};

bool in_group = false;
std::vector<Receipt> receipts;
int calls = 0;

Communicator& reach(void* communicator, void* stream) {
  void* driver = dlopen(std::getenv("DOUBLE_DRIVER"), RTLD_NOW | RTLD_NOLOAD);
  void* wait = dlsym(driver, "cuStreamSynchronize");
  reinterpret_cast<int (*)(void*)>(wait ? wait : dlsym(driver, "hipStreamSynchronize"))(stream);
  ++calls;
  return *static_cast<Communicator*>(communicator);
}

template <class T, class Wide = T>
void reduce_as(Communicator& all, const void* from, void* to, size_t count, int op, int root) {
  std::vector<T> part(count);
  std::vector<Wide> total(count);
  all.send(from, count * sizeof(T), root);
  for (int rank = 0; rank < all.size && all.rank == root; ++rank) {
    all.receive(part.data(), count * sizeof(T), rank);
    for (size_t i = 0; i < count; ++i) {
      const Wide x = static_cast<Wide>(part[i]);
      total[i] = rank == 0            ? x
                 : op == kNcclProduct ? total[i] * x
                 : op == kNcclMin     ? std::min(total[i], x)
                 : op == kNcclMax     ? std::max(total[i], x)
                                      : total[i] + x;
      static_cast<T*>(to)[i] = T(op == kNcclAvg ? total[i] / all.size : total[i]);
    }
  }
}

size_t size_of(int type) {
  return type == kNcclFloat16 || type == kNcclBFloat16 ? 2
         : type == kNcclInt32 || type == kNcclFloat32  ? 4
         : type == kNcclUInt8                          ? 1
                                                       : 8;
}

}  // namespace

extern "C" {

int double_calls() { return calls; }

const char* ncclGetErrorString(int) { return "remote process exited"; }
int ncclCommGetAsyncError(void*, int* status) {
  return *status = std::getenv("DOUBLE_LOSES_A_PEER") != nullptr ? 6 : 0, 0;
}
int ncclGetUniqueId(NcclId* id) {
  static int made = 0;
  return std::snprintf(id->bytes, sizeof id->bytes, "/nccl-%d-%d", getpid(), made++), 0;
}
int ncclCommInitRank(void** communicator, int size, NcclId id, int rank) {
  REQUIRE(id.bytes[0] == '/' && rank >= 0 && rank < size);
  *communicator =
      new Communicator{std::getenv("DOUBLE_FOLDER") + std::string(id.bytes), size, rank};
  return 0;
}
int ncclCommDestroy(void* communicator) {
  return delete static_cast<Communicator*>(communicator), 0;
}

int ncclGroupStart() { return in_group = REQUIRE(!in_group), 0; }
int ncclSend(const void* from, size_t count, int type, int peer, void* communicator, void* stream) {
  return REQUIRE(in_group), reach(communicator, stream).send(from, count * size_of(type), peer), 0;
}
int ncclRecv(void* to, size_t count, int type, int peer, void* communicator, void* stream) {
  REQUIRE(in_group);
  return receipts.push_back({&reach(communicator, stream), to, count * size_of(type), peer}), 0;
}
int ncclGroupEnd() {
  for (const Receipt& r : receipts) r.communicator->receive(r.data, r.bytes, r.from);
  return receipts.clear(), in_group = false, 0;
}

int ncclBroadcast(const void* from, void* to, size_t count, int type, int root, void* communicator,
                  void* stream) {
  Communicator& all = reach(communicator, stream);
  for (int rank = 0; rank < all.size && all.rank == root; ++rank) {
    all.send(from, count * size_of(type), rank);
  }
  return all.receive(to, count * size_of(type), root), 0;
}

int ncclReduce(const void* from, void* to, size_t count, int type, int op, int root,
               void* communicator, void* stream) {
  REQUIRE(op >= kNcclSum && op <= kNcclAvg && type != kNcclUInt8);
  const auto reduce = type == kNcclInt32      ? reduce_as<int32_t, int64_t>
                      : type == kNcclInt64    ? reduce_as<int64_t>
                      : type == kNcclFloat16  ? reduce_as<sampan::Half, float>
                      : type == kNcclBFloat16 ? reduce_as<sampan::BFloat16, float>
                      : type == kNcclFloat32  ? reduce_as<float>
                                              : reduce_as<double>;
  return reduce(reach(communicator, stream), from, to, count, op, root), 0;
}

int ncclAllReduce(const void* from, void* to, size_t count, int type, int op, void* communicator,
                  void* stream) {
  ncclReduce(from, to, count, type, op, 0, communicator, stream);
  return ncclBroadcast(to, to, count, type, 0, communicator, stream);
}

int ncclAllGather(const void* from, void* to, size_t count, int type, void* communicator,
                  void* stream) {
  for (int rank = 0; rank < static_cast<Communicator*>(communicator)->size; ++rank) {
    void* const place = static_cast<char*>(to) + rank * count * size_of(type);
    ncclBroadcast(from, place, count, type, rank, communicator, stream);
  }
  return 0;
}

int ncclReduceScatter(const void* from, void* to, size_t count, int type, int op,
                      void* communicator, void* stream) {
  for (int rank = 0; rank < static_cast<Communicator*>(communicator)->size; ++rank) {
    const void* const part = static_cast<const char*>(from) + rank * count * size_of(type);
    ncclReduce(part, to, count, type, op, rank, communicator, stream);
  }
  return 0;
}
}
