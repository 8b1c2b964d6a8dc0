// Calls into LAPACK, which is opened on first use. Its matrices lie column by column.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "backends/cpu/linalg/matrix.h"

namespace sampan::cpu::lapack {

using Int = int32_t;

/// Throws if LAPACK's integers cannot hold `size`.
Int narrow(double size);

/// LAPACK works out its workspace in 32 bits. Throws unless they can count an m by n matrix and
/// `squares` squares of its shorter side.
void require_countable(int64_t m, int64_t n, double squares);

/// Covers a batch with ranges, on the pool, for a body that calls LAPACK.
void for_batch(int64_t count, int64_t cost, FunctionRef<void(int64_t begin, int64_t end)> body);

class Routine {
 public:
  /// The routine for elements of type T, given its name without the letter of the type.
  template <class T>
  static Routine find(std::string_view name) {
    return {kIsComplex<T> ? (sizeof(T) == 8 ? 'c' : 'z') : (sizeof(T) == 4 ? 's' : 'd'), name};
  }

  /// Takes LAPACK's arguments up to `info`, with numbers and letters by value, and returns `info`.
  /// A negative one is an error.
  template <class... Args>
  Int operator()(Args... args) const {
    return invoke(as_argument(args)...);
  }

 private:
  Routine(char type, std::string_view name);
  [[noreturn]] void refuse(Int info) const;

  template <class Arg>
  static auto as_argument(Arg arg) {
    if constexpr (std::is_integral_v<Arg> && !std::is_same_v<Arg, char>) {
      return narrow(static_cast<double>(arg));
    } else {
      return arg;
    }
  }
  template <class Arg>
  static void* address(Arg& arg) {
    if constexpr (std::is_pointer_v<Arg>) {
      return arg;
    } else {
      return &arg;
    }
  }
  template <class... Args>
  Int invoke(Args... args) const {
    // Fortran takes the length of each string after the other arguments, and none has over two.
    using Function = void (*)(decltype(address(args))..., Int*, size_t, size_t);
    Int info = 0;
    reinterpret_cast<Function>(address_)(address(args)..., &info, 1, 1);
    if (info < 0) refuse(info);
    return info;
  }

  std::string_view name_;
  void* address_;
};

/// The `work` array of calls that all have the same sizes. The first asks LAPACK how much it wants.
template <class T>
class Workspace {
 public:
  explicit Workspace(int64_t extra = 0) : extra_(extra) {}

  /// Returns `call(work, lwork)`.
  template <class Call>
  Int run(const Call& call) {
    if (work_.empty()) {
      T wanted = 0;
      call(&wanted, Int{-1});
      // The size comes back in floating point, where it may have been rounded down.
      const double size = std::real(wanted) * (1.0 + std::numeric_limits<RealOf<T>>::epsilon());
      work_.resize(narrow(std::max(size, 1.0) + 1 + static_cast<double>(extra_)));
    }
    return call(work_.data(), static_cast<Int>(work_.size()));
  }

 private:
  int64_t extra_;
  std::vector<T> work_;
};

}  // namespace sampan::cpu::lapack
