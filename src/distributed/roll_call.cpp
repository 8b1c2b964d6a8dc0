#include "distributed/roll_call.h"

#include "core/check.h"

namespace sampan::distributed {
namespace {

std::string doing(const Task& task) {
  const std::string call = task.signature.substr(0, 160);
  if (!task.is_collective) return text("{} of group '{}'", call, task.group->name);
  return text("{}, collective {} of group '{}'", call, task.sequence, task.group->name);
}

/// By their ranks in the world.
std::vector<int> partners(const Task& task) {
  const Members& group = *task.group;
  if (task.peer >= 0) return {group.ranks[task.peer]};
  std::vector<int> others = group.ranks;
  others.erase(others.begin() + group.rank);
  return others;
}

}  // namespace

std::string ranks_text(const std::vector<int>& ranks) {
  constexpr size_t kShown = 8;
  std::string list = ranks.size() == 1 ? "rank" : "ranks";
  for (size_t i = 0; i < std::min(ranks.size(), kShown); ++i) {
    list += text("{} {}", i == 0 ? "" : ",", ranks[i]);
  }
  return ranks.size() > kShown ? text("{} and {} more", list, ranks.size() - kShown) : list;
}

void RollCall::tell(int rank, const Task& task, bool asks) {
  Notice& notice = sent_.emplace_back(Notice{rank_, asks, {}});
  doing(task).copy(notice.doing.data(), notice.doing.size() - 1);
  Handle request = 0;
  mpi_.check(
      mpi_.isend(&notice, sizeof notice, mpi_.type_of_size(1), rank, 0, communicator_, &request));
  mpi_.check(mpi_.request_free(&request));
}

void RollCall::ask(const Task& task) {
  // A rank that asked about this very task may have given up since, and will not answer.
  std::erase_if(heard_, [&](const auto& entry) { return entry.second != doing(task); });
  for (const int rank : partners(task)) tell(rank, task, true);
}

void RollCall::listen(const Task& task) {
  Mpi::Status status;
  for (int has_come = 0;;) {
    mpi_.check(mpi_.iprobe(mpi_.any_source, 0, communicator_, &has_come, &status));
    if (has_come == 0) return;
    Notice notice{};
    mpi_.check(mpi_.recv(&notice, sizeof notice, mpi_.type_of_size(1), mpi_.any_source, 0,
                         communicator_, &status));
    heard_[notice.rank] = notice.doing.data();
    if (notice.asks) tell(notice.rank, task, false);
  }
}

std::string RollCall::verdict(const Task& task) const {
  std::map<std::string, std::vector<int>> absent;
  for (const int rank : partners(task)) {
    const auto answer = heard_.find(rank);
    if (answer == heard_.end()) {
      absent["did not arrive"].push_back(rank);
    } else if (!task.is_collective || answer->second != doing(task)) {
      absent["waited in " + answer->second].push_back(rank);
    }
  }
  std::string all;
  for (const auto& [what, ranks] : absent) {
    all += text("{}{} {}", all.empty() ? "" : "; ", ranks_text(ranks), what);
  }
  return all.empty() ? "every rank arrived, but the transfer did not finish" : all;
}

}  // namespace sampan::distributed
