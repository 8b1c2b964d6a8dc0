#pragma once

#include <mutex>

namespace sampan {

/// For state of the whole process. It is held across fork(), so a child finds it free and the state
/// whole. One must never be destroyed, and its holder must not wait for a thread that may fork.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex() noexcept;

 private:
  static void lock_all();
  static void unlock_all();
  static const int kForkHandler;

  ForkSafeMutex* older_;
};

}  // namespace sampan
