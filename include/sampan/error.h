#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace sampan {

/// Each kind becomes the Python exception of the same name.
enum class ErrorKind : uint8_t {
  RuntimeError,
  ValueError,
  IndexError,
  TypeError,
  NotImplementedError,
  OutOfMemoryError,
  OSError,
  LinAlgError,
};

/// Everything that the library throws. what() reads "operation: message".
class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message);

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return text_.c_str(); }

  /// Replaces the operation's name. The spine calls it at each level as the error unwinds, so the
  /// user reads the name that they called and not that of a primitive inside it.
  void blame(std::string_view operation);

 private:
  ErrorKind kind_;
  std::string text_;
  size_t message_start_ = 0;
};

}  // namespace sampan
