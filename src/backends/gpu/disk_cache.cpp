// An entry is a line with the format's version and the binary's checksum, the key, a zero byte, and
// the binary.
#include "backends/gpu/disk_cache.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string_view>

#include "core/check.h"

namespace sampan::gpu {
namespace {

/// FNV-1a, in 16 hexadecimal digits.
std::string digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3U;
  return text("{:016x}", hash);
}

std::string heading(const std::string& key, std::string_view binary) {
  return text("sampan kernel 1 {}\n{}", digest(binary), key) + '\0';
}

/// Empty if there is nowhere to keep it.
std::filesystem::path path_of(const std::string& key) {
  for (const auto& [variable, folder] :
       {std::pair{"SAMPAN_CACHE_DIR", ""}, std::pair{"XDG_CACHE_HOME", "sampan"},
        std::pair{"HOME", ".cache/sampan"}}) {
    const char* const root = std::getenv(variable);
    if (root == nullptr || *root == '\0') continue;
    return std::filesystem::path(root) / folder / "kernels" / digest(key);
  }
  return {};
}

}  // namespace

std::optional<std::string> read_cached(const std::string& key) {
  std::ostringstream contents;
  contents << std::ifstream(path_of(key), std::ios::binary).rdbuf();
  const std::string entry = std::move(contents).str();
  const size_t start = entry.find('\0') + 1;
  std::string binary = entry.substr(start);
  if (entry.compare(0, start, heading(key, binary)) != 0) return std::nullopt;
  return binary;
}

void write_cached(const std::string& key, const std::string& binary) {
  const std::filesystem::path path = path_of(key);
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) return;
  // Renaming is atomic, so a reader sees a whole entry or none.
  std::string draft = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  const std::string entry = heading(key, binary) + binary;
  const bool whole = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
  if (close(descriptor) != 0 || !whole || std::rename(draft.c_str(), path.c_str()) != 0) {
    std::filesystem::remove(draft, error);
  }
}

}  // namespace sampan::gpu
