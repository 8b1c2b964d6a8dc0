// MPI, opened at run time, behind one interface for the ABIs of MPICH and Open MPI.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "sampan/distributed.h"

namespace sampan::distributed {

/// An int in MPICH and a pointer in Open MPI. Either takes one register or stack slot as an
/// argument, and on a little-endian machine a zeroed Handle receives either.
using Handle = uintptr_t;

/// Only one thread at a time may call it. Never closed.
class Mpi {
 public:
  /// The first of `files` that can be opened.
  explicit Mpi(const std::vector<std::string>& files);

  /// Returns whether it was this call that started MPI.
  bool start();
  /// Throws for any code but success.
  void check(int code) const;

  /// For moving elements of 1, 2, 4 or 8 bytes.
  Handle type_of_size(int64_t bytes) const;
  /// For reducing int32, int64, float32 or float64.
  Handle type_of(DType dtype) const;
  Handle operation(ReduceOp op, DType dtype) const;

  /// An MPI_Status of either ABI fits.
  using Status = std::array<int64_t, 8>;
  static constexpr int kNoColour = -32766;

  std::string file;
  Handle world = 0;
  void* in_place = nullptr;
  int any_source = 0;

  int (*finalize)() = nullptr;
  int (*abort)(Handle, int) = nullptr;
  int (*comm_rank)(Handle, int*) = nullptr;
  int (*comm_size)(Handle, int*) = nullptr;
  int (*comm_split)(Handle, int, int, Handle*) = nullptr;
  int (*comm_free)(Handle*) = nullptr;
  int (*test)(Handle*, int*, Status*) = nullptr;
  int (*request_free)(Handle*) = nullptr;
  int (*iprobe)(int, int, Handle, int*, Status*) = nullptr;
  int (*recv)(void*, int, Handle, int, int, Handle, Status*) = nullptr;
  int (*isend)(const void*, int, Handle, int, int, Handle, Handle*) = nullptr;
  int (*irecv)(void*, int, Handle, int, int, Handle, Handle*) = nullptr;
  int (*ibcast)(void*, int, Handle, int, Handle, Handle*) = nullptr;
  int (*iallreduce)(const void*, void*, int, Handle, Handle, Handle, Handle*) = nullptr;
  int (*ireduce)(const void*, void*, int, Handle, Handle, int, Handle, Handle*) = nullptr;
  int (*ireduce_scatter_block)(const void*, void*, int, Handle, Handle, Handle, Handle*) = nullptr;
  int (*iallgather)(const void*, int, Handle, void*, int, Handle, Handle, Handle*) = nullptr;
  int (*igather)(const void*, int, Handle, void*, int, Handle, int, Handle, Handle*) = nullptr;
  int (*iscatter)(const void*, int, Handle, void*, int, Handle, int, Handle, Handle*) = nullptr;
  int (*ialltoall)(const void*, int, Handle, void*, int, Handle, Handle, Handle*) = nullptr;
  int (*ialltoallv)(const void*, const int*, const int*, Handle, void*, const int*, const int*,
                    Handle, Handle, Handle*) = nullptr;

 private:
  template <class Function>
  void find(Function*& function, const char* name) const;
  Handle constant(Handle in_mpich, const char* in_open_mpi) const;

  void* library_ = nullptr;
  bool is_open_mpi_ = false;
  std::array<Handle, 4> sized_{};
  std::array<Handle, 2> reals_{};
  /// By ReduceOp.
  std::array<Handle, 8> operations_{};
  /// Min and max of float32, then of float64.
  std::array<Handle, 4> extremes_{};
};

}  // namespace sampan::distributed
