// What the GPU backend needs of a driver besides memory and streams.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/gpu/libraries.h"
#include "runtime/device/accelerator.h"
#include "sampan/dtype.h"
#include "sampan/error.h"
#include "sampan/span.h"

namespace sampan::gpu {

using accel::Handle;

/// Every kernel runs in blocks of this many threads.
inline constexpr int64_t kThreads = 256;

/// A batch of c = a b + beta c, in the column-major terms of BLAS.
struct Gemm {
  struct Matrix {
    void* data;
    bool transposed;
    int leading;
    int64_t batch_step;
  };

  /// That of a and b, and that of c.
  DType dtype;
  DType result;
  int m;
  int n;
  int k;
  int batches;
  Matrix a;
  Matrix b;
  Matrix c;
  double beta;
  bool allows_tf32;
  /// Aligned to 256 bytes, and of the size that blas_workspace() gave.
  void* workspace;
};

/// A message for bad values, in which {0} is the value and {1} and {2} are two integers.
struct Fault {
  ErrorKind kind;
  std::string message;
  /// The value is the bits of a double.
  bool is_real;

  friend bool operator==(const Fault&, const Fault&) = default;
};

/// Except for what it has from Accelerator, it is called with the runtime's mutex held.
class Driver : public accel::Accelerator {
 public:
  /// The compiler, its options and the hardware: whatever a binary depends on besides its source.
  virtual std::string target() = 0;
  /// Compiles the kernel `run`. Leaves `binary` empty if the driver has a cache of its own.
  virtual Handle build(const std::string& source, std::string& binary) = 0;
  /// Null if the driver refuses the binary.
  virtual Handle load(const std::string& binary) = 0;
  /// `words` is the kernel's one argument, and those at `pointers` are device addresses.
  virtual void launch(Handle stream, Handle kernel, int64_t blocks, Span<int64_t> words,
                      Span<uint16_t> pointers) = 0;

  /// The bytes that the vendor's BLAS works in; none if it is missing.
  virtual std::optional<size_t> blas_workspace() { return std::nullopt; }
  virtual void multiply(Handle /*stream*/, const Gemm& /*gemm*/) {}
  /// Each is opened on first use, and is null if it is missing.
  virtual ConvolutionLibrary* convolutions() { return nullptr; }
  virtual FourierLibrary* transforms() { return nullptr; }
  virtual SolverLibrary* solver() { return nullptr; }

  /// From the disk cache, if it is there.
  Handle kernel_for(const std::string& source);
  /// By what Launch makes their source from.
  std::unordered_map<std::string, Handle> kernels;

  /// Where a kernel notes the first bad value, and the number by which it names its message.
  void* fault_record();
  int64_t fault_code(const Fault& fault);
  void report_faults() override;

 private:
  void clear_fault();

  std::mutex fault_mutex_;
  std::vector<Fault> faults_;
  std::atomic<void*> fault_record_ = nullptr;
  Handle fault_stream_ = nullptr;
};

}  // namespace sampan::gpu
