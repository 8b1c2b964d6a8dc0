#include "io/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace sampan::io {
namespace {

constexpr int64_t kFewestBytes = 1 << 16;
// Linux gives a process 65,530 mappings by default, and malloc fails once they are used up.
constexpr int kMostMappings = 1 << 15;

constinit std::atomic<int> mappings = 0;

/// Unlike borrowed memory it is not exposed, so packed forms of its weights are kept.
class MappedStorage final : public Storage {
 public:
  MappedStorage(void* pages, size_t skipped, size_t bytes)
      : Storage(static_cast<std::byte*>(pages) + skipped, bytes),
        pages_(pages),
        length_(skipped + bytes) {
    ++mappings;
  }
  ~MappedStorage() override {
    munmap(pages_, length_);
    --mappings;
  }

 private:
  void* pages_;
  size_t length_;
};

}  // namespace

Ref<Storage> map_privately(int descriptor, int64_t offset, int64_t bytes, int64_t itemsize) {
  const int64_t alignment = std::clamp<int64_t>(itemsize, 1, alignof(double));
  if (bytes < kFewestBytes || offset < 0 || offset % alignment != 0) return {};
  if (mappings >= kMostMappings) return {};
  // A page beyond the file's end would map without complaint, and kill the process when touched.
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || bytes > status.st_size - offset) return {};
  const int64_t skipped = offset % sysconf(_SC_PAGESIZE);
  void* pages = mmap(nullptr, skipped + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                     descriptor, offset - skipped);
  if (pages == MAP_FAILED) return {};
  return Ref<MappedStorage>::make(pages, skipped, bytes);
}

}  // namespace sampan::io
