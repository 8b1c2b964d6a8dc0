// fmt is compiled here, once, so that the library does not need libfmt at run time.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include <utility>

#include "core/check.h"

namespace sampan {

Error::Error(ErrorKind kind, std::string message) : kind_(kind), text_(std::move(message)) {}

void Error::blame(std::string_view operation) {
  const std::string prefix = std::string(operation) + ": ";
  text_.replace(0, message_start_, prefix);
  message_start_ = prefix.size();
}

namespace detail {
namespace {

template <class T>
std::string join(Span<T> values) {
  std::string joined;
  for (const T& value : values) joined += text("{}{}", joined.empty() ? "" : ", ", value);
  return "[" + joined + "]";
}

}  // namespace

std::string list_text(ShapeRef sizes) { return join(sizes); }
std::string list_text(IntRef values) { return join(values); }

std::string format_text(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

void raise(ErrorKind kind, std::string message) { throw Error(kind, std::move(message)); }

}  // namespace detail
}  // namespace sampan
