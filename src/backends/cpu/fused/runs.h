// Runs of a tensor's elements in the compute type. Another dtype is converted in a buffer small
// enough to stay in the cache, so that memory is still passed over once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/convert.h"
#include "core/fused.h"
#include "runtime/allocator.h"

namespace sampan::cpu {

/// A contiguous tensor, or none, that several threads read or write.
class Flat {
 public:
  static Flat reading(const Tensor& tensor) {
    if (!tensor.defined()) return {};
    const Tensor held = contiguous_as(tensor, tensor.dtype());
    return {held, const_cast<std::byte*>(held.data<std::byte>())};
  }
  static Flat writing(const Tensor& tensor) {
    return tensor.defined() ? Flat(tensor, tensor.mutable_data<std::byte>()) : Flat();
  }

  bool is_present() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  /// Null if there is no tensor.
  std::byte* at(int64_t index) const { return data_ + index * itemsize_; }

 private:
  Flat() = default;
  Flat(const Tensor& held, std::byte* data)
      : held_(held), data_(data), dtype_(held.dtype()), itemsize_(itemsize(dtype_)) {}

  Tensor held_;
  std::byte* data_ = nullptr;
  DType dtype_ = DType::Float32;
  int64_t itemsize_ = 0;
};

/// Writes n int8 values, and leaves anything in `values`.
void quantize(const Quantizer& quantizer, float* values, int64_t n, void* to);

/// One thread's window on a Flat, of up to `capacity` elements. With no tensor, it gives null.
template <class T>
class Run {
 public:
  Run(const Flat& flat, int64_t capacity, Quantizer quantizer = {})
      : flat_(flat),
        quantizer_(quantizer),
        converts_(flat.is_present() && flat.dtype() != kDTypeOf<T>),
        buffer_(converts_ ? capacity : 0) {}

  /// Where to put the elements from `first` on, before write().
  T* place(int64_t first) const {
    return converts_ ? buffer_.data() : reinterpret_cast<T*>(flat_.at(first));
  }

  T* read(int64_t first, int64_t count) const {
    if (converts_) convert(buffer_.data(), kDTypeOf<T>, flat_.at(first), flat_.dtype(), count);
    return place(first);
  }

  void write(int64_t first, int64_t count) const {
    if (!converts_) return;
    if (!quantizer_.is_on()) {
      convert(flat_.at(first), flat_.dtype(), buffer_.data(), kDTypeOf<T>, count);
    } else if constexpr (std::is_same_v<T, float>) {
      quantize(quantizer_, buffer_.data(), count, flat_.at(first));
    } else {
      const Scratch<float> values(count);
      convert(values.data(), DType::Float32, buffer_.data(), kDTypeOf<T>, count);
      quantize(quantizer_, values.data(), count, flat_.at(first));
    }
  }

  /// The elements from `first` on, to prefetch. Those of a narrower dtype get fetched further
  /// ahead.
  const T* upcoming(int64_t first) const { return reinterpret_cast<const T*>(flat_.at(first)); }

 private:
  const Flat& flat_;
  Quantizer quantizer_;
  bool converts_;
  Scratch<T> buffer_;
};

}  // namespace sampan::cpu
