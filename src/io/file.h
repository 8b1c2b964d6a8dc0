// Whole reads and atomic writes. Failures throw FileError.
#pragma once

#include <cstdint>
#include <string>

namespace sampan::io {

/// Owns a file descriptor, and remembers its path for errors.
class File {
 public:
  File(const File&) = delete;
  File& operator=(const File&) = delete;

 protected:
  explicit File(std::string path);
  ~File();

  /// Throws for errno if a system call's result is negative.
  void check(int64_t result) const;

  std::string path_;
  int descriptor_ = -1;
};

class InputFile : public File {
 public:
  explicit InputFile(std::string path);

  int descriptor() const { return descriptor_; }
  int64_t length() const { return length_; }
  void read(int64_t offset, void* data, int64_t bytes) const;

 private:
  int64_t length_ = 0;
};

/// Writes beside `path`, which commit() replaces in one step. Without that, nothing is left behind.
class ReplacementFile : public File {
 public:
  explicit ReplacementFile(std::string path);
  ~ReplacementFile();

  void write(const void* data, int64_t bytes);
  void commit();

 private:
  std::string target_;
  /// Empty for a pipe or a device, which is written directly because it must not be replaced.
  std::string temporary_;
};

}  // namespace sampan::io
