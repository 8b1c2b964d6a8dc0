// The kernels that make, move and join tensors.
#include "schema/copy.h"

#include <numeric>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "core/geometry.h"
#include "runtime/parallel.h"
#include "schema/creation.h"

namespace sampan::cpu {
namespace {

void run_empty(const op::RawEmpty& /*args*/, Outputs /*out*/) {}

void run_full(const op::RawFull& args, Outputs out) { fill(out[0], args.value); }

void run_iota(const op::RawIota& /*args*/, Outputs out) {
  auto* values = out[0].mutable_data<int64_t>();
  parallel_for(out[0].count(), 16384,
               [&](int64_t begin, int64_t end) { std::iota(values + begin, values + end, begin); });
}

/// Flips the sign of each element, or of only one part. The sign is a part's last bit.
void flip_signs(const Plane& plane, int64_t length, bool real_part, bool imaginary_part) {
  const int64_t size = itemsize(plane.dtype);
  const int64_t width = itemsize(real_dtype(plane.dtype));
  constexpr std::byte kSign{0x80};
  constexpr int64_t kChunk = 16;
  int64_t done = 0;
  if (plane.step == 1 && length * size >= kChunk) {
    std::byte mask[kChunk] = {};
    for (int64_t at = 0; at < kChunk; at += size) {
      if (real_part) mask[at + width - 1] = kSign;
      if (imaginary_part) mask[at + size - 1] = kSign;
    }
    done = length - length % (kChunk / size);
    std::byte* const end = plane.data + done * size;
    for (std::byte* chunk = plane.data; chunk != end; chunk += kChunk) {
      for (int64_t i = 0; i < kChunk; ++i) chunk[i] ^= mask[i];
    }
  }
  for (; done < length; ++done) {
    std::byte* element = plane.at(0, done).data;
    if (real_part) element[width - 1] ^= kSign;
    if (imaginary_part) element[size - 1] ^= kSign;
  }
}

/// Copies values, whatever conj and neg bits the two have.
void copy_values(const Tensor& to, const Tensor& from) {
  const bool negates = to.is_neg() != from.is_neg();
  if (negates && !is_inexact(to.dtype())) {
    const Tensor plain = Tensor::allocate({from.shape(), from.dtype()});
    copy_values(plain, from);
    return copy(to, plain);
  }
  const bool imaginary = is_complex(to.dtype()) && is_complex(from.dtype()) &&
                         negates != (to.is_conj() != from.is_conj());
  if (!negates && !imaginary) return copy(to, from);
  Iterator({to, from}).for_each(8192, [&](const Block& block) {
    convert(block.planes[0], block.planes[1], block.rows, block.length);
    for (int64_t row = 0; row < block.rows; ++row) {
      flip_signs(block.planes[0].at(row, 0), block.length, negates, imaginary);
    }
  });
}

void run_copy(const op::RawCopy& args, Outputs out) { copy_values(out[0], args.input); }

void run_write(const op::RawWrite& args, Outputs /*out*/) { copy_values(args.input, args.source); }

/// On one thread and in order, since the window may cover an element several times.
template <class T>
void add_into(const Array& window, const Tensor& source) {
  const Iterator iterator({window, source});
  iterator.walk(0, iterator.count(), [](const Block& block) {
    for (int64_t row = 0; row < block.rows; ++row) {
      const Plane to = block.planes[0].at(row, 0);
      const Plane from = block.planes[1].at(row, 0);
      for (int64_t i = 0; i < block.length; ++i) {
        T& sum = reinterpret_cast<T*>(to.data)[i * to.step];
        sum += reinterpret_cast<const T*>(from.data)[i * from.step];
      }
    }
  });
}

void run_window_put(const op::RawWindowPut& args, Outputs out) {
  DType dtype = out[0].dtype();
  if (args.accumulate) dtype = is_floating(dtype) ? compute_dtype(dtype) : DType::Int64;
  const StagedOutput result(out[0], dtype);
  copy(result.tensor(), args.input);
  Ints steps = result.tensor().steps().drop_last(1);
  steps.append(concrete(args.stride));
  const Array window(result.data<std::byte>() + args.offset.value() * itemsize(dtype), dtype,
                     args.source.extents(), steps);
  if (args.accumulate) {
    const auto add = dtype == DType::Float32   ? add_into<float>
                     : dtype == DType::Float64 ? add_into<double>
                                               : add_into<uint64_t>;
    add(window, args.source.dtype() == dtype ? args.source : contiguous_as(args.source, dtype));
  } else {
    copy(window, args.source);
  }
  result.commit();
}

void run_cat(const op::Cat& args, Outputs out) {
  const Tensor& result = out[0];
  const int64_t dim = wrap_dim(args.dim, result.dim());
  auto* next = result.mutable_data<std::byte>();
  for (const Tensor& part : args.tensors) {
    if (part.count() == 0) continue;
    copy({next, result.dtype(), part.extents(), result.steps()}, part);
    next += part.extent(dim) * result.step(dim) * itemsize(result.dtype());
  }
}

}  // namespace

SAMPAN_CPU_KERNEL(RawEmpty, run_empty);
SAMPAN_CPU_KERNEL(RawFull, run_full);
SAMPAN_CPU_KERNEL(RawIota, run_iota);
SAMPAN_CPU_KERNEL(RawCopy, run_copy);
SAMPAN_CPU_KERNEL(RawWrite, run_write);
SAMPAN_CPU_KERNEL(RawWindowPut, run_window_put);
SAMPAN_CPU_KERNEL(Cat, run_cat);

}  // namespace sampan::cpu
