/* The simulated device's kernels: a few of float32's, to show each kind. Sampan runs the fused
 * operations as their composites, and the other primitives on the CPU. */
#include <inttypes.h>
#include <stdio.h>

#include "simxpu.h"

enum { MOST_RANK = 6, OPERANDS = 3 };

/* A descriptor lasts only for the call, so a task keeps its own, broadcast to the output. */
typedef struct {
  /* Null for a value from the host. */
  void* data;
  float value;
  int64_t strides[MOST_RANK];
} View;

typedef struct {
  int rank;
  int64_t sizes[MOST_RANK];
  View out;
  View in[OPERANDS];
  float (*function)(float a, float b, float parameter);
  float parameter;
  /* For products and embeddings. */
  int64_t inner;
  float* packed;
} Job;

static float host_value(const SampanTensor* tensor) {
  if (tensor->dtype == SAMPAN_FLOAT32) return *(const float*)tensor->data;
  if (tensor->dtype == SAMPAN_FLOAT64) return (float)*(const double*)tensor->data;
  return (float)*(const int64_t*)tensor->data;
}

static View view_of(const SampanTensor* tensor, int rank) {
  View view = {0};
  if (tensor->flags == SAMPAN_ON_HOST) view.value = host_value(tensor);
  if (tensor->flags != 0) return view;
  view.data = resolve(tensor->data);
  for (int d = 0; d < tensor->rank; ++d) {
    if (tensor->sizes[d] != 1) view.strides[rank - tensor->rank + d] = tensor->strides[d];
  }
  return view;
}

static Job job_of(const SampanTensor* out, const SampanTensor* inputs, size_t count) {
  Job job = {.rank = out->rank, .out = view_of(out, out->rank)};
  for (int d = 0; d < out->rank; ++d) job.sizes[d] = out->sizes[d];
  for (size_t k = 0; k < count; ++k) job.in[k] = view_of(&inputs[k], out->rank);
  return job;
}

static int64_t count_of(const Job* job, int rank) {
  int64_t count = 1;
  for (int d = 0; d < rank; ++d) count *= job->sizes[d];
  return count;
}

/* Of the i-th position in the first `rank` dimensions. */
static int64_t offset_of(const Job* job, const View* view, int rank, int64_t i) {
  int64_t offset = 0;
  for (int d = rank; d-- > 0; i /= job->sizes[d]) offset += i % job->sizes[d] * view->strides[d];
  return offset;
}

static float load(const View* view, int64_t offset) {
  return view->data ? ((const float*)view->data)[offset] : view->value;
}

/* All its tensors are float32, or numbers that the result does not widen for. */
static SampanStatus all_float(const SampanCall* call) {
  for (size_t k = 0; k < call->input_count; ++k) {
    const SampanTensor* t = &call->inputs[k];
    const int is_number = k > 0 && t->flags == SAMPAN_ON_HOST && call->inputs[0].rank > 0 &&
                          (t->dtype == SAMPAN_FLOAT64 || t->dtype == SAMPAN_INT64);
    if (t->flags == SAMPAN_ABSENT || is_number) continue;
    if (t->dtype != SAMPAN_FLOAT32 || t->rank > MOST_RANK) return SAMPAN_UNSUPPORTED;
  }
  return SAMPAN_OK;
}

/* Pointwise operations. */

static const char* run_pointwise(const void* arguments) {
  const Job* job = arguments;
  for (int64_t i = 0, count = count_of(job, job->rank); i < count; ++i) {
    const float a = load(&job->in[0], offset_of(job, &job->in[0], job->rank, i));
    const float b = load(&job->in[1], offset_of(job, &job->in[1], job->rank, i));
    ((float*)job->out.data)[offset_of(job, &job->out, job->rank, i)] =
        job->function(a, b, job->parameter);
  }
  return NULL;
}

static SampanStatus pointwise(const SampanCall* call, float (*function)(float, float, float)) {
  /* _write has no output: it changes its first input. */
  const int writes = call->output_count == 0;
  Job job = job_of(writes ? call->inputs : call->outputs, call->inputs + writes,
                   call->input_count - writes);
  job.function = function;
  job.parameter = call->attribute_count == 1 ? (float)call->attributes[0].real : 0;
  return enqueue(call->stream, run_pointwise, &job, sizeof(job));
}

