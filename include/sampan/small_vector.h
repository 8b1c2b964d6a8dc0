#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <new>
#include <utility>

#include "sampan/span.h"

namespace sampan {

/// A vector that keeps up to N values in place, so that a small operation never allocates.
template <class T, size_t N>
class SmallVector {
 public:
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` must not zero the buffer
  explicit SmallVector(size_t count) { resize(count); }
  SmallVector(size_t count, const T& value) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append({values.begin(), values.size()}); }
  SmallVector(Span<T> values) { append(values); }
  SmallVector(const SmallVector& other) { append(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  T* data() { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  T& front() { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T* data() const { return data_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](size_t i) const { return data_[i]; }
  const T& front() const { return data_[0]; }
  const T& back() const { return data_[size_ - 1]; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void reserve(size_t count) {
    if (count > capacity_) grow(count);
  }
  /// The arguments must not refer into this vector; push_back's may.
  template <class... Args>
  T& emplace_back(Args&&... args) {
    reserve(size_ + 1);
    T* value = ::new (data_ + size_) T(std::forward<Args>(args)...);
    ++size_;
    return *value;
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() { data_[--size_].~T(); }
  void append(Span<T> values) {
    reserve(size_ + values.size());
    T* next = end();
    for (const T& value : values) ::new (next++) T(value);
    size_ += static_cast<uint32_t>(values.size());
  }
  void insert(size_t index, T value) {
    emplace_back(std::move(value));
    std::rotate(begin() + index, end() - 1, end());
  }
  void erase(size_t index) {
    std::move(begin() + index + 1, end(), begin() + index);
    pop_back();
  }
  template <class... Value>
  void resize(size_t count, const Value&... value) {
    while (size_ > count) pop_back();
    reserve(count);
    for (; size_ < count; ++size_) ::new (data_ + size_) T(value...);
  }
  void clear() {
    for (T& value : *this) value.~T();
    size_ = 0;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return Span<T>(a) == Span<T>(b);
  }

 private:
  T* buffer() { return reinterpret_cast<T*>(buffer_); }

  void move_values(T* to) {
    for (T& value : *this) {
      ::new (to++) T(std::move(value));
      value.~T();  // NOLINT(bugprone-use-after-move)
    }
  }
  [[gnu::noinline]] void grow(size_t count) {
    count = std::max<size_t>(count, size_t{2} * capacity_);
    T* larger = static_cast<T*>(::operator new(count * sizeof(T)));
    move_values(larger);
    if (capacity_ > N) ::operator delete(data_);
    data_ = larger;
    capacity_ = static_cast<uint32_t>(count);
  }
  void release() {
    clear();
    if (capacity_ > N) ::operator delete(data_);
  }
  void take(SmallVector& other) {
    if (other.capacity_ > N) {
      data_ = std::exchange(other.data_, other.buffer());
    } else {
      data_ = buffer();
      other.move_values(data_);
    }
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, static_cast<uint32_t>(N));
  }

  T* data_ = buffer();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) std::byte buffer_[N * sizeof(T)];
};

}  // namespace sampan
