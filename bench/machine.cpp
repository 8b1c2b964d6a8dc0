// Measures the processor's limits, with code that shares nothing with Sampan, and prints JSON.
// Usage: machine THREADS BYTES...: the multiply-add rate, and the read rate for each working set.

#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif
using Vector [[gnu::vector_size(kVectorBytes)]] = float;
constexpr size_t kLanes = kVectorBytes / sizeof(float);
/// Enough independent sums to keep every unit busy, and few enough for the registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr size_t kSums = 24;
#else
constexpr size_t kSums = 12;
#endif

volatile float sink = 0;

/// The shortest of several times that all the threads take to run `work` together.
template <class Work>
double best_seconds(int threads, const Work& work) {
  constexpr int kRounds = 15;
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::time_point> times;
  times.reserve(kRounds + 1);
  std::barrier together(threads, [&]() noexcept { times.push_back(Clock::now()); });
  {
    std::vector<std::jthread> team;
    team.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      team.emplace_back([&, thread] {
        for (int round = 0; round <= kRounds; ++round) {
          work(thread);
          together.arrive_and_wait();
        }
      });
    }
  }
  Clock::duration best = Clock::duration::max();
  for (size_t i = 1; i < times.size(); ++i) best = std::min(best, times[i] - times[i - 1]);
  return std::chrono::duration<double>(best).count();
}

double flops(int threads) {
  constexpr size_t kSteps = 4'000'000;
  const double seconds = best_seconds(threads, [](int) {
    const Vector factor = Vector{} + (0.5F + sink);
    Vector sums[kSums];
    for (size_t i = 0; i < kSums; ++i) sums[i] = Vector{} + static_cast<float>(i + 2);
    for (size_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
      for (Vector& sum : sums) sum = sum * factor + factor;
    }
    for (const Vector& sum : sums) sink = sink + sum[0] * 0;
  });
  return 2.0 * threads * kSteps * kSums * kLanes / seconds;
}

double bytes_per_second(int threads, size_t bytes) {
  // One run of addresses would not keep enough requests in flight.
  constexpr size_t kStreams = 4;
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t length = bytes / threads / kStreams / kVectorBytes;
  const size_t share = (length * kStreams * kVectorBytes / kHugePage + 1) * kHugePage;
  auto* memory = static_cast<char*>(std::aligned_alloc(kHugePage, share * threads));
  if (memory == nullptr) std::abort();
  madvise(memory, share * threads, MADV_HUGEPAGE);
  std::memset(memory, 0, share * threads);
  const size_t passes = (size_t{256} << 20) / bytes + 1;
  const double seconds = best_seconds(threads, [&](int thread) {
    const auto* data = reinterpret_cast<const Vector*>(memory + thread * share);
    Vector sums[2 * kStreams] = {};
    for (size_t pass = 0; pass < passes; ++pass) {
      for (size_t i = 0; i + 1 < length; i += 2) {
#pragma GCC unroll 8
        for (size_t s = 0; s < 2 * kStreams; ++s) sums[s] += data[s / 2 * length + i + s % 2];
      }
    }
    for (const Vector& sum : sums) sink = sink + sum[0];
  });
  std::free(memory);
  return static_cast<double>(threads * passes * length * kStreams * kVectorBytes) / seconds;
}

}  // namespace

int main(int count, char** arguments) try {
  const int threads = std::stoi(arguments[1]);
  std::printf(R"({"flops": %g, "rates": [)", flops(threads));
  for (int i = 2; i < count; ++i) {
    std::printf("%s%g", i > 2 ? ", " : "", bytes_per_second(threads, std::stoull(arguments[i])));
  }
  std::printf("]}\n");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
