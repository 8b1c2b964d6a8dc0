// Factoring and solving, with a block to each matrix of a batch. Real and complex matrices alike
// compute as complex doubles.

#define CELL(matrix, i, j) load_complex(moved(matrix, (i) * matrix##_steps[0] + (j) * matrix##_steps[1]), 0, 0)
#define SET(matrix, i, j, z) store_complex(moved(matrix, (i) * matrix##_steps[0] + (j) * matrix##_steps[1]), 0, z)
#define SHARE(i, first, end) for (long i = (first) + THREAD; i < (end); i += THREADS)
#define OWN_MATRIX(array) const Array array = at(all_##array, batches, BLOCK)

#ifdef KERNEL_factor
// With `pivots` this is LU with partial pivoting, and without, the lower Cholesky factor.
KERNEL {
  ARGUMENTS;
  SHARED C exchange[THREADS / LANES];
  const int width = THREADS;
  OWN_MATRIX(x);
  OWN_MATRIX(out);
  OWN_MATRIX(pivots);
  const bool is_lu = PRESENT(pivots);
  C spoiled = 0;
  SHARE(n, 0, rows * columns) {
    const Z z = is_lu || n / columns >= n % columns ? CELL(x, n / columns, n % columns) : make(0, 0);
    SET(out, n / columns, n % columns, z);
    if (is_lu) spoiled += z.re * 0 + z.im * 0;
  }
  spoiled = ACROSS(Sum, spoiled);
  for (long k = 0; k < LESSER(rows, columns); ++k) {
    GLOBAL_BARRIER();
    C best = 0;
    C row = k;
    SHARE(i, k, is_lu ? rows : 0) {
      const Z z = CELL(out, i, k);
      if (fabs(z.re) + fabs(z.im) > best) {
        best = fabs(z.re) + fabs(z.im);
        row = i;
      }
    }
    const C top = ACROSS(Largest, best);
    const long chosen = (long)ACROSS(Smallest, best == top ? row : rows);
    Z pivot = CELL(out, chosen, k);
    if (!is_lu) pivot = make(sqrt(pivot.re), 0);
    GLOBAL_BARRIER();
    if (THREAD == 0) store(pivots, k, chosen + 1);
    SHARE(j, 0, chosen != k ? columns : 0) {
      const Z z = CELL(out, k, j);
      SET(out, k, j, CELL(out, chosen, j));
      SET(out, chosen, j, z);
    }
    GLOBAL_BARRIER();
    SHARE(i, k, is_lu && top == 0 ? 0 : rows) SET(out, i, k, i == k ? pivot : over(CELL(out, i, k), pivot));
    GLOBAL_BARRIER();
    const long side = rows - k - 1;
    SHARE(n, 0, side * (columns - k - 1)) {
      // Neighbouring threads take neighbours in memory, and only LU's are column-major.
      const long i = k + 1 + (is_lu ? n % side : n / side);
      const long j = k + 1 + (is_lu ? n / side : n % side);
      if (!is_lu && j > i) continue;
      Z right = is_lu ? CELL(out, k, j) : CELL(out, j, k);
      if (!is_lu) right.im = -right.im;
      SET(out, i, j, sum(CELL(out, i, j), negated(product(CELL(out, i, k), right))));
    }
  }
  GLOBAL_BARRIER();
  SHARE(n, 0, spoiled != 0 ? rows * columns : 0) SET(out, n / columns, n % columns, make(spoiled, spoiled));
}
#endif

#ifdef KERNEL_substitute
// Overwrites `out` with the solution for the lower triangle of x.
KERNEL {
  ARGUMENTS;
  OWN_MATRIX(x);
  OWN_MATRIX(out);
  for (long k = 0; k < rows; ++k) {
    SHARE(j, 0, unit ? 0 : columns) SET(out, k, j, over(CELL(out, k, j), CELL(x, k, k)));
    GLOBAL_BARRIER();
    SHARE(n, (k + 1) * columns, rows * columns) {
      const long i = n / columns;
      const long j = n % columns;
      SET(out, i, j, sum(CELL(out, i, j), negated(product(CELL(x, i, k), CELL(out, k, j)))));
    }
    GLOBAL_BARRIER();
  }
}
#endif

#ifdef KERNEL_exchange
// Makes the exchanges of `pivots` in each line, or undoes them.
KERNEL {
  ARGUMENTS;
  ALONG_LINES;
  for (long turn = 0; turn < turns; ++turn) {
    const long k = undoes ? turns - 1 - turn : turn;
    const long other = load_index(LINE(pivots), k) - 1;
    if (other < 0 || other >= length) {
      REPORT(other + 1, length, 0);
      return;
    }
    const Z z = load_complex(LINE(out), k, 0);
    store_complex(LINE(out), k, load_complex(LINE(out), other, 0));
    store_complex(LINE(out), other, z);
  }
}
#endif

#ifdef KERNEL_first_failure
// The place, from 1, of a line's first zero, or with `positive` of its first element that is not
// positive and finite; else 0.
KERNEL {
  ARGUMENTS;
  ALONG_LINES;
  long found = 0;
  for (long k = length; k > 0; --k) {
    const Z z = load_complex(LINE(x), k - 1, 0);
    if (positive ? !(z.re > 0 && z.re < INFINITE) : z.re == 0 && z.im == 0) found = k;
  }
  store(LINE(out), 0, found);
}
#endif

