#pragma once

#include <map>
#include <string>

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

/// The tensors of a file, on the CPU.
NamedTensors load(const std::string& path);

/// The metadata of a file, without reading its tensors.
Metadata load_metadata(const std::string& path);

}  // namespace sampan::safetensors
