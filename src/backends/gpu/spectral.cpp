// Hermitian eigenvalues and singular values: by the vendor's solver, or by Jacobi's rotations in
// double precision. The host waits, to refuse a matrix and to learn when to stop.
#include <algorithm>
#include <cmath>

#include "backends/gpu/matrices.h"
#include "core/matrix_errors.h"
#include "schema/decompositions.h"
#include "schema/linalg.h"

namespace sampan::gpu {
namespace {

constexpr int kMostSweeps = 100;

/// For each matrix a power of two near its largest magnitude. `source` is for errors.
Array scales_of(const Array& matrices, const Tensor& source) {
  std::vector<double> scales = fetch<double>(peaks_of(matrices));
  for (int64_t i = 0; i < std::ssize(scales); ++i) {
    if (!std::isfinite(scales[i])) refuse_matrix(source, i, "the matrix has non-finite values");
    scales[i] = scales[i] == 0 ? 1 : std::ldexp(1.0, std::ilogb(scales[i]));
  }
  return send(scales);
}

/// The first matrix whose int32 flag is set, or -1.
int64_t first_flagged(const Array& flags) {
  const std::vector<int32_t> set = fetch<int32_t>(flags);
  const auto found = std::ranges::find_if(set, [](int32_t flag) { return flag != 0; });
  return found == set.end() ? -1 : found - set.begin();
}

void require_convergence(int64_t failed, const Tensor& source) {
  if (failed >= 0) refuse_matrix(source, failed, "the iteration failed to converge");
}

/// Finds the unitary v for which the columns of w = A v are orthogonal, or for a Hermitian A are
/// multiples of v's own.
class Jacobi {
 public:
  Jacobi(const Array& matrices, const Array& scales, bool hermitian, bool with_v)
      : w(by_columns(matrices.size(0), matrices.size(1), matrices.size(2),
                     widest(matrices.dtype()))),
        v(with_v ? by_columns(w.size(0), w.size(2), w.size(2), w.dtype()) : Array()),
        scales_(scales),
        hermitian_(hermitian),
        values_(Array::temporary({w.size(0), 1, w.size(2)}, DType::Float64)),
        order_(Array::temporary(values_.sizes, DType::Int64)) {
    calculate(Function::Divide, w, {matrices, scales});
    if (with_v) fill_identity(v);
  }

  /// Gives the eigenvalues in ascending order, or the singular values in descending order.
  void solve(const Array& values, const Tensor& source) const {
    int64_t unfinished = 0;
    for (int i = 0; i < kMostSweeps && unfinished >= 0; ++i) unfinished = sweep();
    require_convergence(unfinished, source);
    rank(order_, values_, 2, !hermitian_);
    calculate(Function::Mul, values.with_dim(1), {sorted(values_), scales_});
  }

  /// With its columns in the order of the values.
  Array sorted(const Array& m) const {
    const Array result = by_columns(m.size(0), m.size(1), m.size(2), m.dtype());
    const Array source = m.parts();
    take(result.parts().as_integers(), source.narrowed(2, 0, 1).as_integers(),
         {order_.padded(1), m.size(2), source.step(2)});
    return result;
  }

  const Array w;
  const Array v;

 private:
  /// Rotates every pair of columns once. Returns the first matrix that changed, or -1.
  int64_t sweep() const {
    const Step step("sweep");
    const int64_t pairs = (w.size(2) + 1) / 2;
    const Array changed = Array::temporary({w.size(0), 1, pairs}, DType::Int32);
    copy(changed, Array::number(0));
    for (int64_t turn = 0; turn < 2 * pairs - 1; ++turn) {
      Launch launch("complex linalg", "rotate", DType::Complex128, {w.size(0), w.size(1), pairs},
                    {{"changed", changed},
                     {"w", w.narrowed(2, 0, 1)},
                     {"v", v.narrowed(2, 0, 1)},
                     {"values", values_.narrowed(2, 0, 1)},
                     {"pair", Array::positions(pairs, {1})}});
      launch.option("hermitian", hermitian_).integer("columns", w.size(2)).integer("turn", turn);
      launch.real("tolerance", 0x1p-52 * std::sqrt(static_cast<double>(w.size(1) + 2)));
      launch.run_teams(1);
    }
    const Array any = Array::temporary({w.size(0), 1, 1}, DType::Int32);
    reduce(any, {Fold::Largest, DType::Int64, changed});
    return first_flagged(any);
  }

