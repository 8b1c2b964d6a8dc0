#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <initializer_list>

namespace sampan {

/// A read-only view of consecutive values. Unlike std::span it accepts `{1, 2}` and a single
/// value, which last until the end of the call, so it is for parameters and not for variables.
template <class T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(const T* data, size_t size) : data_(data), size_(size) {}
  constexpr Span(const T& single) : data_(&single), size_(1) {}
  constexpr Span(const std::initializer_list<T>& list) : Span(list.begin(), list.size()) {}
  template <size_t N>
  constexpr Span(const T (&array)[N]) : data_(array), size_(N) {}
  template <class Container>
    requires requires(const Container& c) {
      { c.data() } -> std::same_as<const T*>;
    }
  constexpr Span(const Container& values) : data_(values.data()), size_(values.size()) {}

  constexpr const T* data() const { return data_; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T& operator[](size_t i) const { return data_[i]; }
  constexpr const T& front() const { return data_[0]; }
  constexpr const T& back() const { return data_[size_ - 1]; }
  constexpr Span first(size_t count) const { return {data_, count}; }
  constexpr Span last(size_t count) const { return {end() - count, count}; }
  constexpr Span drop_first(size_t count) const { return last(size_ - count); }
  constexpr Span drop_last(size_t count) const { return first(size_ - count); }

  friend bool operator==(Span a, Span b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sampan
