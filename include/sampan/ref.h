#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace sampan {

/// The base of objects that Ref owns. They live in blocks that each thread recycles.
class RefCounted {
 public:
  RefCounted() = default;
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;
  virtual ~RefCounted() = default;

  static void* operator new(size_t bytes);  // NOLINT(misc-new-delete-overloads): sized below
  static void operator delete(void* block, size_t bytes);

  uint32_t use_count() const { return count_.load(std::memory_order_acquire); }

 private:
  template <class T>
  friend class Ref;

  void retain() { count_.fetch_add(1, std::memory_order_relaxed); }
  void release() {
    // A sole owner has nobody to race with, and so can skip the locked instruction.
    if (use_count() == 1 || count_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

  std::atomic<uint32_t> count_ = 1;
};

/// A shared owner with the count inside the object. T need only be complete where it is read.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other.object_) {
    if (object_) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  template <class Derived>
    requires(!std::same_as<Derived, T> && std::derived_from<Derived, T>)
  Ref(Ref<Derived> other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) object_->release();
  }

  template <class... Args>
  static Ref make(Args&&... args) {
    return Ref(new T(std::forward<Args>(args)...));
  }
  /// One more owner of an object that a Ref already holds.
  static Ref share(T* object) {
    object->retain();
    return Ref(object);
  }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }
  friend bool operator==(const Ref&, const Ref&) = default;

 private:
  template <class U>
  friend class Ref;

  explicit Ref(RefCounted* object) : object_(object) {}

  RefCounted* object_ = nullptr;
};

}  // namespace sampan
