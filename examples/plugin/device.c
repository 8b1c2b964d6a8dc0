/* The reference plug-in: two simulated devices, each with its own memory and a small fast tier,
 * whose streams are threads. SIMXPU_DELAY is the microseconds that each piece of work takes at
 * least, which makes a missing synchronisation show. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "simxpu.h"

enum { DEVICES = 2, STREAM_LIMIT = 48, ALIGNMENT = 64, GRAPH_LIMIT = 4096 };
static const size_t capacities[] = {[SAMPAN_GLOBAL_TIER] = 1 << 30, [SAMPAN_FAST_TIER] = 1 << 16};
static const uintptr_t device_tag = (uintptr_t)1 << 62;

typedef struct Task {
  struct Task* next;
  Routine run;
  size_t size;
  max_align_t arguments[];
} Task;

typedef struct {
  Task* first;
  Task* last;
} Queue;

struct SampanStreamImpl {
  pthread_t thread;
  pthread_cond_t has_work;
  Queue queue;
  uint64_t queued;
  uint64_t done;
  int closing;
  const char* fault;
  SampanGraph capture;
};

/* It has happened once its stream has done `ticket` tasks. Queued tasks hold references too. */
struct SampanEventImpl {
  SampanStream stream;
  uint64_t ticket;
  double milliseconds;
  int references;
};

struct SampanGraphImpl {
  Queue tasks;
  int count;
};

static struct {
  size_t used[2];
  SampanStream streams[STREAM_LIMIT];
} devices[DEVICES];

/* One lock guards everything but the work itself. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static unsigned delay;
static _Thread_local int32_t current;
static _Thread_local const char* last_reason = "";

SampanStatus fail(SampanStatus status, const char* reason) {
  last_reason = reason;
  return status;
}

static const char* last_error(void) { return last_reason; }

static SampanStatus initialize(void) {
  const char* given = getenv("SIMXPU_DELAY");
  delay = given ? (unsigned)strtoul(given, NULL, 10) : 0;
  return SAMPAN_OK;
}

static SampanStatus finalize(void) { return SAMPAN_OK; }

static SampanStatus device_count(int32_t* count) {
  *count = DEVICES;
  return SAMPAN_OK;
}

static SampanStatus set_device(int32_t index) {
  if (index < 0 || index >= DEVICES) return fail(SAMPAN_BAD_ARGUMENT, "there is no such device");
  current = index;
  return SAMPAN_OK;
}

static SampanStatus get_device(int32_t* index) {
  *index = current;
  return SAMPAN_OK;
}

static SampanStatus get_properties(SampanProperties* properties) {
  snprintf(properties->name, sizeof(properties->name), "Simulated XPU %d", current);
  snprintf(properties->driver_version, sizeof(properties->driver_version), "1.0");
  properties->total_memory = capacities[SAMPAN_GLOBAL_TIER];
  properties->fast_memory = capacities[SAMPAN_FAST_TIER];
  pthread_mutex_lock(&lock);
  properties->free_memory = properties->total_memory - devices[current].used[SAMPAN_GLOBAL_TIER];
  pthread_mutex_unlock(&lock);
  properties->alignment = ALIGNMENT;
  properties->dtypes = UINT64_MAX;
  properties->lanes = 16;
  properties->stream_limit = STREAM_LIMIT;
  properties->graph_limit = GRAPH_LIMIT;
  return SAMPAN_OK;
}

/* Memory. A block's size lies in front of it. */

void* resolve(const void* address) { return (void*)((uintptr_t)address ^ device_tag); }

static SampanStatus allocate(SampanTier tier, size_t bytes, void** data) {
  void* block = NULL;
  pthread_mutex_lock(&lock);
  if (bytes <= capacities[tier] - devices[current].used[tier] &&
      posix_memalign(&block, ALIGNMENT, ALIGNMENT + bytes) == 0) {
    devices[current].used[tier] += bytes;
  }
  pthread_mutex_unlock(&lock);
  if (!block) return fail(SAMPAN_OUT_OF_MEMORY, "the tier is full");
  *(size_t*)block = bytes;
  *data = resolve((char*)block + ALIGNMENT);
  return SAMPAN_OK;
}

