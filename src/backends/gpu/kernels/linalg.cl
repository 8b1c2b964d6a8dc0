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
