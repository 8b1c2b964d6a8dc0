// The vendor's libraries besides its BLAS. A driver may have none of them, and then our own kernels
// do their work. Each queues on the stream of the current workspace.
#pragma once

#include "backends/gpu/array.h"

namespace sampan::gpu {

class ConvolutionLibrary {
 public:
  /// Which of the three arrays is computed from the other two.
  enum class Unknown : uint8_t { Result, Image, Filter };
  struct Problem {
    Unknown unknown;
    Array image;
    Array filter;
    Array result;
    IntRef stride;
    IntRef padding;
    IntRef dilation;
    int64_t groups;
  };

  virtual ~ConvolutionLibrary() = default;
  /// 90102 for 9.1.2.
  virtual int version() = 0;
  /// False, with nothing written, if it cannot.
  virtual bool convolve(const Problem& problem) = 0;
};

class FourierLibrary {
 public:
  virtual ~FourierLibrary() = default;
  /// Unscaled transforms of length n, along the last dimension of two packed arrays. If one is
  /// real, the other has half the spectrum. For a real result it overwrites its input.
  virtual void transform(const Array& out, const Array& input, int64_t n, bool inverse) = 0;
};

/// LAPACK's routines. Matrices are stacks that lie by columns, and `a` is overwritten. It cannot be
/// captured.
class SolverLibrary {
 public:
  enum class Routine : uint8_t { Cholesky, Lu, Qr, FormQ, Eigh, Svd };
  struct Problem {
    Routine routine;
    Array a;
    /// A row for each matrix: int64 pivots, the factors of reflections, or real values.
    Array numbers = {};
    /// For the SVD, whose matrices must not be wide.
    Array u = {};
    Array vh = {};
    bool with_vectors = false;
  };

  virtual ~SolverLibrary() = default;
  /// Returns each matrix's int32 `info`, as a temporary.
  virtual Array solve(const Problem& problem) = 0;
};

}  // namespace sampan::gpu