static SampanStatus release(SampanTier tier, void* data) {
  void* block = (char*)resolve(data) - ALIGNMENT;
  pthread_mutex_lock(&lock);
  devices[current].used[tier] -= *(size_t*)block;
  pthread_mutex_unlock(&lock);
  free(block);
  return SAMPAN_OK;
}

static SampanStatus allocate_pinned(size_t bytes, void** data) {
  return posix_memalign(data, ALIGNMENT, bytes) == 0 ? SAMPAN_OK : fail(SAMPAN_OUT_OF_MEMORY, "");
}

static SampanStatus release_pinned(void* data) {
  free(data);
  return SAMPAN_OK;
}

/* Streams. */

static void* serve(void* argument) {
  SampanStream stream = argument;
  pthread_mutex_lock(&lock);
  while (stream->queue.first || !stream->closing) {
    Task* task = stream->queue.first;
    if (!task) {
      pthread_cond_wait(&stream->has_work, &lock);
      continue;
    }
    stream->queue.first = task->next;
    pthread_mutex_unlock(&lock);
    if (delay) usleep(delay);
    const char* fault = task->run(task->arguments);
    free(task);
    pthread_mutex_lock(&lock);
    if (!stream->fault) stream->fault = fault;
    ++stream->done;
    pthread_cond_broadcast(&progress);
  }
  pthread_mutex_unlock(&lock);
  return NULL;
}

SampanStatus enqueue(SampanStream stream, Routine run, const void* arguments, size_t size) {
  if (!stream) {
    run(arguments);
    return SAMPAN_OK;
  }
  if (stream->capture && ++stream->capture->count > GRAPH_LIMIT) {
    return fail(SAMPAN_BAD_ARGUMENT, "the graph is too large");
  }
  Task* task = malloc(sizeof(Task) + size);
  if (!task) return fail(SAMPAN_OUT_OF_MEMORY, "there is no room in the queue");
  *task = (Task){NULL, run, size};
  memcpy(task->arguments, arguments, size);
  pthread_mutex_lock(&lock);
  Queue* queue = stream->capture ? &stream->capture->tasks : &stream->queue;
  *(queue->first ? &queue->last->next : &queue->first) = task;
  queue->last = task;
  if (!stream->capture) ++stream->queued;
  pthread_cond_signal(&stream->has_work);
  pthread_mutex_unlock(&lock);
  return SAMPAN_OK;
}

/* Swaps one of the current device's streams for another. */
static int replace_stream(SampanStream from, SampanStream to) {
  int slot = 0;
  pthread_mutex_lock(&lock);
  while (slot < STREAM_LIMIT && devices[current].streams[slot] != from) ++slot;
  if (slot < STREAM_LIMIT) devices[current].streams[slot] = to;
  pthread_mutex_unlock(&lock);
  return slot < STREAM_LIMIT;
}

static SampanStatus create_stream(SampanStream* made) {
  SampanStream stream = *made = calloc(1, sizeof(*stream));
  if (!stream) return fail(SAMPAN_OUT_OF_MEMORY, "there is no room for a stream");
  pthread_cond_init(&stream->has_work, NULL);
  if (replace_stream(NULL, stream) && pthread_create(&stream->thread, NULL, serve, stream) == 0) {
    return SAMPAN_OK;
  }
  replace_stream(stream, NULL);
  free(stream);
  return fail(SAMPAN_OUT_OF_MEMORY, "there are too many streams");
}

static SampanStatus destroy_stream(SampanStream stream) {
  replace_stream(stream, NULL);
  pthread_mutex_lock(&lock);
  stream->closing = 1;
  pthread_cond_signal(&stream->has_work);
  pthread_mutex_unlock(&lock);
  pthread_join(stream->thread, NULL);
  free(stream);
  return SAMPAN_OK;
}

