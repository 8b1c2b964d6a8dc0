#include "backends/accelerator/fallback.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "core/check.h"
#include "core/geometry.h"
#include "core/spine.h"
#include "core/warning.h"

namespace sampan::accel {
namespace {

struct Record {
  std::mutex mutex;
  bool allowed = read_number("SAMPAN_CPU_FALLBACK").value_or(1) != 0;
  std::map<std::string, uint64_t> counts;
  std::set<std::string> warned;
};

Record& record() {
  static auto* const only = new Record;
  return *only;
}

void note(const std::string& operation, Device device) {
  {
    const std::lock_guard lock(record().mutex);
    SAMPAN_CHECK(record().allowed, NotImplementedError,
                 "{} has no kernel for {}, and falling back to the CPU is forbidden", device,
                 operation);
    ++record().counts[operation];
    if (!record().warned.insert(operation).second) return;
  }
  warn(text("{} has no kernel for {}, so it runs on the CPU, which is slow", device, operation));
}

/// Host copies of the parts of a device's storages that a call touches. Tensors that share memory
/// on the device share it on the host too.
class Mirror {
 public:
  explicit Mirror(Stream& stream) : stream_(stream) {}

  void add(const Tensor& tensor, bool read, bool written) {
    if (!is_remote(tensor)) return;
    Part& part = parts_[tensor.storage().get()];
    // A start that is a multiple of every dtype's size keeps offsets whole.
    part.begin = std::min(part.begin, tensor.offset().value() * itemsize(tensor.dtype()) / 16 * 16);
    part.end = std::max(part.end, bytes_needed(tensor.layout()).value());
    part.read = part.read || read || !is_dense(tensor.layout()) || tensor.offset() != 0;
    part.written = part.written || written;
  }

  void fetch() {
    for (auto& [storage, part] : parts_) {
      part.host = Storage::allocate(part.bytes(), kCpu);
      if (!part.read) continue;
      stream_.download(part.host->mutable_data(), storage->data() + part.begin, part.bytes());
    }
  }

  Tensors on_host(Span<Tensor> tensors) const {
    Tensors mirrored = tensors;
    for (Tensor& tensor : mirrored) {
      if (!is_remote(tensor)) continue;
      const Part& part = parts_.at(tensor.storage().get());
      Layout layout = tensor.layout();
      layout.offset = layout.offset - part.begin / itemsize(layout.dtype);
      Tensor copy = Tensor::over(part.host, std::move(layout));
      copy.impl().is_conj = tensor.is_conj();
      copy.impl().is_neg = tensor.is_neg();
      tensor = std::move(copy);
    }
    return mirrored;
  }

  void write_back() const {
    for (const auto& [storage, part] : parts_) {
      if (!part.written) continue;
      stream_.upload(storage->mutable_data() + part.begin, part.host->data(), part.bytes());
    }
  }

 private:
  struct Part {
    int64_t begin = INT64_MAX;
    int64_t end = 0;
    bool read = false;
    bool written = false;
    Ref<Storage> host;

    size_t bytes() const { return static_cast<size_t>(std::max<int64_t>(end - begin, 0)); }
  };

  bool is_remote(const Tensor& tensor) const {
    return tensor.defined() && tensor.device() == stream_.runtime.device;
  }

  Stream& stream_;
  std::map<Storage*, Part> parts_;
};

}  // namespace

void run_on_cpu(const Call& call, Outputs outputs, Stream& stream) {
  const std::string operation(call.op.name);
  const Kernel& kernel = call.op.kernels[static_cast<size_t>(DeviceType::Cpu)];
  SAMPAN_CHECK(kernel.run != nullptr && call.op.composite == nullptr, NotImplementedError,
               "{} has no kernel for {}", stream.runtime.device, operation);
  stream.runtime.refuse_in_capture(text("falling back to the CPU for {}", operation), &stream);
  note(operation, stream.runtime.device);

  Mirror mirror(stream);
  for_each_input(call.op, call.inputs.size(), [&](size_t i, const Param& param, uint16_t) {
    mirror.add(call.inputs[i], true, param.mutated);
  });
  for (const Tensor& output : outputs) mirror.add(output, false, true);
  mirror.fetch();
  kernel.run({call.op, mirror.on_host(call.inputs), call.attrs}, mirror.on_host(outputs));
  mirror.write_back();
}

std::map<std::string, uint64_t> fallback_counts() {
  const std::lock_guard lock(record().mutex);
  return record().counts;
}

void reset_fallback_counts() {
  const std::lock_guard lock(record().mutex);
  record().counts.clear();
  record().warned.clear();
}

bool allow_fallback(bool allowed) {
  const std::lock_guard lock(record().mutex);
  return std::exchange(record().allowed, allowed);
}

}  // namespace sampan::accel
