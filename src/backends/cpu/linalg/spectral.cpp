// Eigenvalues and singular values, by LAPACK. It never sees a NaN or an infinity, on which its
// routines may print, stop the process or loop for ever. Outputs lie column by column.
#include <algorithm>
#include <vector>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/linalg/lapack.h"
#include "core/check.h"
#include "runtime/allocator.h"
#include "schema/linalg.h"

namespace sampan::cpu {
namespace {

using lapack::Int;
using lapack::require_countable;
using lapack::Routine;
using lapack::Workspace;

/// Where the part of each matrix lies in an output. LAPACK wants an address for an absent one too.
template <class T>
class Parts {
 public:
  Parts(const Tensor& output, int64_t count)
      : data_(output.defined() ? output.mutable_data<T>() : &unused_),
        size_(output.defined() ? output.count() / count : 0) {}

  T* operator[](int64_t index) const { return data_ + index * size_; }

 private:
  T unused_ = 0;
  T* data_;
  int64_t size_;
};

/// Runs `solve(index, a)`, which gives LAPACK's `info`, on a copy of each matrix, and reports the
/// first that fails. Each range of the batch gets a `solve` of its own from `make_solver()`.
template <class T, class MakeSolver>
void decompose(const Tensor& tensor, bool lower_only, const MakeSolver& make_solver) {
  constexpr Int kNotFinite = -1;
  const Stack<T> matrices(tensor);
  const int64_t size = matrices.rows * matrices.columns;
  std::vector<Int> info(matrices.count);
  const int64_t cost = 16 * size * std::min(matrices.rows, matrices.columns);
  lapack::for_batch(matrices.count, cost, [&](int64_t begin, int64_t end) {
    const Scratch<T> buffer(size);
    const auto a = Matrix<T>::by_columns(buffer.data(), matrices.rows, matrices.columns);
    auto solve = make_solver();
    for (int64_t i = begin; i < end; ++i) {
      copy_matrix(a, matrices[i]);
      if (lower_only) clear_above_diagonal(a);
      info[i] = all_finite(a.data, size) ? solve(i, a.data) : kNotFinite;
    }
  });
  for (int64_t i = 0; i < matrices.count; ++i) {
    if (info[i] == kNotFinite) refuse_matrix(tensor, i, "the matrix has non-finite values");
    if (info[i] != 0) {
      refuse_matrix(tensor, i,
                    text("the iteration failed to converge (LAPACK's code {})", info[i]));
    }
  }
}

template <class T>
void run_eigh(const op::RawEigh& args, Outputs out) {
  const auto syevd = Routine::find<T>(kIsComplex<T> ? "heevd" : "syevd");
  const int64_t n = out[0].extent(-1);
  const int64_t count = out[0].count() / n;
  const Parts<RealOf<T>> values(out[0], count);
  const Parts<T> vectors(out[1], count);
  const char job = args.with_vectors ? 'V' : 'N';
  const int64_t reals = !kIsComplex<T> ? 0 : args.with_vectors ? 1 + 5 * n + 2 * n * n : n;
  require_countable(n, n, args.with_vectors ? 1 : 0);
  decompose<T>(args.matrix, true, [&] {
    // What it asks for leaves too little to transform the vectors in blocks.
    return [&, workspace = Workspace<T>(n > 32 ? 64 * (n + 65) : 0),
            rwork = std::vector<RealOf<T>>(reals),
            iwork = std::vector<Int>(3 + 5 * n)](int64_t i, T* a) mutable {
      const Int info = workspace.run([&](T* work, Int size) {
        if constexpr (kIsComplex<T>) {
          return syevd(job, 'L', n, a, n, values[i], work, size, rwork.data(), rwork.size(),
                       iwork.data(), iwork.size());
        } else {
          return syevd(job, 'L', n, a, n, values[i], work, size, iwork.data(), iwork.size());
        }
      });
      if (args.with_vectors) std::copy_n(a, n * n, vectors[i]);
      return info;
    };
  });
}

/// For a conjugate pair, LAPACK gives the real and imaginary parts of the first's vector as two
/// columns. `packed` is null if there are no vectors.
template <class T>
void unpack_pairs(int64_t n, const T* real, const T* imag, const T* packed, std::complex<T>* values,
                  std::complex<T>* vectors) {
  for (int64_t j = 0; j < n; ++j) values[j] = {real[j], imag[j]};
  for (int64_t j = 0; packed != nullptr && j < n; ++j) {
    const bool pair = imag[j] != 0 && j + 1 < n;
    for (int64_t at = j * n; at < (j + 1) * n; ++at) {
      vectors[at] = {packed[at], pair ? packed[at + n] : 0};
      if (pair) vectors[at + n] = std::conj(vectors[at]);
    }
    if (pair) ++j;
  }
}

template <class T>
void run_eig(const op::RawEig& args, Outputs out) {
  using Real = RealOf<T>;
  const auto geev = Routine::find<T>("geev");
  const int64_t n = out[0].extent(-1);
  const int64_t count = out[0].count() / n;
  const Parts<std::complex<Real>> values(out[0], count);
  const Parts<std::complex<Real>> vectors(out[1], count);
  const char job = args.with_vectors ? 'V' : 'N';
  const int64_t reals = 2 * n + (!kIsComplex<T> && args.with_vectors ? n * n : 1);
  require_countable(n, n, 0);
  decompose<T>(args.matrix, false, [&] {
    return [&, workspace = Workspace<T>(), rwork = std::vector<Real>(reals)](int64_t i,
                                                                             T* a) mutable {
      T no_left = 0;
      Real* r = rwork.data();
      const Int info = workspace.run([&](T* work, Int size) {
        if constexpr (kIsComplex<T>) {
          return geev('N', job, n, a, n, values[i], &no_left, 1, vectors[i], n, work, size, r);
        } else {
          return geev('N', job, n, a, n, r, r + n, &no_left, 1, r + 2 * n, n, work, size);
        }
      });
      if constexpr (!kIsComplex<T>) {
        unpack_pairs(n, r, r + n, args.with_vectors ? r + 2 * n : nullptr, values[i], vectors[i]);
      }
      return info;
    };
  });
}

template <class T>
void run_svd(const op::RawSvd& args, Outputs out) {
  const int64_t m = args.matrix.extent(-2);
  const int64_t n = args.matrix.extent(-1);
  const int64_t k = std::min(m, n);
  if (k == 0) {
    const auto bases = Stack<T>::output(out[m > 0 ? 0 : 2]);
    for (int64_t i = 0; i < bases.count; ++i) fill_matrix<T>(bases[i], 1, 0);
    return;
  }
  const auto gesdd = Routine::find<T>("gesdd");
  const int64_t count = out[1].count() / k;
  const Parts<T> u(out[0], count);
  const Parts<RealOf<T>> s(out[1], count);
  const Parts<T> vh(out[2], count);
  const char job = !args.with_vectors ? 'N' : args.full ? 'A' : 'S';
  const int64_t vh_rows = args.full ? n : k;
  const int64_t reals = job == 'N' ? 7 * k : k * std::max(5 * k + 7, 2 * (m + n) + 1);
  require_countable(m, n, job == 'N' ? 0 : 4);
  if (kIsComplex<T>) lapack::narrow(static_cast<double>(reals));
  decompose<T>(args.matrix, false, [&] {
    return [&, workspace = Workspace<T>(), iwork = std::vector<Int>(8 * k),
            rwork = std::vector<RealOf<T>>(kIsComplex<T> ? reals : 0)](int64_t i, T* a) mutable {
      return workspace.run([&](T* work, Int size) {
        if constexpr (kIsComplex<T>) {
          return gesdd(job, m, n, a, m, s[i], u[i], m, vh[i], vh_rows, work, size, rwork.data(),
                       iwork.data());
        } else {
          return gesdd(job, m, n, a, m, s[i], u[i], m, vh[i], vh_rows, work, size, iwork.data());
        }
      });
    };
  });
}

void eigh(const op::RawEigh& args, Outputs out) {
  visit_field(args.matrix.dtype(), [&]<class T>(T) { run_eigh<T>(args, out); });
}

void eig(const op::RawEig& args, Outputs out) {
  visit_field(args.matrix.dtype(), [&]<class T>(T) { run_eig<T>(args, out); });
}

void svd(const op::RawSvd& args, Outputs out) {
  visit_field(args.matrix.dtype(), [&]<class T>(T) { run_svd<T>(args, out); });
}

void as_pseudoinverse(const op::RawAsPseudoinverse& args, Outputs out) { copy(out[0], args.value); }

SAMPAN_CPU_KERNEL(RawEigh, eigh);
SAMPAN_CPU_KERNEL(RawEig, eig);
SAMPAN_CPU_KERNEL(RawSvd, svd);
SAMPAN_CPU_KERNEL(RawAsPseudoinverse, as_pseudoinverse);

}  // namespace
}  // namespace sampan::cpu
