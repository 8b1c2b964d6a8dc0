// Launching a kernel. The names of its arguments are given here, and the declarations that
// ARGUMENTS stands for in its text are generated from them, so the two cannot drift apart.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "backends/gpu/array.h"
#include "backends/gpu/driver.h"

namespace sampan::gpu {

/// How many neighbouring elements a thread loads at once, where their alignment allows.
inline constexpr int64_t kPack = 4;

/// The size of a team that suits a line of this length.
int64_t team_for(int64_t length);

/// The device of the current workspace.
Driver& current_driver();

/// Names must be string literals. A launch with enough work gets a kernel in which its options, its
/// ranks and the types of its arrays are constants. Smaller ones share one that reads them.
class Launch {
 public:
  struct Named {
    const char* name;
    Array array;
  };

  /// The kernel that `#ifdef KERNEL_name` guards in the last of `files`, which spaces separate. It
  /// computes in `compute`, over `shape`, to which the arrays broadcast.
  Launch(const char* files, const char* name, DType compute, IntRef shape, Span<Named> arrays);

  /// Puts a text in place of the files. It is known by its address, and so must last for ever.
  Launch& generated(const std::string& source);

  template <class T>
  Launch& option(const char* name, T value) {
    return add(name, Kind::Option, static_cast<int64_t>(value));
  }
  Launch& integer(const char* name, int64_t value) { return add(name, Kind::Integer, value); }
  Launch& integers(const char* name, IntRef values) { return add(name, Kind::Integers, values); }
  /// The kernel has it in its compute type.
  Launch& real(const char* name, double value);
  /// Lets the kernel REPORT a value, with a message as Fault describes.
  Launch& may_report(ErrorKind kind, const std::string& message, bool is_real = false);

  /// Gives the kernel a Space over some dimensions, outermost first, and returns its count. With
  /// `packs`, a position may be PACK elements of the innermost.
  int64_t space(const char* name, IntRef dims, bool packs = false);
  /// The dimensions in the order in memory of the array in `slot`, outermost first.
  Ints memory_order(size_t slot = 0) const;

  /// A thread for each position of the Space `all`.
  void run_elementwise(bool packs = true);
  /// Gives the Space `lines` of the other dimensions, `length`, and each array its step along
  /// `dim`. Returns the number of lines.
  int64_t lines(int64_t dim, bool packs = false);
  /// Lines, with a thread for each of `per_line` places on each.
  void run_along(int64_t dim, int64_t per_line);
  /// Lines, with a TEAM for each.
  void run_teams(int64_t dim);
  void run(int64_t threads);

 private:
  enum class Kind : uint8_t { Option, Integer, Integers, Real, Pointer, Array, Space };
  struct Field {
    const char* name;
    Kind kind;
    /// Its words. A constant is part of the kernel's identity, and has none.
    size_t first;
    size_t count;
    int64_t constant = 0;
  };

  Launch& add(const char* name, Kind kind, IntRef words, int64_t constant = 0);
  /// Chooses the steps along `dim`, and whether to load whole packs there.
  void follow(int64_t dim, bool packs);
  void add_arrays();
  std::string identity() const;
  std::string declaration(const Field& field, size_t& buffers, size_t& arrays) const;
  std::string source() const;

  const char* files_;
  const char* name_;
  DType compute_;
  Ints shape_;
  SmallVector<Named, 6> arrays_;
  bool specialized_;
  int64_t pack_ = 1;
  Ints steps_;
  SmallVector<Field, 20> fields_;
  SmallVector<int64_t, 96> words_;
  SmallVector<uint16_t, 8> pointers_;
  const std::string* generated_ = nullptr;
};

/// The lines that make C, FLOATING and so on mean one compute type.
std::string compute_definitions(DType compute);

}  // namespace sampan::gpu
