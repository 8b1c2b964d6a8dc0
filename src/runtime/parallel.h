#pragma once

#include <cstdint>

#include "core/function_ref.h"
#include "core/int_math.h"
#include "sampan/threads.h"

namespace sampan {

inline constexpr int kMaxThreads = 1023;

/// Runs body(0) ... body(count - 1) on the pool and the calling thread, and returns when all are
/// done. Each thread starts on the same contiguous share call after call, then steals from the ends
/// of the others'. A task's exception is rethrown here. While the pool is taken, by an enclosing
/// call or by another user thread, the tasks run inline; so a task must never wait for another.
void parallel_tasks(int64_t count, FunctionRef<void(int64_t task)> body);

/// How many threads a parallel call made here and now would get: 1 while the pool is taken.
int available_threads();

namespace detail {
void split_range(int64_t n, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);
}

/// Covers [0, n) with ranges of about `grain` or more. Where they are cut depends on the thread
/// count, so a sum across ranges belongs in parallel_tasks, with blocks of a fixed size.
inline void parallel_for(int64_t n, int64_t grain,
                         FunctionRef<void(int64_t begin, int64_t end)> body) {
  if (n <= 0) return;
  if (n <= grain) return body(0, n);
  detail::split_range(n, grain, body);
}

}  // namespace sampan
