#include "sampan/storage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "core/backend.h"
#include "core/check.h"
#include "core/recorder.h"
#include "core/sanitizer.h"
#include "core/shared_storage.h"

namespace sampan {
namespace {

void require_success(bool done, size_t bytes) {
  SAMPAN_CHECK(done, RuntimeError, "cannot share {} bytes of memory: {}", bytes,
               std::generic_category().message(errno));
}

/// An open file and its pages.
class SharedPages {
 public:
  explicit SharedPages(int owned) : descriptor(owned) {}
  SharedPages(const SharedPages&) = delete;
  SharedPages& operator=(const SharedPages&) = delete;
  ~SharedPages() {
    if (length_ != 0) munmap(address_, length_);
    if (descriptor >= 0) close(descriptor);
  }

  std::byte* map(size_t bytes) {
    const size_t length = std::max<size_t>(bytes, 1);
    address_ = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    require_success(address_ != MAP_FAILED, bytes);
    length_ = length;
    return static_cast<std::byte*>(address_);
  }

  const int descriptor;

 private:
  void* address_ = nullptr;
  size_t length_ = 0;
};

/// Storage whose bytes can move to shared memory.
class MovableStorage : public Storage {
 public:
  MovableStorage(void* data, size_t bytes) : Storage(data, bytes) {}

  int descriptor() const { return pages_ ? pages_->descriptor : -1; }

  void map(int descriptor) {
    auto pages = std::make_unique<SharedPages>(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
    struct stat file{};
    require_success(pages->descriptor >= 0 && fstat(pages->descriptor, &file) == 0, nbytes());
    SAMPAN_CHECK(std::cmp_greater_equal(file.st_size, nbytes()), RuntimeError,
                 "cannot map {} bytes of a file that has {}", nbytes(), file.st_size);
    set_data(pages->map(nbytes()));
    pages_ = std::move(pages);
    expose();
  }

  void share() {
    if (pages_) return;
    const bool others_point_here = is_exposed();
    expose();
    auto pages = std::make_unique<SharedPages>(memfd_create("sampan", MFD_CLOEXEC));
    require_success(pages->descriptor >= 0, nbytes());
    // Reserving the pages now reports a lack of memory here, and not by a signal at some write.
    errno = nbytes() == 0 ? 0 : posix_fallocate(pages->descriptor, 0, static_cast<off_t>(nbytes()));
    require_success(errno == 0, nbytes());
    std::byte* place = pages->map(nbytes());
    std::copy_n(data(), nbytes(), place);
    set_data(place);
    pages_ = std::move(pages);
    if (!others_point_here) release_own();
  }

 private:
  virtual void release_own() {}

  std::unique_ptr<SharedPages> pages_;
};

/// Keeps a few host values in the same block as the header.
template <size_t kBytes>
class InlineStorage final : public MovableStorage {
 public:
  explicit InlineStorage(size_t bytes) : MovableStorage(bytes_, bytes) {}

 private:
  alignas(16) std::byte bytes_[kBytes];
};

class BackendStorage final : public MovableStorage {
 public:
  BackendStorage(Backend& backend, size_t bytes, int8_t index)
      : MovableStorage(backend.allocate(bytes, index), bytes),
        index_(index),
        own_(unsettled_data()),
        backend_(backend) {}
  ~BackendStorage() override {
    data();
    release_own();
  }

 private:
  void release_own() override {
    if (!std::exchange(released_, true)) backend_.release(own_, nbytes(), index_);
  }

  int8_t index_;
  bool released_ = false;
  std::byte* own_;
  Backend& backend_;
};

class BorrowedStorage final : public MovableStorage {
 public:
  BorrowedStorage(void* data, size_t bytes, std::function<void()> release)
      : MovableStorage(data, bytes), release_(std::move(release)) {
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
  if (device.type == DeviceType::Cpu && !kAddressSanitizer) {
    if (bytes <= 64) return Ref<InlineStorage<64>>::make(bytes);
    if (bytes <= 512) return Ref<InlineStorage<512>>::make(bytes);
  }
  return Ref<BackendStorage>::make(backend_of(device), bytes, resolved(device).index);
}

Ref<Storage> Storage::borrow(void* data, size_t bytes, std::function<void()> release) {
  return Ref<BorrowedStorage>::make(data, bytes, std::move(release));
}

bool move_to_shared_memory(Storage& storage) {
  auto* movable = dynamic_cast<MovableStorage*>(&storage);
  if (movable != nullptr) movable->share();
  return movable != nullptr;
}

int shared_descriptor(const Storage& storage) {
  const auto* movable = dynamic_cast<const MovableStorage*>(&storage);
  return movable != nullptr ? movable->descriptor() : -1;
}

Ref<Storage> map_shared_memory(int descriptor, size_t bytes) {
  auto storage = Ref<MovableStorage>::make(nullptr, bytes);
  storage->map(descriptor);
  return storage;
}

}  // namespace sampan
