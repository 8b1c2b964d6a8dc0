// Stands in for NVIDIA's driver, NVRTC and cuBLAS, or with AMD defined for HIP, hipRTC and rocBLAS.
// It has two devices and serves one thread. Work runs only when something waits for it, so missing
// order shows in the results. A call that breaks a documented rule ends the process, with a
// message. Kernels from its own compiler run on the host, and those from the real ones are skipped,
// after which the host reads only zeros.
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <string>

#include "backends/gpu/drivers/vendor_api.h"
#include "double.h"
#include "sampan/half.h"
#include "simulated_block.h"

namespace {

using namespace sampan::gpu::vendor;

#ifdef AMD
constexpr int kLanes = 64;
constexpr size_t kMostNodes = 2048;
#else
constexpr int kLanes = 32;
constexpr size_t kMostNodes = SIZE_MAX;
#endif
constexpr size_t kMemory = size_t{1} << 30U;
constexpr int kPinned = -1;
constexpr int kLaunchFailure = 701;

using Graph = std::vector<std::function<void()>>;

struct Stream {
  int device;
  std::deque<std::function<void()>> queue = {};
  size_t done = 0;
  Graph* capture = nullptr;

  size_t end() const { return done + queue.size(); }
  void run_to(size_t point) {
    for (; done < point; ++done, queue.pop_front()) queue.front()();
  }
};

struct Event {
  int device;
  bool timed;
  Stream* stream = nullptr;
  size_t point = 0;
};

struct Allocation {
  size_t bytes;
  int owner;
};

struct Function {
  int device;
  void* library;
};

bool initialized = false;
bool has_skipped = false;
int current = -1;
size_t used[2] = {};
std::vector<Stream*> streams;
std::map<const char*, Allocation> allocations;

/// Whether the bytes lie inside one allocation of a device, or of pinned memory.
bool is_in(int owner, const void* data, size_t bytes) {
  const auto* const start = static_cast<const char*>(data);
  auto found = allocations.upper_bound(start);
  if (found-- == allocations.begin()) return false;
  return found->second.owner == owner && start + bytes <= found->first + found->second.bytes;
}

Stream& own_stream(void* handle) {
  REQUIRE(handle != nullptr);  // the legacy default stream
  auto& stream = *static_cast<Stream*>(handle);
  REQUIRE(stream.device == current);
  return stream;
}

Stream& idle_stream(void* handle) {
  REQUIRE(own_stream(handle).capture == nullptr);
  return own_stream(handle);
}

int enqueue(void* handle, std::function<void()> work) {
  Stream& stream = own_stream(handle);
  stream.capture != nullptr ? stream.capture->push_back(work) : stream.queue.push_back(work);
  return 0;
}

int allocate_for(int owner, void** data, size_t bytes) {
  REQUIRE(current >= 0 && bytes > 0);
  if (owner != kPinned && bytes > kMemory - used[owner]) return kOutOfMemory;
  if (owner != kPinned) used[owner] += bytes;
  REQUIRE(posix_memalign(data, 256, bytes) == 0);
  allocations[static_cast<char*>(*data)] = {bytes, owner};
  return 0;
}

int release_from(int owner, void* data) {
  const auto found = allocations.find(static_cast<char*>(data));
  REQUIRE(found != allocations.end() && found->second.owner == owner);
  for (const Stream* stream : streams) REQUIRE(stream->capture == nullptr);
  if (owner != kPinned) used[owner] -= found->second.bytes;
  allocations.erase(found);
  std::free(data);
  return 0;
}

/// Memory must also still be there when the copy runs. Only pinned memory can be captured.
int move(void* stream, void* to, int to_owner, const void* from, int from_owner, size_t bytes) {
  const bool may_be_pageable = own_stream(stream).capture == nullptr;
  const auto work = [=](bool runs) {
    REQUIRE((may_be_pageable && to_owner == kPinned) || is_in(to_owner, to, bytes));
    REQUIRE((may_be_pageable && from_owner == kPinned) || is_in(from_owner, from, bytes));
    if (runs) std::memcpy(to, from, bytes);
  };
  work(false);
  return enqueue(stream, [=] { work(true); });
}

namespace driver {

int initialize(unsigned flags) { return initialized = REQUIRE(flags == 0), 0; }
int version(int* number) { return *number = 12090, 0; }
int count_devices(int* count) { return REQUIRE(initialized), *count = 2, 0; }
int get_device(int* device, int index) {
  return REQUIRE(index >= 0 && index < 2), *device = index, 0;
}
int get_name(char* name, int size, int device) {
  return std::snprintf(name, size, "Double %d", device), 0;
}
int memory_info(size_t* free, size_t* total) {
  return REQUIRE(current >= 0), *free = kMemory - used[current], *total = kMemory, 0;
}
int allocate(void** data, size_t bytes) { return allocate_for(current, data, bytes); }
int release(void* data) { return release_from(current, data); }
int allocate_pinned(void** data, size_t bytes, unsigned flags) {
  return REQUIRE(flags == kPortable), allocate_for(kPinned, data, bytes);
}
int release_pinned(void* data) { return release_from(kPinned, data); }
int upload(void* to, const void* from, size_t bytes, void* stream) {
  return move(stream, to, current, from, kPinned, bytes);
}
int download(void* to, const void* from, size_t bytes, void* stream) {
  if (has_skipped) return enqueue(stream, [=] { std::memset(to, 0, bytes); });
  return move(stream, to, kPinned, from, current, bytes);
}
int copy(void* to, const void* from, size_t bytes, void* stream) {
  return move(stream, to, current, from, current, bytes);
}

int create_stream(void** stream, unsigned flags) {
  REQUIRE(current >= 0 && flags == kNonBlocking);
  return *stream = streams.emplace_back(new Stream{current}), 0;
}
int wait_for_stream(void* stream) {
  return idle_stream(stream).run_to(idle_stream(stream).end()), 0;
}
int query_stream(void* stream) { return idle_stream(stream).queue.empty() ? 0 : kNotReady; }

Event& recorded(void* event) {
  REQUIRE(static_cast<Event*>(event)->stream != nullptr);
  return *static_cast<Event*>(event);
}
int create_event(void** event, unsigned flags) {
  REQUIRE(current >= 0 && (flags == 0 || flags == kUntimed));
  return *event = new Event{current, flags == 0}, 0;
}
int destroy_event(void* event) { return delete static_cast<Event*>(event), 0; }
int record(void* handle, void* stream) {
  auto& event = *static_cast<Event*>(handle);
  REQUIRE(event.device == current);
  event.stream = &idle_stream(stream);
  return event.point = event.stream->end(), 0;
}
int make_wait(void* stream, void* event, unsigned flags) {
  REQUIRE(flags == 0 && idle_stream(stream).capture == nullptr);
  return enqueue(stream, [then = recorded(event)] { then.stream->run_to(then.point); });
}
int query_event(void* event) {
  return recorded(event).stream->done >= recorded(event).point ? 0 : kNotReady;
}
int wait_for_event(void* event) { return recorded(event).stream->run_to(recorded(event).point), 0; }
int elapsed_time(float* milliseconds, void* start, void* end) {
  REQUIRE(recorded(start).timed && recorded(end).timed &&
          query_event(start) + query_event(end) == 0);
  return *milliseconds = static_cast<float>(recorded(end).point - recorded(start).point), 0;
}

int begin_capture(void* stream, int mode) {
  return REQUIRE(mode == kRelaxedCapture), idle_stream(stream).capture = new Graph, 0;
}
int end_capture(void* stream, void** graph) {
  REQUIRE((*graph = own_stream(stream).capture) != nullptr);
  return own_stream(stream).capture = nullptr, 0;
}
int instantiate(void** instance, void* graph, unsigned long long flags) {
  return REQUIRE(flags == 0), *instance = new Graph(*static_cast<Graph*>(graph)), 0;
}
int launch_graph(void* instance, void* stream) {
  const Graph& graph = *static_cast<Graph*>(instance);
  REQUIRE(graph.size() <= kMostNodes && idle_stream(stream).capture == nullptr);
  for (const auto& node : graph) enqueue(stream, node);
  return 0;
}
int destroy_graph(void* graph) { return delete static_cast<Graph*>(graph), 0; }
int destroy_instance(void* instance) { return destroy_graph(instance); }

std::string temporary_file() {
  std::string path = std::string(getenv("DOUBLE_FOLDER")) + "/kernel-XXXXXX";
  close(mkstemp(path.data()));
  return path;
}

void write_file(const std::string& path, const void* bytes, size_t size) {
  FILE* file = std::fopen(path.c_str(), "wb");
  REQUIRE(std::fwrite(bytes, 1, size, file) == size && std::fclose(file) == 0);
}

int load_module(void** module, const void* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof(header));
  const bool is_elf = std::memcmp(image, ELFMAG, SELFMAG) == 0;
  REQUIRE(current >= 0 && (is_elf || std::memcmp(image, "__CLANG_OFFLOAD", 15) == 0));
  void* library = nullptr;
  if (is_elf && header.e_machine != EM_CUDA && header.e_machine != EM_AMDGPU) {
    const std::string path = temporary_file();
    write_file(path, image, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize);
    REQUIRE((library = dlopen(path.c_str(), RTLD_NOW)) != nullptr);
    *static_cast<void**>(dlsym(library, "simulated")) = &SimulatedBlock::only().interface;
  }
  return *module = new Function{current, library}, 0;
}
int get_function(void** function, void* module, const char* name) {
  return REQUIRE(std::strcmp(name, "run") == 0), *function = module, 0;
}

int launch(void* handle, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
           unsigned block_y, unsigned block_z, unsigned shared, void* stream, void** arguments,
           void** extra) {
  const auto& function = *static_cast<Function*>(handle);
  REQUIRE(function.device == current && blocks > 0 && uint64_t{blocks} * threads <= UINT32_MAX);
  REQUIRE(threads == SimulatedBlock::kThreads && grid_y * grid_z * block_y * block_z == 1);
  REQUIRE(shared == 0 && extra == nullptr);
  if (getenv("DOUBLE_REFUSES_LAUNCHES") != nullptr) return kLaunchFailure;
  has_skipped = has_skipped || function.library == nullptr;
  if (function.library == nullptr) return enqueue(stream, [] {});
  const auto entry = reinterpret_cast<SimulatedBlock::Entry>(dlsym(function.library, "entry"));
  const size_t bytes = *static_cast<size_t*>(dlsym(function.library, "argument_bytes"));
  REQUIRE(bytes <= 4096);
  return enqueue(stream, [=, own = std::string(static_cast<char*>(arguments[0]), bytes)] {
    for (unsigned block = blocks; block-- > 0;) {
      const char* fault = SimulatedBlock::only().run(entry, own.data(), block, kLanes);
      REQUIRE(fault == nullptr || std::fputs(fault, stderr) < 0);
    }
  });
}

}  // namespace driver

