#pragma once

#include <string>

namespace sampan::cpu::lapack {

/// Names a library to try before the usual places. It matters only before the first use of LAPACK.
void suggest_library(std::string path);

}  // namespace sampan::cpu::lapack
