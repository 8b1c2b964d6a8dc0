#include "sampan/ref.h"

#include <array>
#include <new>

#include "core/sanitizer.h"

namespace sampan {
namespace {

// A small operation makes a tensor, a storage and a graph node. Free lists per thread and size
// make each a few instructions; a block freed on another thread simply joins that thread's list.
constexpr size_t kGranule = 64;
constexpr size_t kClasses = 20;
constexpr size_t kBytesPerList = size_t{512} << 10;

struct Block {
  Block* next;
};

struct FreeList {
  Block* head;
  size_t bytes;
};

// Trivially destructible, so that objects released during thread exit can still reach it.
constinit thread_local std::array<FreeList, kClasses> free_lists{};

struct Drain {
  ~Drain() {
    for (FreeList& list : free_lists) {
      while (Block* block = list.head) {
        list.head = block->next;
        ::operator delete(block);
      }
      list.bytes = kBytesPerList;  // looks full from now on
    }
  }
};

size_t size_class(size_t bytes) { return (bytes + kGranule - 1) / kGranule; }

}  // namespace

void* RefCounted::operator new(size_t bytes) {  // NOLINT(misc-new-delete-overloads)
  if constexpr (kAddressSanitizer) return ::operator new(bytes);
  const size_t index = size_class(bytes);
  if (index < kClasses) {
    FreeList& list = free_lists[index];
    if (Block* block = list.head) {
      list.head = block->next;
      list.bytes -= index * kGranule;
      return block;
    }
  }
  return ::operator new(index * kGranule);
}

void RefCounted::operator delete(void* block, size_t bytes) {
  if constexpr (kAddressSanitizer) return ::operator delete(block);
  const size_t index = size_class(bytes);
  if (index < kClasses) {
    FreeList& list = free_lists[index];
    if (list.bytes < kBytesPerList) {
      if (list.head == nullptr) {
        [[maybe_unused]] static thread_local const Drain drain;
      }
      list.head = ::new (block) Block{list.head};
      list.bytes += index * kGranule;
      return;
    }
  }
  ::operator delete(block);
}

}  // namespace sampan