namespace compiler {

/// A program is its source, and then its code or its log.
std::string& text_of(void* program) { return *static_cast<std::string*>(program); }

int version(int* major, int* minor) { return *major = *minor = 0, 0; }
int create(void** program, const char* source, const char*, int, const char**, const char**) {
  return *program = new std::string(source), 0;
}
int compile(void* program, int count, const char** options) {
  REQUIRE(count > 0 && std::strstr(options[0], kLanes == 64 ? "=gfx90" : "=sm_") != nullptr);
  const std::string path = driver::temporary_file();
  const std::string source = text_of(program) + "\nSIMULATED_ENTRY\n";
  driver::write_file(path, source.data(), source.size());
  const std::string own =
      std::string("c++ -std=c++20 -w -pipe -shared -fPIC -fno-exceptions -DSIMULATED_KERNEL ") +
      (kLanes == 64 ? "-D__HIP__" : "") + " -include '" SIMULATED_HEADER "' -x c++ '" + path +
      "' -o '" + path + ".so' 2>&1 && cat '" + path + ".so'";
  FILE* output = popen(own.c_str(), "r");
  text_of(program).clear();
  for (int c = 0; (c = std::fgetc(output)) != EOF;) text_of(program) += static_cast<char>(c);
  return pclose(output) == 0 ? 0 : 6;
}
int code_size(void* program, size_t* size) { return *size = text_of(program).size(), 0; }
int code(void* program, char* to) { return text_of(program).copy(to, std::string::npos), 0; }
int log_size(void* program, size_t* size) { return code_size(program, size); }
int log(void* program, char* to) { return code(program, to); }
int destroy(void** program) { return delete &text_of(*program), 0; }

}  // namespace compiler

