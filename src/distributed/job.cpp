// Joining the job, making its groups, and leaving it.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <map>
#include <numeric>
#include <thread>

#include "core/check.h"
#include "core/collective.h"
#include "distributed/engine.h"
#include "distributed/exchange.h"

namespace sampan::distributed {
namespace {

struct Job {
  /// For joining, and for `groups`. Never held while waiting in a collective.
  std::mutex mutex;
  /// Null in a job of one.
  Mpi* mpi = nullptr;
  bool owns_mpi = false;
  pid_t process = 0;
  /// It outlives destroy(), as MPI cannot be started twice.
  std::shared_ptr<Members> world;
  std::map<std::string, std::shared_ptr<Members>, std::less<>> groups;
  int64_t groups_made = 0;
};

Job& job() {
  static Job& instance = *new Job;
  return instance;
}

std::optional<int> from_environment(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') continue;
    return static_cast<int>(std::strtol(value, nullptr, 10));
  }
  return std::nullopt;
}

std::vector<std::string> mpi_files(const Options& options) {
  const char* named = std::getenv("SAMPAN_MPI_LIBRARY");
  if (named != nullptr && *named != '\0') return {named};
  // A library of the other family would not find the launcher.
  if (from_environment({"OMPI_COMM_WORLD_SIZE"})) return {"libmpi.so.40", "libmpi.so"};
  std::vector<std::string> files = {"libmpi.so.12", "libmpich.so.12", "libmpi.so.40", "libmpi.so"};
  if (!options.mpich_library.empty()) files.insert(files.begin(), options.mpich_library);
  return files;
}

void require_timeout(Seconds timeout) {
  SAMPAN_CHECK(timeout.count() > 0, ValueError, "the timeout must be positive, but it is {} s",
               timeout.count());
}

[[noreturn]] void end_job(const std::string& reason, int status) {
  std::fprintf(stderr, "sampan: %s\n", reason.c_str());
  std::fflush(nullptr);
  // The launcher may drop output that it has not read when it is told to abort.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  if (const Mpi* mpi = job().mpi)
    Engine::instance().locked([&] { mpi->abort(mpi->world, status); });
  _exit(status);
}

void leave(int status, void* /*unused*/) {
  const Job& it = job();
  if (it.process != getpid()) return;
  const std::string who = text("rank {} of {}", it.world->rank, it.world->size());
  if (status != 0)
    end_job(text("{} exited with status {}, which ends the job", who, status), status);
  try {
    Engine& engine = Engine::instance();
    engine.stop_freeing();
    engine.drain(nullptr);
    engine.require_intact();
    if (!it.owns_mpi) return;
    // Those who still expect something of this rank hear that it has gone. The others may take as
    // long as they like.
    it.world->destroyed = false;
    agree(it.world, "the end of the program").wait(std::chrono::years(1));
    engine.locked([&] { it.mpi->check(it.mpi->finalize()); });
  } catch (const Error& error) {
    end_job(text("{} ends the job: {}", who, std::string_view(error.what())), 1);
  }
}

Handle split(const Mpi& mpi, Handle parent, bool is_member, int rank) {
  Handle part = 0;
  mpi.check(mpi.comm_split(parent, is_member ? 0 : Mpi::kNoColour, rank, &part));
  return part;
}

/// Starting MPI blocks until every rank does, and cannot be given up.
class Deadline {
 public:
  Deadline(Seconds timeout, std::string reason)
      : watcher_([timeout, reason = std::move(reason), met = met_.get_future()] {
          const Seconds bounded = std::min<Seconds>(timeout, std::chrono::years(1));
          if (met.wait_for(bounded) == std::future_status::timeout) end_job(reason, 1);
        }) {}
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline() { met_ = {}; }

