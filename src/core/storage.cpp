#include "sampan/storage.h"

#include <utility>

#include "core/backend.h"
#include "core/recorder.h"

namespace sampan {
namespace {

/// Keeps a few host values in the same block as the header.
template <size_t kBytes>
class InlineStorage final : public Storage {
 public:
  explicit InlineStorage(size_t bytes) : Storage(bytes_, bytes) {}

 private:
  alignas(16) std::byte bytes_[kBytes];
};

class BackendStorage final : public Storage {
 public:
  BackendStorage(Backend& backend, size_t bytes, int8_t index)
      : Storage(backend.allocate(bytes, index), bytes), index_(index), backend_(backend) {}
  ~BackendStorage() override { backend_.release(data(), nbytes(), index_); }

 private:
  int8_t index_;
  Backend& backend_;
};

class BorrowedStorage final : public Storage {
 public:
  BorrowedStorage(void* data, size_t bytes, std::function<void()> release)
      : Storage(data, bytes), release_(std::move(release)) {
    expose();
  }
  ~BorrowedStorage() override {
    if (release_) release_();
  }

 private:
  std::function<void()> release_;
};

void (*settle_readers)(Storage&) = nullptr;

}  // namespace

bool install_reader_settlement(void (*settle)(Storage&)) noexcept {
  settle_readers = settle;
  return true;
}

void Storage::settle() {
  while (Debtor* owing = debtor.load(std::memory_order_acquire)) owing->settle(*this);
}

void Storage::settle_for_write() {
  settle();
  if (readers.load(std::memory_order_relaxed) != 0) settle_readers(*this);
}

Ref<Storage> Storage::allocate(size_t bytes, Device device) {
  if (device.type == DeviceType::Meta) return Ref<InlineStorage<64>>::make(0);
  if (device.type == DeviceType::Cpu) {
    if (bytes <= 64) return Ref<InlineStorage<64>>::make(bytes);
    if (bytes <= 512) return Ref<InlineStorage<512>>::make(bytes);
  }
  return Ref<BackendStorage>::make(backend_of(device), bytes, resolved(device).index);
}

Ref<Storage> Storage::borrow(void* data, size_t bytes, std::function<void()> release) {
  return Ref<BorrowedStorage>::make(data, bytes, std::move(release));
}

}  // namespace sampan