struct Blas {
  int device;
  void* stream = nullptr;
  void* workspace = nullptr;
};

struct Matrix {
  const void* data;
  /// 'h', 'b', 'f' or 'd'.
  char type;
  bool transposed;
  int leading;
  int64_t batch_step;

  template <class F>
  auto visit(int64_t batch, int64_t row, int64_t column, F f) const {
    const int64_t i =
        batch * batch_step + (transposed ? row * leading + column : column * leading + row);
    void* const start = const_cast<void*>(data);
    if (type == 'h') return f(static_cast<sampan::Half*>(start)[i]);
    if (type == 'b') return f(static_cast<sampan::BFloat16*>(start)[i]);
    return type == 'f' ? f(static_cast<float*>(start)[i]) : f(static_cast<double*>(start)[i]);
  }
  double at(int64_t batch, int64_t row, int64_t column) const {
    return visit(batch, row, column, [](auto& x) { return static_cast<double>(x); });
  }
  bool holds(int batches, int rows, int columns) const {
    const auto reach = [&](auto& last) {
      return static_cast<size_t>(reinterpret_cast<char*>(&last + 1) -
                                 static_cast<const char*>(data));
    };
    return leading >= (transposed ? columns : rows) &&
           is_in(current, data, visit(batches - 1, rows - 1, columns - 1, reach));
  }
};