// For the kernels that give a team to each column.
#define SHARE_OF(j, count) for (long j = member; active && j < (count); j += width)
#define ENTRY(column, j) load_complex(column, j, 0)
FUNCTION Z conjugate(Z z) { return make(z.re, -z.im); }
FUNCTION Z shrunk(Z z, double by) { return make(z.re / by, z.im / by); }
FUNCTION double squared(Z z) { return z.re * z.re + z.im * z.im; }

#ifdef KERNEL_reflect
// LAPACK's reflection 1 - tau u u^H, whose adjoint takes x to (beta, 0, ...). That adjoint is
// applied to y if there is a `head`, and otherwise the reflection itself.
KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  const Array source = LINE(x);
  const Array target = LINE(y);
  C top = 0;
  SHARE_OF(j, length) top = fmax(top, fmax(fabs(ENTRY(source, j).re), fabs(ENTRY(source, j).im)));
  top = ACROSS(Largest, top);
  if (top == 0) top = 1;
  C tail = 0;
  SHARE_OF(j, length) tail += j == 0 ? 0 : squared(shrunk(ENTRY(source, j), top));
  tail = ACROSS(Sum, tail);

  const Z first = shrunk(ENTRY(source, 0), top);
  const bool is_clear = tail == 0 && first.im == 0;
  const C beta = is_clear ? first.re : -copysign(sqrt(squared(first) + tail), first.re);
  const Z gain = over(make(1, 0), make(first.re - beta, first.im));
  const bool is_source = PRESENT(head) && load_index(LINE(place), 0) == 0;
  const long count = is_clear || is_source ? 0 : length;
#define U(j) (j == 0 ? make(1, 0) : product(shrunk(ENTRY(source, j), top), gain))
  Z along = make(0, 0);
  SHARE_OF(j, count) along = sum(along, product(conjugate(U(j)), ENTRY(target, j)));
  along.re = ACROSS(Sum, along.re);
  along.im = ACROSS(Sum, along.im);
  const Z tau = shrunk(make(beta - first.re, -first.im), beta);
  along = negated(product(along, PRESENT(head) ? conjugate(tau) : tau));
  SHARE_OF(j, count) store_complex(target, j, sum(ENTRY(target, j), product(U(j), along)));
  if (leads && is_source) store_complex(LINE(head), 0, make(beta * top, 0));
}
#endif

#ifdef KERNEL_rotate
// One turn of a round robin among the columns of w and v, which are contiguous. A team makes a pair
// orthogonal, or for `hermitian` clears their element of v^H w, and notes their `values`. The
// matrix has been scaled to about 1.
FUNCTION void rotate_row(Array p, Array q, long j, double cosine, Z sine) {
  const Z a = ENTRY(p, j);
  const Z b = ENTRY(q, j);
  store_complex(p, j, sum(scaled(a, make(cosine, 0)), negated(product(b, conjugate(sine)))));
  store_complex(q, j, sum(scaled(b, make(cosine, 0)), product(a, sine)));
}

KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  // The last column sits still. Of an odd number there is none, and its partner rests.
  const long moving = (columns - 1) | 1;
  const long seat = load_index(LINE(pair), 0);
  const long p = (turn + seat) % moving;
  const long q = seat == 0 ? moving : (turn + moving - seat) % moving;
  const bool rests = q == columns;
  const Array wp = moved(LINE(w), p * length);
  const Array wq = moved(LINE(w), (rests ? p : q) * length);
  const Array vp = moved(LINE(v), p * columns);
  const Array vq = moved(LINE(v), (rests ? p : q) * columns);

  // The two diagonal elements, the parts of the one between, and the size of its rounding.
  C sums[5] = {0};
  SHARE_OF(j, length) {
    const Z a = ENTRY(wp, j);
    const Z b = ENTRY(wq, j);
    const Z left = conjugate(hermitian ? ENTRY(vp, j) : a);
    const Z right = conjugate(hermitian ? ENTRY(vq, j) : b);
    const Z twice = sum(product(left, b), conjugate(product(right, a)));
    sums[0] += product(left, a).re;
    sums[1] += product(right, b).re;
    sums[2] += twice.re / 2;
    sums[3] += twice.im / 2;
    sums[4] += squared(a) + squared(b);
  }
  for (int k = 0; k < 5; ++k) sums[k] = ACROSS(Sum, sums[k]);

  if (leads) store(moved(LINE(values), p), 0, hermitian ? sums[0] : sqrt(sums[0]));
  if (leads && !rests) store(moved(LINE(values), q), 0, hermitian ? sums[1] : sqrt(sums[1]));
  const C between = hypot(sums[2], sums[3]);
  // What is left of a dependent column shrinks with every sweep, and is never orthogonal.
  const bool is_lost = hermitian ? between < 1e-60 : fmin(sums[0], sums[1]) < 1e-120;
  // Well within the tolerance a rotation still gains accuracy, but calls for no further sweep.
  const C allowed = tolerance * sqrt(hermitian ? sums[4] : sums[0] * sums[1]);
  if (rests || is_lost || between <= allowed / 16) return;
  const C ratio = (sums[1] - sums[0]) / (2 * between);
  const C tangent = copysign(1 / (fabs(ratio) + hypot(1.0, ratio)), ratio);
  const C cosine = 1 / hypot(1.0, tangent);
  const Z sine = scaled(shrunk(make(sums[2], sums[3]), between), make(cosine * tangent, 0));
  SHARE_OF(j, length) rotate_row(wp, wq, j, cosine, sine);
  SHARE_OF(j, PRESENT(v) ? columns : 0) rotate_row(vp, vq, j, cosine, sine);
  if (leads && between > allowed) store(LINE(changed), 0, 1);
}
#endif
