#include "runtime/allocator.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "core/sanitizer.h"
#include "sampan/error.h"

namespace sampan {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

// Marks its two ends, to notice if another block overlaps them.
class Block {
 public:
  Block(size_t bytes, char mark)
      : data_(static_cast<char*>(host_allocate(bytes))), bytes_(bytes), mark_(mark) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data_) % 64, 0U);
    data_[0] = data_[bytes - 1] = mark;
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() {
    EXPECT_TRUE(data_[0] == mark_ && data_[bytes_ - 1] == mark_);
    host_free(data_, bytes_);
  }

  const char* data() const { return data_; }

 private:
  char* data_;
  size_t bytes_;
  char mark_;
};

void churn(unsigned seed, int steps) {
  std::mt19937 random(seed);
  std::vector<std::optional<Block>> blocks(32);
  for (int step = 0; step < steps; ++step) {
    const size_t limit = size_t{2} << random() % 21;
    blocks[random() % blocks.size()].emplace(1 + random() % limit, static_cast<char>(step));
  }
}

TEST(Allocator, BlocksStayApartAcrossThreads) {
  const size_t before = host_memory_stats().live_bytes;
  {
    std::vector<std::jthread> threads(4);
    for (unsigned i = 0; i < threads.size(); ++i) threads[i] = std::jthread(churn, i, 5000);
  }
  EXPECT_EQ(host_memory_stats().live_bytes, before);
}

TEST(Allocator, ReusesTheBlockJustFreed) {
  if (kAddressSanitizer) GTEST_SKIP();
  const char* first = Block(kMiB, 1).data();
  EXPECT_EQ(Block(kMiB, 2).data(), first);
}

TEST(Allocator, ChangingSizesLeaveMemoryFlat) {
  host_empty_cache();
  const size_t before = host_memory_stats().cached_bytes;
  for (size_t step = 0; step < 2000; ++step) {
    std::vector<std::optional<Block>> layers(8);
    for (auto& layer : layers) layer.emplace((1 + step * 37 % 1000) * 8192, 1);
  }
  // At most 63 MiB were live at once.
  EXPECT_LE(host_memory_stats().cached_bytes, before + 128 * kMiB);
  host_empty_cache();
  EXPECT_LE(host_memory_stats().cached_bytes, before + 4 * kMiB);
}

TEST(Allocator, RefusalIsAnErrorAndLaterRequestsWork) {
  for (const size_t bytes : {size_t{1} << 60, SIZE_MAX}) {
    try {
      host_allocate(bytes);
      FAIL() << bytes;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::OutOfMemoryError);
    }
  }
  EXPECT_THROW(Scratch<double>(INT64_MAX), Error);
  churn(0, 100);
}

TEST(Allocator, WorksInAChildForkedWhileAnotherThreadAllocates) {
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) host_free(host_allocate(kMiB), kMiB);
  });
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      host_free(host_allocate(kMiB), kMiB);
      _exit(0);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
}

TEST(Scratch, BuffersStayApartWhateverTheOrderOfRelease) {
  std::mt19937 random(0);
  std::vector<std::optional<Scratch<int>>> buffers(6);
  for (int step = 0; step < 500; ++step) {
    const int slot = static_cast<int>(random() % buffers.size());
    auto& buffer = buffers[slot];
    if (buffer) {
      EXPECT_EQ(std::count(buffer->data(), buffer->data() + buffer->size(), slot), buffer->size());
      buffer.reset();
    } else {
      const auto& fresh = buffer.emplace(random() % 200000);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(fresh.data()) % 64, 0U);
      std::fill_n(fresh.data(), fresh.size(), slot);
    }
  }
}

}  // namespace
}  // namespace sampan
