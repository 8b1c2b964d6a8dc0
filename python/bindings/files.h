#pragma once

#include <cerrno>
#include <string>

#include "python.h"
#include "sampan/file_error.h"

namespace sampan::python {

/// Runs `f(path)` without the interpreter's lock, and raises the subclass of OSError that fits.
template <class F>
auto on_file(const nb::bytes& encoded, F f) {
  const std::string path(encoded.c_str(), encoded.size());
  try {
    return without_gil([&] { return f(path); });
  } catch (const FileError& error) {
    errno = error.code();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path().c_str());
    throw nb::python_error();
  }
}

}  // namespace sampan::python