#define POINTWISE(name, formula)                          \
  static float name##_of(float a, float b, float alpha) { \
    (void)b, (void)alpha;                                 \
    return formula;                                       \
  }                                                       \
  static SampanStatus name(const SampanCall* call) { return pointwise(call, name##_of); }

POINTWISE(add, (float)(a + (double)alpha * b))
POINTWISE(sub, (float)(a - (double)alpha * b))
POINTWISE(mul, (a * b))
POINTWISE(relu, a > 0 || a != a ? a : 0)
POINTWISE(same, a)

static SampanStatus keeps_dtype(const SampanCall* call) {
  return call->attributes[0].integer == SAMPAN_FLOAT32 ? all_float(call) : SAMPAN_UNSUPPORTED;
}

/* The matrix product, which packs each column of its right operand into scratch. */

static const char* run_product(const void* arguments) {
  const Job* job = arguments;
  const int rows = job->rank - 2;
  const int columns = job->rank - 1;
  const View* left = &job->in[0];
  const View* right = &job->in[1];
  const View* addend = &job->in[2];
  for (int64_t batch = 0, count = count_of(job, rows); batch < count; ++batch) {
    for (int64_t j = 0; j < job->sizes[columns]; ++j) {
      const int64_t column = offset_of(job, right, rows, batch) + j * right->strides[columns];
      for (int64_t k = 0; k < job->inner; ++k) {
        job->packed[k] = load(right, column + k * right->strides[rows]);
      }
      for (int64_t i = 0; i < job->sizes[rows]; ++i) {
        const int64_t place = (batch * job->sizes[rows] + i) * job->sizes[columns] + j;
        const int64_t row = offset_of(job, left, rows, batch) + i * left->strides[rows];
        double sum = load(addend, offset_of(job, addend, job->rank, place));
        for (int64_t k = 0; k < job->inner; ++k) {
          sum += (double)load(left, row + k * left->strides[columns]) * job->packed[k];
        }
        ((float*)job->out.data)[offset_of(job, &job->out, job->rank, place)] = (float)sum;
      }
    }
  }
  return NULL;
}

static SampanStatus product(const SampanCall* call) {
  Job job = job_of(call->outputs, call->inputs, OPERANDS);
  for (int k = 0; k < 2; ++k) {
    if (!call->attributes[k].integer) continue;
    int64_t* last = &job.in[k].strides[job.rank - 2];
    const int64_t first = last[0];
    last[0] = last[1];
    last[1] = first;
  }
  job.inner = call->inputs[0].sizes[call->inputs[0].rank - 1 - call->attributes[0].integer];
  void* scratch;
  if (call->scratch(call->scratch_context, job.inner * sizeof(float), &scratch) != SAMPAN_OK) {
    return fail(SAMPAN_OUT_OF_MEMORY, "there is no room to pack a column");
  }
  job.packed = resolve(scratch);
  return enqueue(call->stream, run_product, &job, sizeof(job));
}

/* The embedding, which meets bad indices only when it runs. */

static const char* run_embedding(const void* arguments) {
  const Job* job = arguments;
  const int64_t width = job->sizes[job->rank - 1];
  const char* fault = NULL;
  for (int64_t i = 0, count = count_of(job, job->rank - 1); i < count; ++i) {
    const int64_t row = ((int64_t*)job->in[0].data)[offset_of(job, &job->in[0], job->rank - 1, i)];
    const int valid = row >= 0 && row < job->inner;
    if (!valid) {
      static _Thread_local char message[96];
      snprintf(message, sizeof(message),
               "embedding: index %" PRId64 " is out of bounds for size %" PRId64, row, job->inner);
      fault = message;
    }
    for (int64_t j = 0; j < width; ++j) {
      const int64_t* strides = job->in[1].strides;
      ((float*)job->out.data)[i * width + j] =
          valid ? load(&job->in[1], row * strides[0] + j * strides[1]) : 0;
    }
  }
  return fault;
}

static SampanStatus takes_embedding(const SampanCall* call) {
  const SampanTensor* in = call->inputs;
  return in[0].flags == 0 && in[0].rank < MOST_RANK && in[1].dtype == SAMPAN_FLOAT32 &&
                 in[1].rank == 2
             ? SAMPAN_OK
             : SAMPAN_UNSUPPORTED;
}

static SampanStatus embedding(const SampanCall* call) {
  Job job = job_of(call->outputs, NULL, 0);
  for (int k = 0; k < 2; ++k) job.in[k] = view_of(&call->inputs[k], call->inputs[k].rank);
  job.inner = call->inputs[1].sizes[0];
  return enqueue(call->stream, run_embedding, &job, sizeof(job));
}

const SampanKernel kernels[] = {
    {"add", SAMPAN_FLOAT32, add, all_float},
    {"sub", SAMPAN_FLOAT32, sub, all_float},
    {"mul", SAMPAN_FLOAT32, mul, all_float},
    {"relu", SAMPAN_FLOAT32, relu, all_float},
    {"_copy", SAMPAN_FLOAT32, same, keeps_dtype},
    {"_write", SAMPAN_FLOAT32, same, all_float},
    {"_matmul", SAMPAN_FLOAT32, product, all_float},
    {"_embedding", SAMPAN_INT64, embedding, takes_embedding},
};
const size_t kernel_count = sizeof(kernels) / sizeof(kernels[0]);
