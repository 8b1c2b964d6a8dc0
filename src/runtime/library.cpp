#include "runtime/library.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>

#include "core/check.h"

namespace sampan {

Library::Library(const char* variable, const std::vector<std::string>& files) {
  const char* const chosen = std::getenv(variable);
  std::string reason;
  for (const std::string& file : chosen != nullptr ? std::vector<std::string>{chosen} : files) {
    file_ = file;
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = dlerror();
  }
  SAMPAN_FAIL(RuntimeError, "{}; install the library, or set {} to its path", reason, variable);
}

void Library::open_neighbour(const std::string& name) const {
  char folder[PATH_MAX] = {};
  if (dlinfo(handle_, RTLD_DI_ORIGIN, folder) != 0) return;
  dlopen((std::string(folder) + "/" + name).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* Library::symbol(const char* name) const {
  void* found = dlsym(handle_, name);
  SAMPAN_CHECK(found != nullptr, RuntimeError, "{} is too old: it has no {}", file_, name);
  return found;
}

}  // namespace sampan
