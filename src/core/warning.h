#pragma once

#include <string>

namespace sampan {

/// Tells the user, on the standard error stream unless a handler is set. A handler may throw.
void warn(const std::string& message);
void set_warning_handler(void (*handler)(const std::string&));

}  // namespace sampan
