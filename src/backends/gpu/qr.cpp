// QR by Householder reflections, with a launch for each.
#include <algorithm>

#include "backends/gpu/matrices.h"
#include "schema/linalg.h"

namespace sampan::gpu {
namespace {

/// Applies to the columns of `target` the reflection that clears `column` below its first element.
/// With a `head`, that column is the target's first, and stays: what it would start with goes
/// there.
void reflect(const Array& target, const Array& column, const Array& head = {}) {
  Launch launch("complex linalg", "reflect", DType::Complex128, target.sizes,
                {{"y", target},
                 {"x", column},
                 {"head", head},
                 {"place", Array::positions(target.size(2), {1})}});
  launch.run_teams(1);
}

/// `work` is the matrices, followed by zeros if q is wider.
void factor_by_vendor(SolverLibrary& solver, const Array& q, const Array& r, const Array& work) {
  const Array a = work.narrowed(2, 0, r.size(2));
  const Array factors = Array::temporary({a.size(0), std::min(a.size(1), a.size(2))}, a.dtype());
  solver.solve({SolverLibrary::Routine::Qr, a, factors});
  copy(r, a.narrowed(1, 0, r.size(1)));
  if (!q.present()) return;
  const Array basis = work.narrowed(2, 0, q.size(2));
  solver.solve({SolverLibrary::Routine::FormQ, basis, factors});
  copy(q, basis);
}

void factor_ourselves(const Array& q, const Array& r, const Array& work) {
  const Array diagonal = diagonal_of(r);
  const Array heads = Array::temporary(diagonal.sizes, r.dtype());
  const auto rest = [](const Array& m, int64_t k) { return columns_from(rows_from(m, k), k); };
  const auto column = [&](int64_t k) { return rest(work, k).narrowed(2, 0, 1); };
  for (int64_t k = 0; k < heads.size(1); ++k) {
    reflect(rest(work, k), column(k), heads.narrowed(1, k, 1).padded(1));
  }
  copy(r, work.narrowed(1, 0, r.size(1)));
  copy(diagonal, heads);
  if (!q.present()) return;
  fill_identity(q);
  for (int64_t k = heads.size(1); k-- > 0;) reflect(rest(q, k), column(k));
}

void run_qr(const op::RawQr& a, Outputs out) {
  factor_qr(stacked(out[0]), stacked(out[1]), stacked(a.matrix));
}

}  // namespace

void factor_qr(const Array& q, const Array& r, const Array& matrices) {
  if (matrices.count() == 0) return q.present() ? fill_identity(q) : void();
  SolverLibrary* const solver = solver_for(matrices);
  const int64_t columns = matrices.size(2);
  const int64_t room = solver != nullptr && q.present() ? std::max(columns, q.size(2)) : columns;
  const Array work = by_columns(matrices.size(0), matrices.size(1), room, matrices.dtype());
  const Array peaks = peaks_of(matrices);
  copy_finite(work.narrowed(2, 0, columns), matrices, peaks);
  copy(columns_from(work, columns), Array::number(0));
  solver != nullptr ? factor_by_vendor(*solver, q, r, work) : factor_ourselves(q, r, work);
  if (q.present()) spoil(q, peaks);
  spoil(r, peaks);
  keep_lower(r.transposed(), r.transposed());
}

SAMPAN_GPU_KERNEL(RawQr, run_qr);

}  // namespace sampan::gpu
