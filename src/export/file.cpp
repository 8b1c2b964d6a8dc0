// A program's file is a safetensors file. Its metadata has the version, the graph and a checksum.
#include <array>
#include <charconv>
#include <cstring>

#include "export/json.h"
#include "export/tracer.h"
#include "ops/rules.h"
#include "sampan/autograd.h"
#include "sampan/export.h"
#include "sampan/ops/complex.h"

namespace sampan {
namespace exporting {
namespace {

using safetensors::Metadata;
using safetensors::NamedTensors;

constexpr std::string_view kFormat = "sampan.export";
constexpr int kVersion = 1;

/// The CRC-32 of zip and PNG, eight bytes at a time.
class Checksum {
 public:
  void add(const void* data, size_t size) {
    static const auto tables = make_tables();
    const auto* next = static_cast<const uint8_t*>(data);
    for (; size >= 8; size -= 8, next += 8) {
      uint64_t word = 0;
      std::memcpy(&word, next, 8);
      word ^= std::exchange(state_, 0);
#pragma GCC unroll 8
      for (size_t i = 0; i < 8; ++i) state_ ^= tables[7 - i][(word >> (8 * i)) & 0xffU];
    }
    for (; size > 0; --size) state_ = (state_ >> 8U) ^ tables[0][(state_ ^ *next++) & 0xffU];
  }
  std::string str() const { return text("{:08x}", ~state_); }

 private:
  using Tables = std::array<std::array<uint32_t, 256>, 8>;

  static Tables make_tables() {
    Tables tables{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? 0xedb88320U : 0);
        table[byte] = crc;
      }
    }
    return tables;
  }

  uint32_t state_ = UINT32_MAX;
};

std::string checksum_of(const Metadata& metadata, const NamedTensors& tensors) {
  Checksum sum;
  for (const char* key : {"graph", "nesting"}) {
    sum.add(metadata.at(key).data(), metadata.at(key).size());
  }
  for (const auto& [name, tensor] : tensors) {
    sum.add(tensor.data(), static_cast<size_t>(tensor.count() * itemsize(tensor.dtype())));
  }
  return sum.str();
}

/// The dtypes that safetensors lacks are stored as a vector of bytes.
bool is_stored_as_bytes(DType dtype) { return dtype > DType::Complex64; }

Tensor to_stored(const Input& input, const Value& value, const NamedTensors& state) {
  const std::string& name = input.names[0];
  const Tensor tensor = state.contains(name) ? state.at(name) : Tensor();
  SAMPAN_CHECK(tensor.defined() && !tensor.is_meta(), ValueError, "'{}' has no data", name);
  SAMPAN_CHECK(tensor.dtype() == value.dtype && tensor.shape() == ShapeRef(value.shape), ValueError,
               "'{}' is {}{}, but the graph needs {}{}", name, tensor.dtype(), tensor.shape(),
               value.dtype, value.shape);
  const Tensor plain = contiguous(resolve_neg(resolve_conj(to(detach(tensor), kCpu))));
  return is_stored_as_bytes(value.dtype) ? view(view(plain, {-1}), DType::UInt8) : plain;
}

NamedTensors from_stored(const Graph& graph, const NamedTensors& stored) {
  NamedTensors state;
  for (const Input& input : graph.inputs) {
    if (input.kind == InputKind::User) continue;
    const std::string& name = input.names[0];
    const Value& value = graph.values[input.value];
    SAMPAN_CHECK(stored.contains(name), RuntimeError, "it lacks the tensor '{}'", name);
    Tensor tensor = stored.at(name);
    if (is_stored_as_bytes(value.dtype)) tensor = view(view(tensor, value.dtype), value.shape);
    state[name] = set_requires_grad(detach(to(tensor, value.device)), input.requires_grad);
  }
  SAMPAN_CHECK(state.size() == stored.size(), RuntimeError, "it has tensors that the graph lacks");
  return state;
}

void check_version(const Metadata& metadata) {
  SAMPAN_CHECK(metadata.contains("format") && metadata.at("format") == kFormat, RuntimeError,
               "it holds tensors, but no exported program");
  const std::string given = metadata.contains("version") ? metadata.at("version") : "";
  int version = 0;
  const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), version);
  SAMPAN_CHECK(error == std::errc() && *end == '\0' && version >= 1, RuntimeError,
               "its version is damaged");
  SAMPAN_CHECK(version <= kVersion, RuntimeError,
               "it has the newer version {} of the format, and this release reads up to {}; "
               "upgrade Sampan",
               version, kVersion);
  for (const char* key : {"graph", "nesting", "crc32"}) {
    SAMPAN_CHECK(metadata.contains(key), RuntimeError, "it is damaged: \"{}\" is missing", key);
  }
}

/// Puts every node through its shape rule at the examples' sizes, and computes nothing.
void rehearse(const ExportedProgram& program) {
  struct Rehearsal final : Recorder {
    Tensor allocate(Layout layout, Device device) override {
      return hollow_tensor(std::move(layout), device);
    }
    void record(const Call& /*call*/, Outputs /*outputs*/, Device /*device*/) override {}
  } rehearsal;
  ExportedProgram copy = program;
  for (auto& [name, tensor] : copy.state) tensor = hollow_tensor(tensor.layout(), tensor.device());
  Tensors inputs;
  for (const Input& input : program.graph().inputs) {
    if (input.kind != InputKind::User) continue;
    inputs.push_back(example_tensor(program.graph().values[input.value]));
  }
  const Recording recording(&rehearsal);
  const GradMode no_grad(false);
  copy.run(inputs);
}

/// Runs `body` on real tensors, and names the action and the file in any error. Whatever a rule
/// finds wrong in a file, it is the file that is at fault and not an argument.
template <class Body>
auto blaming(std::string_view action, const std::string& path, Body body) {
  try {
    const Recording real(nullptr);
    return body();
  } catch (const Error& error) {
    const bool damaged = action == "load" && error.kind() != ErrorKind::OutOfMemoryError;
    throw Error(damaged ? ErrorKind::RuntimeError : error.kind(),
                text("cannot {} {}: {}", action, path, error.what()));
  }
}

}  // namespace
}  // namespace exporting

void ExportedProgram::save(const std::string& path) const {
  using namespace exporting;
  NamedTensors stored;
  Metadata metadata = {{"format", std::string(kFormat)},
                       {"version", std::to_string(exporting::kVersion)},
                       {"graph", to_json(*graph_)},
                       {"nesting", graph_->nesting}};
  blaming("save", path, [&] {
    require_shallow(graph_->nesting);
    for (const Input& input : graph_->inputs) {
      if (input.kind == InputKind::User) continue;
      stored[input.names[0]] = to_stored(input, graph_->values[input.value], state);
    }
    metadata["crc32"] = checksum_of(metadata, stored);
  });
  safetensors::save(path, stored, metadata);
}

ExportedProgram ExportedProgram::load(const std::string& path) {
  using namespace exporting;
  const Metadata metadata = safetensors::load_metadata(path);
  const auto graph = blaming("load", path, [&] {
    check_version(metadata);
    auto read = std::make_shared<Graph>(from_json(metadata.at("graph")));
    require_shallow(read->nesting = metadata.at("nesting"));
    read->prepare();
    return read;
  });
  const NamedTensors stored = safetensors::load(path);
  return blaming("load", path, [&] {
    SAMPAN_CHECK(checksum_of(metadata, stored) == metadata.at("crc32"), RuntimeError,
                 "it is damaged: its checksum does not match");
    ExportedProgram program(graph, from_stored(*graph, stored));
    rehearse(program);
    return program;
  });
}

}  // namespace sampan
