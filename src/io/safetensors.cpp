// A file is the length of its header in 8 bytes, the header, and then each tensor's elements.
#include "sampan/safetensors.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "core/check.h"
#include "core/int_math.h"
#include "io/file.h"
#include "io/mapping.h"
#include "io/safetensors_header.h"
#include "sampan/ops/complex.h"
#include "sampan/ops/copy.h"
#include "sampan/ops/view.h"

namespace sampan::safetensors {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr int64_t kPrefixBytes = sizeof(uint64_t);
/// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

struct Index {
  Header header;
  int64_t data_start;
};

Index read_index(const io::InputFile& file) {
  SAMPAN_CHECK(file.length() >= kPrefixBytes, RuntimeError, "it is truncated to {} bytes",
               file.length());
  uint64_t bytes = 0;
  file.read(0, &bytes, kPrefixBytes);
  SAMPAN_CHECK(bytes <= kMaxHeaderBytes, RuntimeError,
               "it claims a header of {} bytes, so it is not a safetensors file", bytes);
  const int64_t data_start = kPrefixBytes + static_cast<int64_t>(bytes);
  SAMPAN_CHECK(data_start <= file.length(), RuntimeError,
               "it is truncated: its header has {} bytes, but the whole file has {}", bytes,
               file.length());
  std::string json(bytes, ' ');
  file.read(kPrefixBytes, json.data(), static_cast<int64_t>(bytes));
  return {parse_header(json, file.length() - data_start), data_start};
}

Tensor read_tensor(const io::InputFile& file, const Entry& entry, int64_t data_start) {
  Tensor tensor = Tensor::allocate({to_shape(entry.shape), entry.dtype});
  auto* data = static_cast<uint8_t*>(tensor.mutable_data());
  const int64_t bytes = entry.end - entry.begin;
  file.read(data_start + entry.begin, data, bytes);
  // Kernels rely on a bool being 0 or 1.
  if (entry.dtype == DType::Bool) std::replace_if(data, data + bytes, std::identity{}, 1);
  return tensor;
}

Header plan(const NamedTensors& tensors, const Metadata& metadata) {
  Header header{{}, metadata};
  for (const auto& [name, tensor] : tensors) {
    SAMPAN_CHECK(tensor.defined() && !tensor.is_meta(), ValueError, "tensor \"{}\" has no data",
                 name);
    header.entries.push_back({name, tensor.dtype(), Ints(tensor.extents())});
  }
  // The widest elements go first, so that every tensor is aligned for readers that map the file.
  std::ranges::stable_sort(header.entries, std::greater{},
                           [](const Entry& entry) { return itemsize(entry.dtype); });
  SymInt position = 0;
  for (Entry& entry : header.entries) {
    entry.begin = position.value();
    position += tensors.at(entry.name).numel() * itemsize(entry.dtype);
    entry.end = position.value();
  }
  return header;
}

/// Runs `body`, and names the action and the file in any error.
template <class Body>
auto blaming(std::string_view action, const std::string& path, Body body) {
  try {
    return body();
  } catch (const FileError&) {
    throw;
  } catch (Error& error) {
    error.blame(text("cannot {} {}", action, path));
    throw;
  }
}

}  // namespace

void save(const std::string& path, const NamedTensors& tensors, const Metadata& metadata) {
  blaming("save", path, [&] {
    const Header header = plan(tensors, metadata);
    std::string json = header_text(header);
    json.resize(round_up(std::ssize(json), kPrefixBytes), ' ');
    const uint64_t bytes = json.size();
    SAMPAN_CHECK(bytes <= kMaxHeaderBytes, ValueError,
                 "the header would have {} bytes, but the format allows {}", bytes,
                 kMaxHeaderBytes);

    io::ReplacementFile file(path);
    file.write(&bytes, kPrefixBytes);
    file.write(json.data(), std::ssize(json));
    for (const Entry& entry : header.entries) {
      const Tensor elements =
          resolve_neg(resolve_conj(contiguous(to(detach(tensors.at(entry.name)), kCpu))));
      file.write(elements.data(), entry.end - entry.begin);
    }
    file.commit();
  });
}

struct Reader::State {
  explicit State(const std::string& path) : path(path), file(path), index(read_index(file)) {
    for (const Entry& entry : index.header.entries) by_name[entry.name] = &entry;
  }

  const Entry& entry(const std::string& name) const {
    const auto found = by_name.find(name);
    SAMPAN_CHECK(found != by_name.end(), ValueError, "{} has no tensor \"{}\"", path, name);
    return *found->second;
  }

  std::string path;
  io::InputFile file;
  Index index;
  std::map<std::string_view, const Entry*> by_name;
};

Reader::Reader(const std::string& path)
    : state_(blaming("load", path, [&] { return std::make_shared<State>(path); })) {}

std::vector<std::string> Reader::names() const {
  std::vector<std::string> names;
  names.reserve(state_->by_name.size());
  for (const Entry& entry : state_->index.header.entries) names.push_back(entry.name);
  return names;
}

const Metadata& Reader::metadata() const { return state_->index.header.metadata; }

Layout Reader::layout(const std::string& name) const {
  const Entry& entry = state_->entry(name);
  return {to_shape(entry.shape), entry.dtype};
}

Tensor Reader::get(const std::string& name, Access access) const {
  const Entry& entry = state_->entry(name);
  const int64_t start = state_->index.data_start;
  return blaming("load", state_->path, [&] {
    if (access == Access::Map && entry.dtype != DType::Bool) {
      Ref<Storage> mapped = io::map_privately(state_->file.descriptor(), start + entry.begin,
                                              entry.end - entry.begin, itemsize(entry.dtype));
      if (mapped) return Tensor::over(std::move(mapped), layout(name));
    }
    return read_tensor(state_->file, entry, start);
  });
}

NamedTensors load(const std::string& path, Access access) {
  const Reader reader(path);
  NamedTensors tensors;
  for (const std::string& name : reader.names()) tensors[name] = reader.get(name, access);
  return tensors;
}

Metadata load_metadata(const std::string& path) { return Reader(path).metadata(); }

}  // namespace sampan::safetensors