 private:
  std::promise<void> met_;
  std::jthread watcher_;
};

std::shared_ptr<Members> join(const Options& options) {
  auto world = std::make_shared<Members>(Members{"0", {0}, 0, options.timeout, options.use_nccl});
  const auto launched =
      from_environment({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
  if (launched ? *launched <= 1 : !from_environment({"PMIX_RANK", "PMI_RANK"})) return world;

  Job& it = job();
  auto mpi = std::make_unique<Mpi>(mpi_files(options));
  int size = 0;
  Handle control = 0;
  {
    const auto rank = from_environment({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"});
    const Deadline deadline(options.timeout,
                            text("rank {} timed out after {:g} s, since not every rank has called "
                                 "init_process_group",
                                 rank.value_or(0), options.timeout.count()));
    it.owns_mpi = mpi->start() || it.owns_mpi;
    mpi->check(mpi->comm_rank(mpi->world, &world->rank));
    mpi->check(mpi->comm_size(mpi->world, &size));
    SAMPAN_CHECK(size == launched.value_or(size), RuntimeError,
                 "the launcher started {} processes, but {} finds {}, so they are not of one "
                 "family; set SAMPAN_MPI_LIBRARY to the launcher's libmpi, or give srun --mpi",
                 launched.value_or(size), mpi->file, size);
    control = split(*mpi, mpi->world, true, world->rank);
    world->communicator = split(*mpi, mpi->world, true, world->rank);
  }
  world->ranks.resize(size);
  std::iota(world->ranks.begin(), world->ranks.end(), 0);
  it.mpi = mpi.release();
  it.process = getpid();
  Engine::instance().connect(*it.mpi, control, world->rank);
  on_exit(leave, nullptr);
  return world;
}

/// Collective over `parent`. Null for those left out.
std::shared_ptr<Members> make_group(const std::shared_ptr<Members>& parent, Members wanted) {
  std::string signature = text("new_group('{}', ranks", wanted.name);
  for (const int rank : wanted.ranks) signature += text(" {}", rank);
  agree(parent, signature + ")").wait();  // so the blocking call below has all that it waits for
  const auto self = std::ranges::find(wanted.ranks, parent->ranks[parent->rank]);
  const bool is_member = self != wanted.ranks.end();
  wanted.rank = static_cast<int>(self - wanted.ranks.begin());
  if (const Mpi* mpi = job().mpi) {
    Engine::instance().locked(
        [&] { wanted.communicator = split(*mpi, parent->communicator, is_member, wanted.rank); });
  }
  if (!is_member) return nullptr;
  auto group = std::make_shared<Members>(std::move(wanted));
  const std::lock_guard lock(job().mutex);
  return job().groups[group->name] = group;
}

}  // namespace

Group init(const Options& options) {
  try {
    require_timeout(options.timeout);
    Job& it = job();
    const std::lock_guard lock(it.mutex);
    SAMPAN_CHECK(it.groups.empty(), ValueError, "it has been called already");
    if (!it.world) it.world = join(options);
    Members& world = *it.world;
    const int rank = options.rank.value_or(from_environment({"RANK"}).value_or(world.rank));
    const int size = options.size.value_or(from_environment({"WORLD_SIZE"}).value_or(world.size()));
    SAMPAN_CHECK(
        rank == world.rank && size == world.size(), RuntimeError,
        "this process is asked to be rank {} of {}, but to MPI it is rank {} of {}; start "
        "the processes with `sampan run --nproc {}`, sampan.multiprocessing.spawn, mpiexec "
        "or srun",
        rank, size, world.rank, world.size(), size);
    world.timeout = options.timeout;
    world.use_nccl = options.use_nccl;
    Engine::instance().locked([&] { world.destroyed = false; });
    it.groups_made = 0;
    return Group(it.groups[world.name] = it.world);
  } catch (Error& error) {
    error.blame("init_process_group");
    throw;
  }
}

Group Group::named(std::string_view name) {
  const std::lock_guard lock(job().mutex);
  const auto found = job().groups.find(name);
  SAMPAN_CHECK(found != job().groups.end(), RuntimeError, "this process is in no group '{}'; {}",
               name,
               job().groups.empty() ? "call init_process_group first"
                                    : "groups are named in the order that new_group makes them");
  return Group(found->second);
}

std::optional<Group> new_group(std::vector<int> ranks, std::optional<Seconds> timeout,
                               std::optional<bool> use_nccl) {
  try {
    const std::shared_ptr<Members> world = Group::named("0").members();
    require_timeout(timeout.value_or(world->timeout));
    std::ranges::sort(ranks);
    SAMPAN_CHECK(!ranks.empty() && ranks.front() >= 0 && ranks.back() < world->size() &&
                     std::ranges::adjacent_find(ranks) == ranks.end(),
                 ValueError, "expected different ranks from 0 to {}, but got {}", world->size() - 1,
                 Ints(Span<int64_t>(std::vector<int64_t>(ranks.begin(), ranks.end()))));
    const auto group =
        make_group(world, {std::to_string(job().groups_made + 1), std::move(ranks), 0,
                           timeout.value_or(world->timeout), use_nccl.value_or(world->use_nccl)});
    ++job().groups_made;
    return group ? std::optional<Group>(group) : std::nullopt;
  } catch (Error& error) {
    error.blame("new_group");
    throw;
  }
}

Group Group::twin() const {
  Members& own = *members_;
  if (!own.twin) {
    own.twin = make_group(members_, {own.name + " twin", own.ranks, 0, own.timeout, own.use_nccl});
  }
  return Group(own.twin);
}

void Group::destroy() const {
  issue_backlog();
  Job& it = job();
  Engine& engine = Engine::instance();
  const bool is_world = members_ == it.world;
  engine.drain(is_world ? nullptr : members_.get());
  if (const auto twin = std::exchange(members_->twin, nullptr)) Group(twin).destroy();
  const std::lock_guard lock(it.mutex);
  std::erase_if(it.groups, [&](const auto& entry) {
    Members& group = *entry.second;
    if (!is_world && entry.second != members_) return false;
    close_link(group);
    engine.locked([&] {
      group.destroyed = true;
      if (it.mpi != nullptr && entry.second != it.world) it.mpi->comm_free(&group.communicator);
    });
    return true;
  });
}

}  // namespace sampan::distributed
