#include "core/fork_safe_mutex.h"

#include <pthread.h>

#include <utility>

namespace sampan {
namespace {

constinit std::mutex list_mutex;
constinit ForkSafeMutex* newest = nullptr;

}  // namespace

const int ForkSafeMutex::kForkHandler = pthread_atfork(lock_all, unlock_all, unlock_all);

ForkSafeMutex::ForkSafeMutex() noexcept {
  const std::lock_guard lock(list_mutex);
  older_ = std::exchange(newest, this);
}

// The holder of one may be about to take, or make, another. So this waits only with empty hands.
void ForkSafeMutex::lock_all() {
  while (true) {
    list_mutex.lock();
    ForkSafeMutex* busy = newest;
    while (busy != nullptr && busy->try_lock()) busy = busy->older_;
    if (busy == nullptr) return;
    for (ForkSafeMutex* held = newest; held != busy; held = held->older_) held->unlock();
    list_mutex.unlock();
    const std::lock_guard wait(*busy);
  }
}

void ForkSafeMutex::unlock_all() {
  for (ForkSafeMutex* held = newest; held != nullptr; held = held->older_) held->unlock();
  list_mutex.unlock();
}

}  // namespace sampan
