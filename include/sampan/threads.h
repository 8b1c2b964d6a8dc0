#pragma once

namespace sampan {

/// Sets how many threads CPU kernels use, the caller included. Results do not depend on it.
void set_num_threads(int count);

/// The thread count. It starts as SAMPAN_NUM_THREADS, else OMP_NUM_THREADS, else the number of
/// cores that this process's affinity and cgroup quota allow.
int get_num_threads();

}  // namespace sampan
