// What the rest of the library knows of collectives: every rank must issue them in one order.
#pragma once

#include <utility>

#include "sampan/op.h"

namespace sampan {

/// Other processes see it, so it runs exactly once and in order, even if its result is empty or
/// unused. The wait for a result counts too.
inline bool is_collective(const Op& op) { return op.name.starts_with("_comm_"); }

/// Collectives that a thread has recorded, and that have not started.
class Backlog {
 public:
  virtual ~Backlog() = default;
  virtual void issue() = 0;
};

extern constinit thread_local Backlog* backlog;

/// Comes before any collective that does not go into the same recording.
inline void issue_backlog() {
  if (Backlog* waiting = std::exchange(backlog, nullptr)) waiting->issue();
}

}  // namespace sampan
