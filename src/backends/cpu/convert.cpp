#include "backends/cpu/convert.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "backends/cpu/move.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kCopyGrainBytes = int64_t{64} << 10;
constexpr int64_t kBufferLength = 512;

bool fits(const Tensor& tensor, DType dtype) {
  return !tensor.defined() || (tensor.dtype() == dtype && tensor.is_contiguous());
}

Plane part(const Plane& plane, int64_t index) {
  const DType dtype = real_dtype(plane.dtype);
  return {plane.data + index * itemsize(dtype), dtype, plane.step * 2, plane.row_step * 2};
}

/// Copies complex128 elements, or gives real ones a zero imaginary part.
template <class T, class From>
void fill_pairs(const Plane& to, const Plane& from, int64_t rows, int64_t length) {
  // Strips keep the lines of a transposed source in the cache from one row to the next.
  const int64_t width = from.is_transposed() ? 8 : length;
  for (int64_t column = 0; column < length; column += width) {
    const int64_t count = std::min(width, length - column);
    for (int64_t row = 0; row < rows; ++row) {
      auto* out = reinterpret_cast<Complex<T>*>(to.at(row, column).data);
      const auto* in = reinterpret_cast<const From*>(from.at(row, column).data);
      const int64_t out_step = to.step;
      const int64_t in_step = from.step;
      int64_t i = 0;
      if constexpr (std::is_same_v<From, Complex<T>>) {
        for (; i < count; ++i) out[i * out_step] = in[i * in_step];
      } else {
        // A fixed count that is read before any is written compiles to vector instructions.
        for (; out_step == 1 && in_step == 1 && i + 4 <= count; i += 4) {
          T values[4];
          std::memcpy(values, in + i, sizeof(values));
          for (int64_t k = 0; k < 4; ++k) out[i + k] = {values[k], 0};
        }
        for (; i < count; ++i) out[i * out_step] = {in[i * in_step], 0};
      }
    }
  }
}

/// A complex number becomes a real one by losing its imaginary part, and bool by not being zero.
void convert_complex(const Plane& to, const Plane& from, int64_t rows, int64_t length) {
  constexpr double kZero = 0;
  const Plane zeros{reinterpret_cast<std::byte*>(const_cast<double*>(&kZero)), real_dtype(to.dtype),
                    0, 0};
  const bool both = is_complex(to.dtype) && is_complex(from.dtype);
  if (both && to.step == 1 && from.step == 1) {
    const auto interleaved = [](const Plane& p) {
      return Plane{p.data, real_dtype(p.dtype), 1, p.row_step * 2};
    };
    return convert(interleaved(to), interleaved(from), rows, length * 2);
  }
  if (to.dtype == DType::Complex64) {
    if (from.dtype == to.dtype) return move_elements(to, from, rows, length);
    if (from.dtype == DType::Float32) return fill_pairs<float, float>(to, from, rows, length);
  } else if (to.dtype == DType::Complex128) {
    if (from.dtype == to.dtype) return fill_pairs<double, Complex<double>>(to, from, rows, length);
    if (from.dtype == DType::Float64) return fill_pairs<double, double>(to, from, rows, length);
  }
  if (is_complex(to.dtype)) {
    convert(part(to, 0), both ? part(from, 0) : from, rows, length);
    return convert(part(to, 1), both ? part(from, 1) : zeros, rows, length);
  }
  convert(to, part(from, 0), rows, length);
  for (int64_t row = 0; row < rows && to.dtype == DType::Bool; ++row) {
    for (int64_t column = 0; column < length; ++column) {
      bool& truth = *reinterpret_cast<bool*>(to.at(row, column).data);
      if (!truth)
        convert(&truth, DType::Bool, part(from, 1).at(row, column).data, real_dtype(from.dtype), 1);
    }
  }
}

}  // namespace