int multiply(void* handle, int m, int n, int k, int batches, const void* alpha, const void* beta,
             char compute, Matrix a, Matrix b, Matrix c) {
  const Blas& blas = *static_cast<Blas*>(handle);
  REQUIRE(blas.device == current && blas.workspace != nullptr && m > 0 && n > 0 && k > 0);
  REQUIRE(a.type == b.type && compute == (a.type == 'd' ? 'd' : 'f'));
  REQUIRE(c.type == a.type || c.type == compute);
  REQUIRE(a.holds(batches, m, k) && b.holds(batches, k, n) && c.holds(batches, m, n));
  const auto factor = [&](const void* value) {
    return Matrix{value, compute, false, 1, 0}.at(0, 0, 0);
  };
  return enqueue(blas.stream, [=, scale = factor(alpha), keep = factor(beta)] {
    for (int64_t place = 0; place < int64_t{batches} * m * n; ++place) {
      const int64_t batch = place / m / n;
      const int64_t i = place / n % m;
      const int64_t j = place % n;
      double sum = keep == 0 ? 0 : keep * c.at(batch, i, j);
      for (int p = 0; p < k; ++p) sum += scale * a.at(batch, i, p) * b.at(batch, p, j);
      c.visit(batch, i, j, [&]<class T>(T& x) { x = static_cast<T>(sum); });
    }
  });
}

int create_blas(void** handle) { return REQUIRE(current >= 0), *handle = new Blas{current}, 0; }
int set_blas_stream(void* handle, void* stream) {
  return *static_cast<Blas*>(handle) = {static_cast<Blas*>(handle)->device, stream}, 0;
}
int set_workspace(void* handle, void* workspace, size_t bytes) {
  REQUIRE(is_in(current, workspace, bytes) && reinterpret_cast<uintptr_t>(workspace) % 256 == 0);
  return static_cast<Blas*>(handle)->workspace = workspace, 0;
}

}  // namespace

int double_device() { return current; }
bool double_holds(const void* data, size_t bytes) { return is_in(current, data, bytes); }
bool double_is_capturing(void* stream) { return own_stream(stream).capture != nullptr; }
int double_enqueue(void* stream, std::function<void()> work) { return enqueue(stream, work); }

