// Errors. Leave the operation's name out of a message: the spine puts it in front.
#pragma once

#include <fmt/core.h>

#include <string>
#include <type_traits>

#include "sampan/device.h"
#include "sampan/dtype.h"
#include "sampan/error.h"
#include "sampan/symint.h"

/// Throws Error of the given ErrorKind. Shapes, sizes, dtypes, devices and scalars print with {}.
#define SAMPAN_FAIL(kind, ...) ::sampan::detail::fail(::sampan::ErrorKind::kind, __VA_ARGS__)

#define SAMPAN_CHECK(condition, kind, ...)                                 \
  do {                                                                     \
    if (__builtin_expect(!(condition), 0)) SAMPAN_FAIL(kind, __VA_ARGS__); \
  } while (false)

namespace sampan::detail {

std::string list_text(ShapeRef sizes);
std::string list_text(IntRef values);
std::string format_text(fmt::string_view format, fmt::format_args args);

template <class T>
auto printable(const T& value) {
  if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, ShapeRef>) {
    return list_text(ShapeRef(value));
  } else if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, IntRef>) {
    return list_text(IntRef(value));
  } else if constexpr (std::is_same_v<T, DType>) {
    return name(value);
  } else if constexpr (requires { value.str(); }) {
    return value.str();
  } else {
    return value;
  }
}

template <class... Args>
using Format = fmt::format_string<decltype(printable(std::declval<const Args&>()))...>;

}  // namespace sampan::detail

namespace sampan {

/// fmt::format, with the library's types, for code that includes only the light fmt/core.h.
template <class... Args>
std::string text(detail::Format<Args...> format, const Args&... args) {
  return [&](const auto&... values) {
    return detail::format_text(format, fmt::make_format_args(values...));
  }(detail::printable(args)...);
}

namespace detail {

[[noreturn]] void raise(ErrorKind kind, std::string message);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, Format<Args...> format,
                                                 const Args&... args) {
  raise(kind, text<Args...>(format, args...));
}

}  // namespace detail
}  // namespace sampan
