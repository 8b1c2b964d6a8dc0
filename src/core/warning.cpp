#include "core/warning.h"

#include <cstdio>

namespace sampan {
namespace {

void print(const std::string& message) { std::fprintf(stderr, "sampan: %s\n", message.c_str()); }

void (*current_handler)(const std::string&) = print;

}  // namespace

void warn(const std::string& message) { current_handler(message); }

void set_warning_handler(void (*handler)(const std::string&)) { current_handler = handler; }

}  // namespace sampan
