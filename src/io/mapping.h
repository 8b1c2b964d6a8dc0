#pragma once

#include <cstdint>

#include "sampan/storage.h"

namespace sampan::io {

/// Part of an open file as private memory: pages are read when first used, and a write goes to a
/// copy of its page. It outlives the descriptor.
///
/// Null where the caller should read the bytes instead: if they are few, are not aligned for
/// elements of `itemsize` bytes, are not all in the file, or cannot be mapped.
Ref<Storage> map_privately(int descriptor, int64_t offset, int64_t bytes, int64_t itemsize);

}  // namespace sampan::io
