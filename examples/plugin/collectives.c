/* Collectives between the processes of one host, through mailboxes in shared memory. Each is a task
 * of the stream, made of messages between pairs of ranks. */
#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "simxpu.h"

enum { MOST_RANKS = 8, LETTER = 4096, PATIENCE_SECONDS = 60 };

typedef struct {
  sem_t empty;
  sem_t full;
  char letter[LETTER];
} Mailbox;

typedef struct {
  int arrived;
  /* By sender and receiver. */
  Mailbox boxes[MOST_RANKS][MOST_RANKS];
} Office;

struct SampanCommunicatorImpl {
  Office* office;
  int32_t rank;
  int32_t ranks;
  const char* fault;
};

static Office* open_office(const uint8_t* identity, int flags) {
  const int file = shm_open((const char*)identity, O_RDWR | flags, 0600);
  if (file < 0) return NULL;
  void* office = ftruncate(file, sizeof(Office)) == 0
                     ? mmap(NULL, sizeof(Office), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  close(file);
  return office == MAP_FAILED ? NULL : office;
}

static SampanStatus make_identity(uint8_t identity[128]) {
  static int made;
  snprintf((char*)identity, 128, "/simxpu-%d-%ld-%d", getpid(), (long)time(NULL),
           __atomic_add_fetch(&made, 1, __ATOMIC_RELAXED));
  Office* office = open_office(identity, O_CREAT | O_EXCL);
  if (!office) return fail(SAMPAN_INTERNAL, "there is no shared memory");
  for (int i = 0; i < MOST_RANKS * MOST_RANKS; ++i) {
    sem_init(&office->boxes[i / MOST_RANKS][i % MOST_RANKS].empty, 1, 1);
    sem_init(&office->boxes[i / MOST_RANKS][i % MOST_RANKS].full, 1, 0);
  }
  munmap(office, sizeof(Office));
  return SAMPAN_OK;
}

static SampanStatus create(const uint8_t identity[128], int32_t rank, int32_t ranks,
                           SampanCommunicator* made) {
  Office* office = open_office(identity, 0);
  if (!office) return fail(SAMPAN_UNSUPPORTED, "the ranks must be on one host");
  if (__atomic_add_fetch(&office->arrived, 1, __ATOMIC_ACQ_REL) == ranks) {
    shm_unlink((const char*)identity);
  }
  if (ranks > MOST_RANKS || !(*made = malloc(sizeof(**made)))) {
    munmap(office, sizeof(Office));
    return fail(SAMPAN_UNSUPPORTED, "there is no room for so many ranks");
  }
  **made = (struct SampanCommunicatorImpl){office, rank, ranks, NULL};
  return SAMPAN_OK;
}

static SampanStatus destroy(SampanCommunicator group) {
  munmap(group->office, sizeof(Office));
  free(group);
  return SAMPAN_OK;
}

/* Sends or receives. After a failure the communicator moves nothing more. */
static void pass(SampanCommunicator group, int sends, int32_t peer, char* data, size_t bytes) {
  Mailbox* box = &group->office->boxes[sends ? group->rank : peer][sends ? peer : group->rank];
  for (size_t done = 0; done < bytes && !group->fault;) {
    const struct timespec deadline = {time(NULL) + PATIENCE_SECONDS, 0};
    if (sem_timedwait(sends ? &box->empty : &box->full, &deadline) != 0) {
      if (errno != EINTR) group->fault = "a peer does not answer";
      continue;
    }
    const size_t size = bytes - done < LETTER ? bytes - done : LETTER;
    sends ? memcpy(box->letter, data + done, size) : memcpy(data + done, box->letter, size);
    sem_post(sends ? &box->full : &box->empty);
    done += size;
  }
}

typedef struct {
  SampanCommunicator group;
  char* to;
  char* from;
  /* Of one rank's part. */
  size_t bytes;
  /* Between the parts of `from` for one rank and the next. */
  size_t spacing;
  SampanDType dtype;
  SampanReduction how;
  int32_t peer;
} Job;

static size_t bytes_of(const SampanTensor* tensor) {
  const int is_wide = tensor->dtype == SAMPAN_INT64 || tensor->dtype == SAMPAN_FLOAT64;
  return tensor->sizes[0] * (tensor->dtype == SAMPAN_UINT8 ? 1 : is_wide ? 8 : 4);
}

/* Puts each rank's part for this one into `parts`. The lower of two ranks sends first. */
static void collect(const Job* job, char* parts) {
  const int32_t rank = job->group->rank;
  memmove(parts + rank * job->bytes, job->from + rank * job->spacing, job->bytes);
  for (int32_t peer = 0; peer < job->group->ranks; ++peer) {
    if (peer < rank) pass(job->group, 0, peer, parts + peer * job->bytes, job->bytes);
    if (peer != rank) pass(job->group, 1, peer, job->from + peer * job->spacing, job->bytes);
    if (peer > rank) pass(job->group, 0, peer, parts + peer * job->bytes, job->bytes);
  }
}

/* Integers wrap, as `Wrapping` does, and NaN wins. */
#define FOLD(T, Wrapping)                                                      \
  for (size_t i = 0, count = job->bytes / sizeof(T); i < count; ++i) {         \
    T a = ((T*)parts)[i];                                                      \
    for (int32_t rank = 1; rank < job->group->ranks; ++rank) {                 \
      const T b = ((T*)parts)[rank * count + i];                               \
      if (job->how <= SAMPAN_AVERAGE) a = (T)((Wrapping)a + (Wrapping)b);      \
      if (job->how == SAMPAN_PRODUCT) a = (T)((Wrapping)a * (Wrapping)b);      \
      if (job->how == SAMPAN_MINIMUM && (b < a || b != b)) a = b;              \
      if (job->how == SAMPAN_MAXIMUM && (b > a || b != b)) a = b;              \
    }                                                                          \
    ((T*)job->to)[i] = job->how == SAMPAN_AVERAGE ? a / job->group->ranks : a; \
  }

static const char* run_reduction(const void* arguments) {
  const Job* job = arguments;
  char* parts = calloc(job->group->ranks, job->bytes);
  if (!parts) return "there is no room for the ranks' parts";
  collect(job, parts);
  if (job->dtype == SAMPAN_INT32) FOLD(int32_t, uint32_t)
  if (job->dtype == SAMPAN_INT64) FOLD(int64_t, uint64_t)
  if (job->dtype == SAMPAN_FLOAT32) FOLD(float, float)
  if (job->dtype == SAMPAN_FLOAT64) FOLD(double, double)
  free(parts);
  return job->group->fault;
}

static const char* run_gather(const void* arguments) {
  const Job* job = arguments;
  collect(job, job->to);
  return job->group->fault;
}

/* It receives into `to`, or else sends `from`: to all, if the peer is the rank itself. */
static const char* run_messages(const void* arguments) {
  const Job* job = arguments;
  const int32_t rank = job->group->rank;
  for (int32_t peer = 0; peer < job->group->ranks; ++peer) {
    if (peer == rank || (job->peer != peer && job->peer != rank)) continue;
    pass(job->group, !job->to, peer, job->to ? job->to : job->from, job->bytes);
  }
  return job->group->fault;
}

/* all_reduce is the same with no spacing. */
static SampanStatus reduce(SampanCommunicator group, SampanStream stream, const SampanTensor* to,
                           const SampanTensor* from, SampanReduction how) {
  const size_t spacing = to->sizes[0] == from->sizes[0] ? 0 : bytes_of(to);
  const Job job = {
      group, resolve(to->data), resolve(from->data), bytes_of(to), spacing, to->dtype, how, 0};
  return enqueue(stream, run_reduction, &job, sizeof(job));
}

static SampanStatus all_gather(SampanCommunicator group, SampanStream stream,
                               const SampanTensor* to, const SampanTensor* from) {
  const Job job = {group, resolve(to->data), resolve(from->data), .bytes = bytes_of(from)};
  return enqueue(stream, run_gather, &job, sizeof(job));
}

static SampanStatus send_to(SampanCommunicator group, SampanStream stream,
                            const SampanTensor* tensor, int32_t peer) {
  const Job job = {group, NULL, resolve(tensor->data), bytes_of(tensor), .peer = peer};
  return enqueue(stream, run_messages, &job, sizeof(job));
}

static SampanStatus receive(SampanCommunicator group, SampanStream stream,
                            const SampanTensor* tensor, int32_t peer) {
  const Job job = {group, resolve(tensor->data), NULL, bytes_of(tensor), .peer = peer};
  return enqueue(stream, run_messages, &job, sizeof(job));
}

static SampanStatus broadcast(SampanCommunicator group, SampanStream stream,
                              const SampanTensor* tensor, int32_t root) {
  return (root == group->rank ? send_to : receive)(group, stream, tensor, root);
}

const SampanCollectives collectives = {.struct_size = sizeof(collectives),
                                       .make_identity = make_identity,
                                       .create = create,
                                       .destroy = destroy,
                                       .all_reduce = reduce,
                                       .broadcast = broadcast,
                                       .all_gather = all_gather,
                                       .reduce_scatter = reduce,
                                       .send = send_to,
                                       .receive = receive};
