#pragma once

#include <string>
#include <system_error>
#include <utility>

#include "sampan/error.h"

namespace sampan {

/// The operating system refused an operation on a file.
class FileError : public Error {
 public:
  FileError(int code, std::string path)
      : Error(ErrorKind::OSError, path + ": " + std::generic_category().message(code)),
        code_(code),
        path_(std::move(path)) {}

  /// The value of errno.
  int code() const { return code_; }
  const std::string& path() const { return path_; }

 private:
  int code_;
  std::string path_;
};

}  // namespace sampan
