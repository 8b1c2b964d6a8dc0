/* What the simulated device's runtime and its kernels share. */
#ifndef SIMXPU_H
#define SIMXPU_H

#include <sampan/plugin.h>

/* Notes why a call failed, and returns the status. */
SampanStatus fail(SampanStatus status, const char* reason);

/* Where the bytes at a device address really are. The address itself is not valid on the host. */
void* resolve(const void* address);

/* Has the stream's thread call `run` with a copy of the `size` bytes at `arguments`. It returns
 * null, or a message that the next synchronisation reports. */
typedef const char* (*Routine)(const void* arguments);
SampanStatus enqueue(SampanStream stream, Routine run, const void* arguments, size_t size);

extern const SampanKernel kernels[];
extern const size_t kernel_count;
extern const SampanCollectives collectives;

#endif