void convert(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t n) {
  if (is_complex(to_dtype) || is_complex(from_dtype)) {
    return convert_complex({static_cast<std::byte*>(to), to_dtype, 1, 0},
                           {static_cast<std::byte*>(const_cast<void*>(from)), from_dtype, 1, 0}, 1,
                           n);
  }
  if (const Cast cast = find_cast(to_dtype, from_dtype)) return cast(to, from, n);
  float buffer[kBufferLength];
  for (int64_t i = 0; i < n; i += kBufferLength) {
    const int64_t count = std::min(kBufferLength, n - i);
    find_cast(DType::Float32, from_dtype)(
        buffer, static_cast<const std::byte*>(from) + i * itemsize(from_dtype), count);
    find_cast(to_dtype, DType::Float32)(static_cast<std::byte*>(to) + i * itemsize(to_dtype),
                                        buffer, count);
  }
}

void convert(const Plane& to, const Plane& from, int64_t rows, int64_t length) {
  if (length == 0) return;
  if (is_complex(to.dtype) || is_complex(from.dtype))
    return convert_complex(to, from, rows, length);
  if (to.dtype == from.dtype) return move_elements(to, from, rows, length);
  if (to.is_packed(rows, length) && from.is_packed(rows, length)) {
    return convert(to.data, to.dtype, from.data, from.dtype, rows * length);
  }
  // Casts work on contiguous elements, so whichever side is not goes through a buffer.
  alignas(64) std::byte gathered[kBufferLength * sizeof(double)];
  alignas(64) std::byte converted[kBufferLength * sizeof(double)];
  const int64_t width = std::min(length, from.is_transposed() ? 32 : kBufferLength);
  const int64_t height = width < 64 ? kBufferLength / width : 1;
  for (int64_t row = 0; row < rows; row += height) {
    const int64_t h = std::min(height, rows - row);
    for (int64_t column = 0; column < length; column += width) {
      const int64_t w = std::min(width, length - column);
      const Plane source = from.at(row, column);
      const Plane target = to.at(row, column);
      const Plane in = source.is_packed(h, w) ? source : Plane{gathered, from.dtype, 1, w};
      const Plane out = target.is_packed(h, w) ? target : Plane{converted, to.dtype, 1, w};
      if (in.data == gathered) move_elements(in, source, h, w);
      convert(out.data, out.dtype, in.data, in.dtype, h * w);
      if (out.data == converted) move_elements(target, out, h, w);
    }
  }
}

void copy(const Array& to, const Array& from) {
  alignas(double) std::byte single[sizeof(Complex<double>)];
  Array source = from;
  if (from.extents.empty() && from.dtype != to.dtype) {
    convert(single, to.dtype, from.data, from.dtype, 1);
    source = {single, to.dtype, {}, {}};
  }
  Iterator({to, source}).for_each(kCopyGrainBytes / itemsize(to.dtype), [](const Block& block) {
    convert(block.planes[0], block.planes[1], block.rows, block.length);
  });
}

void store_scalar(void* to, DType dtype, Scalar value) {
  if (is_bits(dtype)) {
    static_assert(std::endian::native == std::endian::little);
    const auto bits = value.to<int64_t>();
    std::memcpy(to, &bits, itemsize(dtype));
  } else if (value.is_complex()) {
    const Complex<double> parts = value.to_complex();
    convert(to, dtype, &parts, DType::Complex128, 1);
  } else if (value.is_floating()) {
    const auto real = value.to<double>();
    convert(to, dtype, &real, DType::Float64, 1);
  } else {
    const auto integer = value.to<int64_t>();
    convert(to, dtype, &integer, DType::Int64, 1);
  }
}

void fill(const Array& to, Scalar value) {
  alignas(double) std::byte single[sizeof(Complex<double>)];
  store_scalar(single, to.dtype, value);
  copy(to, {single, to.dtype, {}, {}});
}

Tensor contiguous_as(const Tensor& tensor, DType dtype) {
  if (fits(tensor, dtype)) return tensor;
  Tensor result = Tensor::allocate({tensor.shape(), dtype});
  copy(result, tensor);
  return result;
}

StagedOutput::StagedOutput(const Tensor& output, DType dtype)
    : output_(output),
      staged_(fits(output, dtype) ? output : Tensor::allocate({output.shape(), dtype})) {}

}  // namespace sampan::cpu