typedef struct {
  SampanStream stream;
  uint64_t ticket;
} Point;

static Point end_of(SampanStream stream) {
  pthread_mutex_lock(&lock);
  const Point point = {stream, stream->queued};
  pthread_mutex_unlock(&lock);
  return point;
}

static SampanStatus query(Point point) {
  pthread_mutex_lock(&lock);
  const int passed = point.stream->done >= point.ticket;
  pthread_mutex_unlock(&lock);
  return passed ? SAMPAN_OK : SAMPAN_NOT_READY;
}

static const char* wait_for(const void* arguments) {
  const Point* point = arguments;
  pthread_mutex_lock(&lock);
  while (point->stream->done < point->ticket) pthread_cond_wait(&progress, &lock);
  pthread_mutex_unlock(&lock);
  return NULL;
}

static SampanStatus synchronize(Point point) {
  if (point.stream->capture) return fail(SAMPAN_BAD_ARGUMENT, "the stream is being captured");
  wait_for(&point);
  pthread_mutex_lock(&lock);
  const char* fault = point.stream->fault;
  point.stream->fault = NULL;
  pthread_mutex_unlock(&lock);
  return fault ? fail(SAMPAN_BAD_ARGUMENT, fault) : SAMPAN_OK;
}

static SampanStatus query_stream(SampanStream stream) { return query(end_of(stream)); }
static SampanStatus synchronize_stream(SampanStream stream) { return synchronize(end_of(stream)); }

static SampanStatus synchronize_device(void) {
  SampanStatus status = SAMPAN_OK;
  for (int slot = 0; slot < STREAM_LIMIT && status == SAMPAN_OK; ++slot) {
    if (devices[current].streams[slot]) status = synchronize_stream(devices[current].streams[slot]);
  }
  return status;
}

typedef struct {
  void (*function)(void*);
  void* argument;
} Callback;

static const char* call_back(const void* arguments) {
  const Callback* callback = arguments;
  callback->function(callback->argument);
  return NULL;
}

static SampanStatus add_callback(SampanStream stream, void (*function)(void*), void* argument) {
  return enqueue(stream, call_back, &(Callback){function, argument}, sizeof(Callback));
}

/* Copies. One with no source is a fill. */

typedef struct {
  void* to;
  const void* from;
  size_t bytes;
  uint8_t value;
} Move;

static const char* move(const void* arguments) {
  const Move* m = arguments;
  m->from ? memcpy(m->to, m->from, m->bytes) : memset(m->to, m->value, m->bytes);
  return NULL;
}

static SampanStatus fill(SampanStream stream, void* data, uint8_t value, size_t bytes) {
  return enqueue(stream, move, &(Move){resolve(data), NULL, bytes, value}, sizeof(Move));
}

static SampanStatus copy(SampanStream stream, void* to, const void* from, size_t bytes,
                         SampanDirection direction) {
  const Move m = {direction == SAMPAN_TO_HOST ? to : resolve(to),
                  direction == SAMPAN_TO_DEVICE ? from : resolve(from), bytes, 0};
  if (((uintptr_t)m.to | (uintptr_t)m.from) & device_tag) {
    return fail(SAMPAN_BAD_ARGUMENT, "an address is on the wrong side of the copy");
  }
  return enqueue(stream, move, &m, sizeof(m));
}

static SampanStatus copy_from_peer(SampanStream stream, void* to, int32_t peer, const void* from,
                                   size_t bytes) {
  if (peer == current) return fail(SAMPAN_BAD_ARGUMENT, "a device is not its own peer");
  return copy(stream, to, from, bytes, SAMPAN_WITHIN_DEVICE);
}

/* Events. */

static SampanStatus create_event(int32_t timed, SampanEvent* event) {
  (void)timed;
  if (!(*event = calloc(1, sizeof(**event)))) return fail(SAMPAN_OUT_OF_MEMORY, "no room");
  (*event)->references = 1;
  return SAMPAN_OK;
}

