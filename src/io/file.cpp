#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "core/check.h"
#include "sampan/file_error.h"

namespace sampan::io {
namespace {

namespace fs = std::filesystem;

/// Where a chain of links ends, even if nothing is there yet. The caller has ruled out a loop.
fs::path follow_links(fs::path path) {
  for (std::error_code not_a_link;;) {
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
}

std::string folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path().string() : ".";
}

}  // namespace

File::File(std::string path) : path_(std::move(path)) {
  SAMPAN_CHECK(path_.find('\0') == std::string::npos, ValueError, "the path has a null byte");
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void File::check(int64_t result) const {
  if (result < 0) throw FileError(errno, path_);
}

InputFile::InputFile(std::string path) : File(std::move(path)) {
  // Opening a pipe would otherwise wait for a writer.
  check(descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  check(fstat(descriptor_, &status));
  if (!S_ISREG(status.st_mode)) throw FileError(S_ISDIR(status.st_mode) ? EISDIR : ESPIPE, path_);
  length_ = status.st_size;
}

void InputFile::read(int64_t offset, void* data, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(descriptor_, static_cast<char*>(data) + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    check(count);
    SAMPAN_CHECK(count > 0, RuntimeError, "{} became shorter while it was being read", path_);
    done += count;
  }
}

ReplacementFile::ReplacementFile(std::string path) : File(std::move(path)) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) throw FileError(errno, path_);
  if (exists && !S_ISREG(old.st_mode)) {
    check(descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    return;
  }
  // Renaming would replace a read-only file without complaint.
  if (exists) check(access(path_.c_str(), W_OK));
  target_ = follow_links(path_);
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_ = text("{}/.sampan-{}-{}.tmp", folder_of(target_), getpid(), attempt);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (errno != EEXIST) check(descriptor_);
  }
  // Some file systems have no permissions to keep, so this may fail.
  if (exists) fchmod(descriptor_, old.st_mode & ALLPERMS);
}

ReplacementFile::~ReplacementFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void ReplacementFile::write(const void* data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    if (count < 0 && errno == EINTR) continue;
    check(count);
    done += count;
  }
}

void ReplacementFile::commit() {
  if (temporary_.empty()) return;
  check(fsync(descriptor_));
  check(std::rename(temporary_.c_str(), target_.c_str()));
  temporary_.clear();
  // Makes the new name outlast a power cut. The save has happened, so a failure is not reported.
  const int folder = open(folder_of(target_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace sampan::io
