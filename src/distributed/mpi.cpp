#include "distributed/mpi.h"

#include <dlfcn.h>

#include <bit>
#include <cmath>

#include "core/check.h"

namespace sampan::distributed {
namespace {

static_assert(std::endian::native == std::endian::little);

using Combine = void(void* from, void* into, int* count, Handle* type);

/// MPI's own min and max depend on the order of their operands for NaN and for zeros of both signs,
/// so ranks could end with different results.
template <class T, bool kMax>
void combine_extremes(void* from, void* into, int* count, Handle* /*type*/) {
  for (int i = 0; i < *count; ++i) {
    const T a = static_cast<const T*>(from)[i];
    T& b = static_cast<T*>(into)[i];
    if (std::isnan(a) || (a == b ? std::signbit(a) != kMax : (kMax ? a > b : a < b))) b = a;
  }
}

}  // namespace

template <class Function>
void Mpi::find(Function*& function, const char* name) const {
  function = reinterpret_cast<Function*>(dlsym(library_, name));
  SAMPAN_CHECK(function != nullptr, RuntimeError, "{} lacks {}, so it is not MPI 3 or later", file,
               name);
}

Handle Mpi::constant(Handle in_mpich, const char* in_open_mpi) const {
  if (!is_open_mpi_) return in_mpich;
  // A program that was linked against Open MPI has its own copies of these objects.
  return std::bit_cast<Handle>(dlsym(RTLD_DEFAULT, text("ompi_mpi_{}", in_open_mpi).c_str()));
}

Mpi::Mpi(const std::vector<std::string>& files) {
  std::string reasons;
  for (size_t i = 0; i < files.size() && library_ == nullptr; ++i) {
    file = files[i];
    // Open MPI's components look for its symbols in the global scope.
    library_ = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (library_ == nullptr) reasons += text("\n  {}", static_cast<const char*>(dlerror()));
  }
  SAMPAN_CHECK(library_ != nullptr, RuntimeError,
               "several processes need MPI; install sampan[distributed], or set SAMPAN_MPI_LIBRARY "
               "to the cluster's libmpi{}",
               reasons);
  is_open_mpi_ = dlsym(library_, "ompi_mpi_comm_world") != nullptr;
  std::array version = {-1, -1};
  if (void* ask = dlsym(library_, "MPI_Abi_get_version")) {
    reinterpret_cast<int (*)(int*, int*)>(ask)(&version[0], &version[1]);
  }
  SAMPAN_CHECK(version[0] < 0, RuntimeError,
               "{} has MPI 5's standard ABI, which is not supported; name the libmpi beside it",
               file);

  find(finalize, "MPI_Finalize");
  find(abort, "MPI_Abort");
  find(comm_rank, "MPI_Comm_rank");
  find(comm_size, "MPI_Comm_size");
  find(comm_split, "MPI_Comm_split");
  find(comm_free, "MPI_Comm_free");
  find(test, "MPI_Test");
  find(request_free, "MPI_Request_free");
  find(iprobe, "MPI_Iprobe");
  find(recv, "MPI_Recv");
  find(isend, "MPI_Isend");
  find(irecv, "MPI_Irecv");
  find(ibcast, "MPI_Ibcast");
  find(iallreduce, "MPI_Iallreduce");
  find(ireduce, "MPI_Ireduce");
  find(ireduce_scatter_block, "MPI_Ireduce_scatter_block");
  find(iallgather, "MPI_Iallgather");
  find(igather, "MPI_Igather");
  find(iscatter, "MPI_Iscatter");
  find(ialltoall, "MPI_Ialltoall");
  find(ialltoallv, "MPI_Ialltoallv");

  world = constant(0x44000000, "comm_world");
  in_place = std::bit_cast<void*>(intptr_t{is_open_mpi_ ? 1 : -1});
  any_source = is_open_mpi_ ? -1 : -2;
  sized_ = {constant(0x4c00010d, "byte"), constant(0x4c000238, "int16_t"),
            constant(0x4c000439, "int32_t"), constant(0x4c00083a, "int64_t")};
  reals_ = {constant(0x4c00040a, "float"), constant(0x4c00080b, "double")};
  const Handle sum = constant(0x58000003, "op_sum");
  operations_ = {sum,
                 sum,
                 constant(0x58000004, "op_prod"),
                 constant(0x58000002, "op_min"),
                 constant(0x58000001, "op_max"),
                 constant(0x58000006, "op_band"),
                 constant(0x58000008, "op_bor"),
                 constant(0x5800000a, "op_bxor")};
}

bool Mpi::start() {
  int (*initialized)(int*) = nullptr;
  int (*init_thread)(int*, char***, int, int*) = nullptr;
  int (*query_thread)(int*) = nullptr;
  int (*set_errhandler)(Handle, Handle) = nullptr;
  int (*op_create)(Combine*, int, Handle*) = nullptr;
  find(initialized, "MPI_Initialized");
  find(init_thread, "MPI_Init_thread");
  find(query_thread, "MPI_Query_thread");
  find(set_errhandler, "MPI_Comm_set_errhandler");
  find(op_create, "MPI_Op_create");

  constexpr int kSerialized = 2;
  int was_started = 0;
  int level = 0;
  check(initialized(&was_started));
  check(was_started != 0 ? query_thread(&level)
                         : init_thread(nullptr, nullptr, kSerialized, &level));
  SAMPAN_CHECK(level >= kSerialized, RuntimeError, "{} does not allow calls from several threads",
               file);
  check(set_errhandler(world, constant(0x54000001, "errors_return")));
  const std::array<Combine*, 4> combiners = {
      combine_extremes<float, false>, combine_extremes<float, true>,
      combine_extremes<double, false>, combine_extremes<double, true>};
  for (size_t i = 0; i < combiners.size(); ++i) check(op_create(combiners[i], 1, &extremes_[i]));
  return was_started == 0;
}

void Mpi::check(int code) const {
  if (code == 0) return;
  int (*error_string)(int, char*, int*) = nullptr;
  find(error_string, "MPI_Error_string");
  std::array<char, 8192> message{};
  int length = 0;
  error_string(code, message.data(), &length);
  SAMPAN_FAIL(RuntimeError, "MPI failed: {}", std::string_view(message.data()));
}

Handle Mpi::type_of_size(int64_t bytes) const {
  return sized_.at(std::countr_zero(static_cast<uint64_t>(bytes)));
}

Handle Mpi::type_of(DType dtype) const {
  return is_floating(dtype) ? reals_[dtype == DType::Float64] : type_of_size(itemsize(dtype));
}

Handle Mpi::operation(ReduceOp op, DType dtype) const {
  if (is_floating(dtype) && (op == ReduceOp::Min || op == ReduceOp::Max)) {
    return extremes_[2 * (dtype == DType::Float64) + (op == ReduceOp::Max)];
  }
  return operations_.at(static_cast<size_t>(op));
}

}  // namespace sampan::distributed