static SampanStatus destroy_event(SampanEvent event) {
  if (__atomic_sub_fetch(&event->references, 1, __ATOMIC_ACQ_REL) == 0) free(event);
  return SAMPAN_OK;
}

static void stamp(void* argument) {
  SampanEvent event = argument;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  event->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
  destroy_event(event);
}

static SampanStatus record_event(SampanEvent event, SampanStream stream) {
  __atomic_add_fetch(&event->references, 1, __ATOMIC_RELAXED);
  const SampanStatus status = add_callback(stream, stamp, event);
  event->stream = stream;
  event->ticket = end_of(stream).ticket;
  return status;
}

static Point point_of(SampanEvent event) { return (Point){event->stream, event->ticket}; }
static SampanStatus query_event(SampanEvent event) { return query(point_of(event)); }
static SampanStatus synchronize_event(SampanEvent event) { return synchronize(point_of(event)); }

static SampanStatus wait_event(SampanStream stream, SampanEvent event) {
  const Point point = point_of(event);
  return enqueue(stream, wait_for, &point, sizeof(point));
}

static SampanStatus elapsed_time(SampanEvent start, SampanEvent end, double* milliseconds) {
  *milliseconds = end->milliseconds - start->milliseconds;
  return SAMPAN_OK;
}

/* Graphs. */

static SampanStatus begin_capture(SampanStream stream) {
  stream->capture = calloc(1, sizeof(*stream->capture));
  return stream->capture ? SAMPAN_OK : fail(SAMPAN_OUT_OF_MEMORY, "there is no room for a graph");
}

static SampanStatus end_capture(SampanStream stream, SampanGraph* graph) {
  *graph = stream->capture;
  stream->capture = NULL;
  return SAMPAN_OK;
}

static const char* run_graph(const void* arguments) {
  const char* first_fault = NULL;
  for (const Task* task = (*(const SampanGraph*)arguments)->tasks.first; task; task = task->next) {
    const char* fault = task->run(task->arguments);
    if (!first_fault) first_fault = fault;
  }
  return first_fault;
}

static SampanStatus launch_graph(SampanGraph graph, SampanStream stream) {
  return enqueue(stream, run_graph, &graph, sizeof(graph));
}

static SampanStatus destroy_graph(SampanGraph graph) {
  for (Task* task; (task = graph->tasks.first); free(task)) graph->tasks.first = task->next;
  free(graph);
  return SAMPAN_OK;
}

SampanStatus sampan_plugin_entry(SampanPlugin* table, size_t room) {
#define OWN(name) .name = name
  const SampanPlugin own = {.struct_size = sizeof(own),
                            .abi_major = SAMPAN_ABI_MAJOR,
                            .abi_minor = SAMPAN_ABI_MINOR,
                            .device_type = "simxpu",
                            OWN(kernels),
                            OWN(kernel_count),
                            OWN(last_error),
                            OWN(initialize),
                            OWN(finalize),
                            OWN(device_count),
                            OWN(set_device),
                            OWN(get_device),
                            OWN(synchronize_device),
                            OWN(get_properties),
                            OWN(allocate),
                            OWN(release),
                            OWN(allocate_pinned),
                            OWN(release_pinned),
                            OWN(fill),
                            OWN(copy),
                            OWN(create_stream),
                            OWN(destroy_stream),
                            OWN(query_stream),
                            OWN(synchronize_stream),
                            OWN(wait_event),
                            OWN(add_callback),
                            OWN(create_event),
                            OWN(destroy_event),
                            OWN(record_event),
                            OWN(query_event),
                            OWN(synchronize_event),
                            OWN(copy_from_peer),
                            OWN(elapsed_time),
                            OWN(begin_capture),
                            OWN(end_capture),
                            OWN(launch_graph),
                            OWN(destroy_graph),
                            .collectives = &collectives};
  memcpy(table, &own, room < sizeof(own) ? room : sizeof(own));
  return SAMPAN_OK;
}
