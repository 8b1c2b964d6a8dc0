#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sampan/file_error.h"
#include "sampan/tensor.h"

/// The safetensors format. A file that cannot be opened, read or written throws FileError, and one
/// that is damaged throws Error.
namespace sampan::safetensors {

using NamedTensors = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

/// Writes tensors of any layout; those that share memory are stored apart. Whatever happens, `path`
/// holds either all of its old content or all of the new.
void save(const std::string& path, const NamedTensors& tensors, const Metadata& metadata = {});

/// How a tensor's elements reach memory.
enum class Access : uint8_t {
  Read,
  /// Pages of the file are read when first used, and copied when first written. While the tensor
  /// lives the file may be deleted or replaced, as save() does, but not overwritten or truncated.
  /// A tensor that is small, bool, or misaligned in the file is read all the same.
  Map,
};

/// An open file, whose tensors are fetched one at a time, on any thread.
class Reader {
 public:
  explicit Reader(const std::string& path);

  /// In the order of their data.
  std::vector<std::string> names() const;
  const Metadata& metadata() const;
  Layout layout(const std::string& name) const;
  /// A CPU tensor that shares memory with no other.
  Tensor get(const std::string& name, Access access = Access::Read) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// The tensors of a file, on the CPU.
NamedTensors load(const std::string& path, Access access = Access::Read);

/// The metadata of a file, without reading its tensors.
Metadata load_metadata(const std::string& path);

}  // namespace sampan::safetensors