  Array scales_;
  bool hermitian_;
  Array values_;
  Array order_;
};

Array rows_of(const Array& values) { return values.merged(0, values.rank() - 1); }

void run_eigh(const op::RawEigh& args, Outputs out) {
  const Array given = stacked(args.matrix);
  const Array a = by_columns(given.size(0), given.size(1), given.size(2), given.dtype());
  keep_lower(a, given);
  const Array scales = scales_of(a, args.matrix);
  if (SolverLibrary* solver = solver_for(a)) {
    const Array info = solver->solve({.routine = SolverLibrary::Routine::Eigh,
                                      .a = a,
                                      .numbers = rows_of(out[0]),
                                      .with_vectors = args.with_vectors});
    require_convergence(first_flagged(info), args.matrix);
    if (args.with_vectors) copy(stacked(out[1]), a);
    return;
  }
  const Array whole = Array::temporary(a.sizes, a.dtype());
  calculate(Function::Add, whole, {a, conjugated(a.transposed())});
  copy(diagonal_of(whole), diagonal_of(a).parts().without_dims(2));
  const Jacobi jacobi(whole, scales, true, true);
  jacobi.solve(rows_of(out[0]), args.matrix);
  if (args.with_vectors) copy(stacked(out[1]), jacobi.sorted(jacobi.v));
}

/// Of a stack that is not wide.
void decompose(const Array& u, const Array& s, const Array& vh, const Array& a,
               const Tensor& source) {
  if (a.count() == 0) return fill_identity(u);
  const auto like = [](const Array& m, DType dtype) {
    return m.present() ? by_columns(m.size(0), m.size(1), m.size(2), dtype) : m;
  };
  const Array scales = scales_of(a, source);
  if (SolverLibrary* solver = solver_for(a)) {
    const SolverLibrary::Problem problem{
        SolverLibrary::Routine::Svd, like(a, a.dtype()),  s,
        like(u, a.dtype()),          like(vh, a.dtype()), u.present()};
    copy(problem.a, a);
    require_convergence(first_flagged(solver->solve(problem)), source);
    if (!u.present()) return;
    copy(u, problem.u);
    return copy(vh, problem.vh);
  }
  const Jacobi jacobi(a, scales, false, u.present());
  jacobi.solve(s, source);
  if (!u.present()) return;
  copy(vh.transposed(), conjugated(jacobi.sorted(jacobi.v)));
  // Unlike a division by their lengths, QR makes a basis even of columns that are zero or missing.
  const Array basis = like(u, jacobi.w.dtype());
  const Array r = by_columns(a.size(0), u.size(2), a.size(2), basis.dtype());
  factor_qr(basis, r, jacobi.sorted(jacobi.w));
  const Array signs = Array::temporary({a.size(0), 1, u.size(2)}, DType::Float64);
  copy(signs, Array::number(1));
  const Array known = signs.narrowed(2, 0, a.size(2));
  calculate(Function::Copysign, known, {known, diagonal_of(r).parts().without_dims(2).with_dim(1)});
  calculate(Function::Mul, u, {basis, signs});
}

void run_svd(const op::RawSvd& args, Outputs out) {
  const Array a = stacked(args.matrix);
  const Array u = stacked(out[0]);
  const Array vh = stacked(out[2]);
  if (a.size(1) >= a.size(2)) return decompose(u, rows_of(out[1]), vh, a, args.matrix);
  decompose(vh.transposed(), rows_of(out[1]), u.transposed(), a.transposed(), args.matrix);
}

template <class Args>
void copy_value(const Args& a, Outputs out) {
  copy(out[0], a.value);
}

}  // namespace

SAMPAN_GPU_KERNEL(RawEigh, run_eigh);
SAMPAN_GPU_KERNEL(RawSvd, run_svd);
SAMPAN_GPU_KERNEL(RawAsPseudoinverse, copy_value<op::RawAsPseudoinverse>);
SAMPAN_GPU_KERNEL(RawAsSquareRoot, copy_value<op::RawAsSquareRoot>);

}  // namespace sampan::gpu
