// Host memory that other processes can map. A forked child shares it as it stands.
#pragma once

#include "sampan/storage.h"

namespace sampan {

/// Moves the bytes to shared memory, so that every view follows. False if this kind of storage
/// cannot move.
bool move_to_shared_memory(Storage& storage);

/// The file behind shared storage, which stays the storage's; -1 for any other.
int shared_descriptor(const Storage& storage);

/// Storage over the first bytes of a file, which writes reach. The descriptor stays the caller's.
Ref<Storage> map_shared_memory(int descriptor, size_t bytes);

}  // namespace sampan
