#include "backends/cpu/linalg/lapack.h"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "backends/cpu/linalg/lapack_location.h"
#include "core/check.h"
#include "core/fork_safe_mutex.h"
#include "runtime/parallel.h"

namespace sampan::cpu::lapack {
namespace {

struct Library {
  void* handle = nullptr;
  /// What its symbols start with.
  std::string prefix;
  // Null in a LAPACK that is not OpenBLAS.
  int (*get_threads)() = nullptr;
  void (*set_threads)(int) = nullptr;

  void* find(std::string_view name) const {
    return dlsym(handle, text("{}{}", prefix, name).c_str());
  }
};

struct State {
  ForkSafeMutex mutex;
  std::string suggestion;
  Library library;
  /// How many SingleThreaded exist, and OpenBLAS's thread count before the first.
  int users = 0;
  int threads = 1;
};

State& state() {
  // Never destroyed, since other threads may compute while the process exits.
  static State& only = *new State;
  return only;
}

/// As it loads, OpenBLAS starts a spinning thread for each processor that the caller may run on.
void* open_without_threads(const std::string& path) {
  cpu_set_t allowed;
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(std::max(sched_getcpu(), 0), &here);
  const bool pinned = sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
                      sched_setaffinity(0, sizeof here, &here) == 0;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (pinned) sched_setaffinity(0, sizeof allowed, &allowed);
  return handle;
}

/// Where pip puts the wheel's library, seen from sampan/lib.
std::string beside_this_library() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&state), &self) == 0) return "";
  const std::string path = self.dli_fname;
  return path.substr(0, path.rfind('/') + 1) + "../../scipy_openblas32/lib/libscipy_openblas.so";
}

Library open(const std::string& suggestion) {
  std::vector<std::string> paths = {suggestion, beside_this_library(), "libscipy_openblas.so",
                                    "libopenblas.so.0", "liblapack.so.3"};
  const char* chosen = std::getenv("SAMPAN_LAPACK");
  if (chosen != nullptr && *chosen != '\0') paths = {chosen};
  std::string problems;
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    Library library;
    // The system's library may come to serve others in the process, who want its threads.
    const bool ours = path.ends_with("libscipy_openblas.so");
    library.handle =
        ours ? open_without_threads(path) : dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library.handle == nullptr) {
      problems += text("\n  {}", static_cast<const char*>(dlerror()));
      continue;
    }
    library.prefix = library.find("scipy_dgesdd_") != nullptr ? "scipy_" : "";
    if (library.find("dgesdd_") == nullptr) {
      problems += text("\n  {} is not a LAPACK with 32-bit integers", path);
      continue;
    }
    library.get_threads = reinterpret_cast<int (*)()>(library.find("openblas_get_num_threads"));
    library.set_threads = reinterpret_cast<void (*)(int)>(library.find("openblas_set_num_threads"));
    return library;
  }
  SAMPAN_FAIL(
      RuntimeError,
      "LAPACK could not be opened. Run `pip install scipy-openblas32`, install the system's "
      "OpenBLAS, or set SAMPAN_LAPACK to a library's path.{}",
      problems);
}

const Library& library() {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  if (s.library.handle == nullptr) s.library = open(s.suggestion);
  return s.library;
}

/// While one exists, OpenBLAS computes on the calling thread alone. Its own threads would compete
/// with the pool's, and would make results depend on their number.
class SingleThreaded {
 public:
  SingleThreaded();
  ~SingleThreaded();
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;
};

SingleThreaded::SingleThreaded() {
  const Library& opened = library();
  State& s = state();
  const std::lock_guard lock(s.mutex);
  if (s.users++ > 0 || opened.get_threads == nullptr || opened.set_threads == nullptr) return;
  s.threads = opened.get_threads();
  if (s.threads > 1) opened.set_threads(1);
}

SingleThreaded::~SingleThreaded() {
  State& s = state();
  const std::lock_guard lock(s.mutex);
  if (--s.users == 0 && s.threads > 1) s.library.set_threads(s.threads);
}

}  // namespace

void suggest_library(std::string path) {
  const std::lock_guard lock(state().mutex);
  state().suggestion = std::move(path);
}

Int narrow(double size) {
  SAMPAN_CHECK(size <= std::numeric_limits<Int>::max(), RuntimeError,
               "the matrix is too large for LAPACK, whose 32-bit integers cannot count to {}",
               size);
  return static_cast<Int>(size);
}

void require_countable(int64_t m, int64_t n, double squares) {
  const auto shorter = static_cast<double>(std::min(m, n));
  narrow(static_cast<double>(m) * static_cast<double>(n) + squares * shorter * shorter +
         128 * static_cast<double>(m + n));
}

void for_batch(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) {
  // OpenBLAS has buffers for a fixed number of callers, 50 or more, and complains about others.
  constexpr int64_t kMostCallers = 32;
  constexpr int64_t kTaskCost = 1 << 14;
  constexpr int64_t kCallCost = 1 << 10;
  const SingleThreaded single;
  const int64_t worthwhile = ceil_div(count, 1 + kTaskCost / (cost + kCallCost));
  const int64_t tasks = std::min({worthwhile, kMostCallers, int64_t{4} * available_threads()});
  parallel_tasks(tasks,
                 [&](int64_t task) { body(count * task / tasks, count * (task + 1) / tasks); });
}

Routine::Routine(char type, std::string_view name)
    : name_(name), address_(library().find(text("{}{}_", type, name))) {
  SAMPAN_CHECK(address_ != nullptr, RuntimeError, "the LAPACK library has no {}{}", type, name);
}

void Routine::refuse(Int info) const {
  SAMPAN_FAIL(RuntimeError, "LAPACK's {} refused its argument {}", name_, -info);
}

}  // namespace sampan::cpu::lapack
