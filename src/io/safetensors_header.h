// The JSON header of a safetensors file. This keeps the JSON library out of every other file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/safetensors.h"

namespace sampan::safetensors {

struct Entry {
  std::string name;
  DType dtype = DType::Float32;
  Ints shape;
  /// Bytes, counted from the end of the header.
  int64_t begin = 0;
  int64_t end = 0;
};

struct Header {
  /// In the order of their data.
  std::vector<Entry> entries;
  Metadata metadata;
};

/// Refuses a header unless its tensors cover `data_bytes` exactly, with no gap or overlap.
Header parse_header(std::string_view json, int64_t data_bytes);

std::string header_text(const Header& header);

}  // namespace sampan::safetensors
