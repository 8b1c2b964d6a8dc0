#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>
#include <thread>

#include "core/check.h"
#include "runtime/parallel.h"

namespace sampan {
namespace {

std::atomic<int> thread_count{0};

// Zero unless the text is a whole number of at least 1.
int parse_count(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  return error == std::errc{} && end == text.end() ? std::max(count, 0) : 0;
}

// The cores that one cgroup folder allows, in either version's files.
int64_t cores_in_quota(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kMaxThreads;
}

int64_t cores_in_cgroups() {
  int64_t cores = kMaxThreads;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string root = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    // A quota on any ancestor binds too.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      cores = std::min(cores, cores_in_quota(root + path));
    }
  }
  return cores;
}

int default_thread_count() {
  if (const char* text = std::getenv("SAMPAN_NUM_THREADS"); text != nullptr && *text != '\0') {
    const int count = parse_count(text);
    SAMPAN_CHECK(count > 0, ValueError,
                 "SAMPAN_NUM_THREADS must be a positive whole number, but it is \"{}\"", text);
    return count;
  }
  // This variable belongs to OpenMP, which allows a list and ignores what it cannot read.
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {
    const std::string_view list = text;
    if (const int count = parse_count(list.substr(0, list.find(',')))) return count;
  }
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(std::clamp<int64_t>(cores, 1, cores_in_cgroups()));
}

}  // namespace

void set_num_threads(int count) {
  SAMPAN_CHECK(count > 0, RuntimeError, "set_num_threads: expected a positive number, but got {}",
               count);
  thread_count = std::min(count, kMaxThreads);
}

int get_num_threads() {
  int count = thread_count.load(std::memory_order_relaxed);
  if (count != 0) return count;
  thread_count.compare_exchange_strong(count, std::min(default_thread_count(), kMaxThreads));
  return thread_count;
}

}  // namespace sampan
