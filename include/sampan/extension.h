// Operations defined outside the library, at run time. docs/cpp.md has an example.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/error.h"
#include "sampan/op.h"
#include "sampan/version.h"

namespace sampan {

/// A pure function of CPU tensors: the compiler may delay, repeat, merge or drop its calls.
struct OperationDefinition {
  /// "library.operation", which is `sampan.ops.library.operation` in Python.
  std::string name{};
  std::string doc{};
  /// Only their name, type, optional, keyword_only and default_value are set. A Call has the
  /// tensors among them as `inputs`, and the others as `attrs`, each in order.
  std::vector<Param> params{};
  size_t results = 1;

  /// Checks the arguments, and describes the results without reading any element.
  Layouts (*infer)(const Call&) = nullptr;
  /// Fills the results. Its inputs are contiguous, and it must call no operation.
  void (*kernel)(const Call&, Outputs) = nullptr;
  /// The gradient of each input, written with operations. Without it, backward raises.
  Grads (*derivative)(const Call&, const Backward&) = nullptr;

  /// What the derivative reads, and so must be saved for it.
  bool saves_inputs = true;
  bool saves_results = false;
  /// The kernel may throw because of the values that it meets, so it is never delayed.
  bool checks_values = false;
};

/// Registers an operation for the life of the process. Run it with call().
const Op& define_operation(OperationDefinition definition);

/// Throws if no operation of that name has been defined.
const Op& defined_operation(std::string_view name);
const OperationDefinition& definition_of(std::string_view name);
std::vector<std::string> defined_operation_names();

/// Opens a shared library and runs its SAMPAN_LIBRARY block, unless that has run already.
void load_library(const std::string& path);

/// For kernels: covers [0, count) with ranges of about `grain` or more, on the library's threads.
void for_ranges(int64_t count, int64_t grain,
                const std::function<void(int64_t begin, int64_t end)>& body);

}  // namespace sampan

/// Starts the block in which a shared library defines its operations.
#define SAMPAN_LIBRARY                                                             \
  extern "C" [[gnu::visibility("default")]] const char* sampan_library_version() { \
    return sampan::kVersion;                                                       \
  }                                                                                \
  extern "C" [[gnu::visibility("default")]] void sampan_library_define()
