// Finds out who is holding a collective up. Ranks that are waiting for anything answer.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>

#include "distributed/task.h"

namespace sampan::distributed {

class RollCall {
 public:
  RollCall(const Mpi& mpi, Handle communicator, int rank)
      : mpi_(mpi), communicator_(communicator), rank_(rank) {}

  /// Asks the ranks that the task needs what they are doing.
  void ask(const Task& task);
  /// Takes in what has come, and tells those who ask that this rank is waiting for `task`.
  void listen(const Task& task);
  /// Who has not joined the task, as far as the answers show.
  std::string verdict(const Task& task) const;

 private:
  struct Notice {
    int rank;
    bool asks;
    std::array<char, 250> doing;
  };

  void tell(int rank, const Task& task, bool asks);

  const Mpi& mpi_;
  Handle communicator_;
  int rank_;
  /// Kept for good, since nothing waits for them to be received.
  std::deque<Notice> sent_;
  std::map<int, std::string> heard_;
};

}  // namespace sampan::distributed
