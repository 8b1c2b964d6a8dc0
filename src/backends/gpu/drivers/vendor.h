// What the CUDA and HIP drivers have in common, which is nearly everything.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backends/gpu/driver.h"
#include "backends/gpu/drivers/vendor_api.h"
#include "runtime/library.h"

// For the structs of functions. They expect `library`, and the first also `is_amd`.
#define SAMPAN_SHARED_FIELD(name, nvidia, amd, ...) \
  Entry<__VA_ARGS__> name{library, is_amd ? #amd : #nvidia};
#define SAMPAN_FIELD(name, ...) Entry<__VA_ARGS__> name{library, #name};

namespace sampan::gpu::vendor {

template <class... Params>
struct Entry {
  Entry(const Library& library, const char* name) : name(name) { library.find(call, name); }

  const char* name;
  int (*call)(Params...) = nullptr;
};

struct DriverApi {
  Library library;
  bool is_amd;
  SAMPAN_DRIVER_FUNCTIONS(SAMPAN_SHARED_FIELD)
};

struct CompilerApi {
  Library library;
  bool is_amd;
  SAMPAN_COMPILER_FUNCTIONS(SAMPAN_SHARED_FIELD)
};

class VendorDriver : public Driver {
 public:
  void* allocate(size_t bytes, accel::Tier tier) override;
  void release(void* data, accel::Tier /*tier*/) override { call(api_.release, data); }
  void* allocate_pinned(size_t bytes) override;
  void release_pinned(void* data) override { call(api_.release_pinned, data); }
  std::optional<uint64_t> free_memory() override;
  void copy(Handle stream, void* to, const void* from, size_t bytes, accel::Direction way) override;

  Handle create_stream() override;
  void wait_for_stream(Handle stream) override { call(api_.wait_for_stream, stream); }
  bool is_idle(Handle stream) override { return attempt(kNotReady, api_.query_stream, stream); }
  Handle create_event(bool timed) override;
  void destroy_event(Handle event) override { call(api_.destroy_event, event); }
  void record(Handle event, Handle stream) override { call(api_.record, event, stream); }
  void make_wait(Handle stream, Handle event) override { call(api_.make_wait, stream, event, 0); }
  bool has_happened(Handle event) override { return attempt(kNotReady, api_.query_event, event); }
  void wait_for_event(Handle event) override { call(api_.wait_for_event, event); }
  double milliseconds_between(Handle start, Handle end) override;

  void begin_capture(Handle stream) override { call(api_.begin_capture, stream, kRelaxedCapture); }
  Handle end_capture(Handle stream) override;
  void launch_graph(Handle graph, Handle stream) override {
    call(api_.launch_graph, graph, stream);
  }
  void destroy_graph(Handle graph) override { call(api_.destroy_instance, graph); }

  std::string target() override;
  Handle build(const std::string& source, std::string& binary) override;
  Handle load(const std::string& binary) override;
  void launch(Handle stream, Handle kernel, int64_t blocks, Span<int64_t> words,
              Span<uint16_t> pointers) override;
  std::optional<size_t> blas_workspace() override;

  /// For the libraries, whose statuses are their own.
  template <class... Params>
  void call_library(const Entry<Params...>& entry, std::type_identity_t<Params>... args) {
    activate();
    check_library(entry.call(args...), entry.name);
  }

 protected:
  explicit VendorDriver(const DriverApi& api) : api_(api) {}

  /// Makes this the calling thread's device.
  virtual void activate() = 0;
  virtual std::string error_text(int status) = 0;
  virtual Library open_compiler() = 0;
  /// Returns the size of its workspace. Throws if it is not installed.
  virtual size_t open_blas() = 0;

  /// Fills in what both vendors tell in the same way.
  void describe(int device);
  void check(int status, const char* function);
  /// False for the one status that is not a failure.
  template <class... Params>
  bool attempt(int harmless, const Entry<Params...>& entry, std::type_identity_t<Params>... args) {
    activate();
    const int status = entry.call(args...);
    if (status != harmless) check(status, entry.name);
    return status != harmless;
  }
  template <class... Params>
  void call(const Entry<Params...>& entry, std::type_identity_t<Params>... args) {
    attempt(0, entry, args...);
  }
  /// Calls `open` the first time. If that throws, says so, and `slot` stays empty.
  template <class Slot, class Open>
  void open_once(Slot& slot, std::string_view purpose, Open open) {
    if (slot || !tried_.insert(purpose).second) return;
    try {
      slot = open();
    } catch (const Error& error) {
      note_missing(purpose, error);
    }
  }

  const DriverApi& api_;
  int driver_version_ = 0;
  std::vector<std::string> options_;

 private:
  static void check_library(int status, const char* function);
  void note_missing(std::string_view purpose, const Error& error) const;
  const CompilerApi& compiler();

  std::optional<CompilerApi> compiler_;
  std::set<std::string_view> tried_;
  std::optional<size_t> blas_workspace_;
};

/// alpha and beta in the type that a product is computed in.
struct Factors {
  Factors(DType dtype, double beta)
      : is_wide(dtype == DType::Float64), wide{1, beta}, narrow{1, static_cast<float>(beta)} {}
  const void* alpha() const { return is_wide ? static_cast<const void*>(wide) : narrow; }
  const void* beta() const { return is_wide ? static_cast<const void*>(wide + 1) : narrow + 1; }

  bool is_wide;
  double wide[2];
  float narrow[2];
};

/// Each throws if its vendor's driver is not installed.
const DriverApi& cuda_api();
const DriverApi& hip_api();
std::unique_ptr<Driver> open_cuda(int index);
std::unique_ptr<Driver> open_hip(int index);

/// NVIDIA's cudaDataType.
int cuda_type(DType dtype);
std::unique_ptr<ConvolutionLibrary> open_cudnn(VendorDriver& driver, Library library);
std::unique_ptr<FourierLibrary> open_cufft(VendorDriver& driver, Library library);
std::unique_ptr<SolverLibrary> open_cusolver(VendorDriver& driver, Library library);

}  // namespace sampan::gpu::vendor
