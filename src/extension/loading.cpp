#include <dlfcn.h>

#include <filesystem>
#include <mutex>
#include <set>

#include "core/check.h"
#include "sampan/extension.h"

namespace sampan {
namespace {

/// The C++ ABI holds within a minor version.
std::string_view minor_version(std::string_view version) {
  return version.substr(0, version.rfind('.'));
}

}  // namespace

void load_library(const std::string& path) {
  // One library's block may load another.
  static std::recursive_mutex mutex;
  static std::set<void*> loaded;
  SAMPAN_CHECK(!path.empty() && path.find('\0') == std::string::npos, ValueError,
               "load_library: the path is empty or has a null byte");
  const std::lock_guard lock(mutex);
  // Given a bare name, dlopen would search the system's folders.
  void* handle = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  SAMPAN_CHECK(handle != nullptr, OSError, "load_library: {}", std::string_view(dlerror()));
  if (loaded.contains(handle)) return;
  auto* version = reinterpret_cast<const char* (*)()>(dlsym(handle, "sampan_library_version"));
  auto* define = reinterpret_cast<void (*)()>(dlsym(handle, "sampan_library_define"));
  SAMPAN_CHECK(version != nullptr && define != nullptr, RuntimeError,
               "load_library: {} has no SAMPAN_LIBRARY block", path);
  const std::string_view theirs = version();
  SAMPAN_CHECK(minor_version(theirs) == minor_version(kVersion), RuntimeError,
               "load_library: {} was built for Sampan {}, but this is {}; build it again", path,
               theirs, std::string_view(kVersion));
  define();
  loaded.insert(handle);
}

}  // namespace sampan