using Untyped = void (*)();
// Gives a function of this file a vendor's name.
#define EXPORT(name, function)                                                         \
  extern "C" Untyped resolve_##name() { return reinterpret_cast<Untyped>(&function); } \
  extern "C" void name() __attribute__((ifunc("resolve_" #name)));

#ifdef AMD
#define DRIVER(ours, nvidia, amd, ...) EXPORT(amd, driver::ours)
#define COMPILER(ours, nvidia, amd, ...) EXPORT(amd, compiler::ours)
EXPORT(rocblas_create_handle, create_blas)
EXPORT(rocblas_set_stream, set_blas_stream)
EXPORT(rocblas_set_workspace, set_workspace)

extern "C" {
int hipSetDevice(int index) { return REQUIRE(index >= 0 && index < 2), current = index, 0; }
const char* hipGetErrorString(int) { return "too many resources requested for launch"; }
int hipGetDeviceProperties(HipProperties* properties, int index) {
  properties->warpSize = kLanes;
  properties->major = 9;
  return std::strcpy(properties->gcnArchName, index == 0 ? "gfx906" : "gfx90a"), 0;
}
int hipMemcpyPeerAsync(void* to, int taker, const void* from, int giver, size_t bytes,
                       void* stream) {
  return move(stream, to, taker, from, giver, bytes);
}
int rocblas_gemm_strided_batched_ex(void* handle, int op_a, int op_b, int m, int n, int k,
                                    const void* alpha, const void* a, int a_type, int lda,
                                    int64_t a_step, const void* b, int b_type, int ldb,
                                    int64_t b_step, const void* beta, const void* c, int c_type,
                                    int ldc, int64_t c_step, void* d, int d_type, int ldd,
                                    int64_t d_step, int batches, int compute, int algorithm,
                                    int32_t, uint32_t flags) {
  const std::map<int, char> types = {{150, 'h'}, {151, 'f'}, {152, 'd'}, {168, 'b'}};
  const std::map<int, bool> transposed = {{111, false}, {112, true}};
  REQUIRE(c == d && c_type == d_type && ldc == ldd && c_step == d_step && algorithm + flags == 0);
  return multiply(handle, m, n, k, batches, alpha, beta, types.at(compute),
                  {a, types.at(a_type), transposed.at(op_a), lda, a_step},
                  {b, types.at(b_type), transposed.at(op_b), ldb, b_step},
                  {d, types.at(d_type), false, ldd, d_step});
}
}

#else
#define DRIVER(ours, nvidia, amd, ...) EXPORT(nvidia, driver::ours)
#define COMPILER(ours, nvidia, amd, ...) EXPORT(nvidia, compiler::ours)
EXPORT(cublasCreate_v2, create_blas)
EXPORT(cublasSetStream_v2, set_blas_stream)
EXPORT(cublasSetWorkspace_v2, set_workspace)

extern "C" {
static int contexts[] = {0, 1};
int cuDevicePrimaryCtxRetain(void** context, int device) { return *context = &contexts[device], 0; }
int cuCtxSetCurrent(int* context) { return current = *context, 0; }
int cuGetErrorString(int, const char** text) {
  return *text = "too many resources requested for launch", 0;
}
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return *value =
             std::map<int, int>{{10, kLanes}, {16, 4}, {75, 8 + device}, {76, 0}}.at(attribute),
         0;
}
int cuMemcpyPeerAsync(void* to, int* taker, const void* from, int* giver, size_t bytes,
                      void* stream) {
  return move(stream, to, *taker, from, *giver, bytes);
}
int cublasSetMathMode(void*, int) { return 0; }
int cublasGemmStridedBatchedEx(void* handle, int op_a, int op_b, int m, int n, int k,
                               const void* alpha, const void* a, int a_type, int lda,
                               long long a_step, const void* b, int b_type, int ldb,
                               long long b_step, const void* beta, void* c, int c_type, int ldc,
                               long long c_step, int batches, int compute, int algorithm) {
  const std::map<int, char> types = {{2, 'h'}, {0, 'f'}, {1, 'd'}, {14, 'b'}};
  const std::map<int, char> computes = {{68, 'f'}, {77, 'f'}, {70, 'd'}};
  REQUIRE(algorithm == -1 && (op_a | op_b) >> 1 == 0 && (compute != 77 || a_type == 0));
  return multiply(handle, m, n, k, batches, alpha, beta, computes.at(compute),
                  {a, types.at(a_type), op_a == 1, lda, a_step},
                  {b, types.at(b_type), op_b == 1, ldb, b_step},
                  {c, types.at(c_type), false, ldc, c_step});
}
}
#endif

SAMPAN_DRIVER_FUNCTIONS(DRIVER)
SAMPAN_COMPILER_FUNCTIONS(COMPILER)
