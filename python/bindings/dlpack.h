#pragma once

#include <nanobind/ndarray.h>

#include "sampan/dtype.h"

namespace sampan::python {

nanobind::dlpack::dtype dlpack_dtype(DType dtype);

}  // namespace sampan::python
