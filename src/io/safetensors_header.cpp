#include "io/safetensors_header.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/check.h"

namespace sampan::safetensors {
namespace {

using Json = nlohmann::json;

constexpr const char* kMetadataKey = "__metadata__";
/// In the order of DType; empty where the format has none.
constexpr std::array<std::string_view, kDTypeCount> kDTypeCodes = {
    "BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64",
    "C64",  "",   "",   "",    "",    "",    "",    "U16",  "U32", "U64"};

/// Builds a Header from the parser's events. No tree is made, so nesting and repeated keys are
/// refused as soon as they are met.
class HeaderReader final : public Json::json_sax_t {
 public:
  Header header;

  bool start_object(size_t /*size*/) override {
    if (++depth_ > kEntry) refuse("an object, which is nested too deeply");
    if (depth_ == kEntry && !in_metadata()) header.entries.emplace_back().name = name_;
    return true;
  }

  bool key(std::string& key) override {
    (depth_ == kRoot ? name_ : field_) = key;
    const bool fresh = (depth_ == kRoot ? names_ : fields_).insert(key).second;
    SAMPAN_CHECK(fresh, RuntimeError, "the header has \"{}\" twice", key);
    return true;
  }

  bool end_object() override {
    SAMPAN_CHECK(depth_ != kEntry || in_metadata() || fields_.size() == 3, RuntimeError,
                 "tensor \"{}\" needs a dtype, a shape and data_offsets", name_);
    fields_.clear();
    --depth_;
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (depth_ == kList) refuse("a list, which is nested too deeply");
    if (!at_field("shape") && !at_field("data_offsets")) refuse("a list");
    ++depth_;
    numbers_.clear();
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (depth_ != kList || !std::in_range<int64_t>(value)) refuse(text("the number {}", value));
    if (numbers_.size() == kMaxRank) refuse(text("more than {} numbers", kMaxRank));
    numbers_.push_back(static_cast<int64_t>(value));
    return true;
  }

  bool end_array() override {
    --depth_;
    Entry& entry = header.entries.back();
    if (field_ == "shape") {
      entry.shape = numbers_;
      return true;
    }
    if (numbers_.size() != 2) refuse(text("the offsets {}", numbers_));
    entry.begin = numbers_[0];
    entry.end = numbers_[1];
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ == kEntry && in_metadata()) {
      header.metadata[field_] = value;
      return true;
    }
    if (!at_field("dtype")) refuse("a string");
    const auto* code = std::ranges::find(kDTypeCodes, value);
    SAMPAN_CHECK(code != kDTypeCodes.end() && !value.empty(), RuntimeError,
                 "tensor \"{}\" has the unsupported dtype \"{}\"", name_, value);
    header.entries.back().dtype = static_cast<DType>(code - kDTypeCodes.begin());
    return true;
  }

  bool null() override {
    // Some writers say so that there is no metadata.
    if (depth_ != kRoot || !in_metadata()) refuse("null");
    return true;
  }

  bool boolean(bool /*value*/) override { refuse("a boolean"); }
  bool number_integer(int64_t value) override { refuse(text("the number {}", value)); }
  bool number_float(double /*value*/, const std::string& digits) override {
    refuse("the number " + digits);
  }
  bool binary(Json::binary_t& /*value*/) override { refuse("binary data"); }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    SAMPAN_FAIL(RuntimeError, "the header is not valid JSON at byte {}", position);
  }

 private:
  static constexpr int kRoot = 1;
  static constexpr int kEntry = 2;
  static constexpr int kList = 3;

  bool in_metadata() const { return name_ == kMetadataKey; }
  bool at_field(std::string_view field) const {
    return depth_ == kEntry && !in_metadata() && field_ == field;
  }

  [[noreturn]] void refuse(const std::string& found) const {
    SAMPAN_CHECK(depth_ >= kRoot, RuntimeError, "the header is {}, not an object", found);
    SAMPAN_CHECK(depth_ >= kEntry, RuntimeError, "\"{}\" is {}, not an object", name_, found);
    SAMPAN_FAIL(RuntimeError, "\"{}\" of \"{}\" cannot hold {}", field_, name_, found);
  }

  int depth_ = 0;
  std::string name_;
  std::string field_;
  std::set<std::string> names_;
  std::set<std::string> fields_;
  Ints numbers_;
};

int64_t byte_count(const Entry& entry) {
  // The strides of an empty tensor must fit too, so zeros do not excuse an overflow.
  int64_t bytes = itemsize(entry.dtype);
  for (const int64_t size : entry.shape) {
    SAMPAN_CHECK(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes), RuntimeError,
                 "tensor \"{}\" has the impossibly large shape {}", entry.name, entry.shape);
  }
  return std::ranges::count(entry.shape, 0) > 0 ? 0 : bytes;
}

}  // namespace

Header parse_header(std::string_view json, int64_t data_bytes) {
  HeaderReader reader;
  Json::sax_parse(json, &reader);
  std::ranges::sort(reader.header.entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t position = 0;
  for (const Entry& entry : reader.header.entries) {
    SAMPAN_CHECK(entry.end - entry.begin == byte_count(entry), RuntimeError,
                 "tensor \"{}\" of shape {} and dtype {} needs {} bytes, but its offsets are {} "
                 "and {}",
                 entry.name, entry.shape, entry.dtype, byte_count(entry), entry.begin, entry.end);
    SAMPAN_CHECK(entry.begin == position, RuntimeError,
                 "tensor \"{}\" starts at byte {}, but the data before it ends at {}", entry.name,
                 entry.begin, position);
    SAMPAN_CHECK(entry.end <= data_bytes, RuntimeError,
                 "it is truncated: tensor \"{}\" ends at byte {}, but there are {} bytes of data",
                 entry.name, entry.end, data_bytes);
    position = entry.end;
  }
  SAMPAN_CHECK(position == data_bytes, RuntimeError, "{} bytes follow the last tensor",
               data_bytes - position);
  return std::move(reader.header);
}

std::string header_text(const Header& header) {
  Json json = Json::object();
  if (!header.metadata.empty()) json[kMetadataKey] = header.metadata;
  for (const Entry& entry : header.entries) {
    SAMPAN_CHECK(entry.name != kMetadataKey, ValueError, "a tensor cannot be called {}",
                 entry.name);
    SAMPAN_CHECK(!kDTypeCodes[static_cast<size_t>(entry.dtype)].empty(), RuntimeError,
                 "tensor \"{}\" is {}, which the format cannot hold", entry.name, entry.dtype);
    json[entry.name] = {{"dtype", kDTypeCodes[static_cast<size_t>(entry.dtype)]},
                        {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
                        {"data_offsets", {entry.begin, entry.end}}};
  }
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    SAMPAN_FAIL(ValueError, "names and metadata must be valid UTF-8");
  }
}

}  // namespace sampan::safetensors
