// The part of NCCL that is used, which RCCL has under the same names. Handles are void*, and
// enumerations int. tests/native/vendor_headers.cpp checks every line against nccl.h.
#pragma once

#include <cstddef>

// clang-format off

// X(name, parameters...)
#define SAMPAN_NCCL_FUNCTIONS(X)                                                                   \
  X(ncclGetUniqueId, NcclId*)                                                                      \
  X(ncclCommInitRank, void**, int, NcclId, int)                                                    \
  X(ncclCommDestroy, void*)                                                                        \
  X(ncclCommGetAsyncError, void*, int*)                                                            \
  X(ncclAllReduce, const void*, void*, size_t, int, int, void*, void*)                             \
  X(ncclBroadcast, const void*, void*, size_t, int, int, void*, void*)                             \
  X(ncclReduce, const void*, void*, size_t, int, int, int, void*, void*)                           \
  X(ncclAllGather, const void*, void*, size_t, int, void*, void*)                                  \
  X(ncclReduceScatter, const void*, void*, size_t, int, int, void*, void*)                         \
  X(ncclSend, const void*, size_t, int, int, void*, void*)                                         \
  X(ncclRecv, void*, size_t, int, int, void*, void*)

// X(our name, NCCL's, value)
#define SAMPAN_NCCL_CONSTANTS(X)                                                                   \
  X(kNcclIdBytes, NCCL_UNIQUE_ID_BYTES, 128)                                                       \
  X(kNcclSum, ncclSum, 0)                                                                          \
  X(kNcclProduct, ncclProd, 1)                                                                     \
  X(kNcclMax, ncclMax, 2)                                                                          \
  X(kNcclMin, ncclMin, 3)                                                                          \
  X(kNcclAvg, ncclAvg, 4)                                                                          \
  X(kNcclUInt8, ncclUint8, 1)                                                                      \
  X(kNcclInt32, ncclInt32, 2)                                                                      \
  X(kNcclInt64, ncclInt64, 4)                                                                      \
  X(kNcclFloat16, ncclFloat16, 6)                                                                  \
  X(kNcclFloat32, ncclFloat32, 7)                                                                  \
  X(kNcclFloat64, ncclFloat64, 8)                                                                  \
  X(kNcclBFloat16, ncclBfloat16, 9)

// clang-format on

namespace sampan::distributed {

#define SAMPAN_NCCL_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
SAMPAN_NCCL_CONSTANTS(SAMPAN_NCCL_CONSTANT)
#undef SAMPAN_NCCL_CONSTANT

struct NcclId {
  char bytes[kNcclIdBytes];
};

}  // namespace sampan::distributed
