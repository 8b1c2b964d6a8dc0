// Reductions, running totals and range checks.

#ifdef KERNEL_reduce
// A team folds `chunk` positions of `folded` for one position of `kept`.
KERNEL {
  ARGUMENTS;
  TEAM(job, kept.count * parts);
  const long place = job % kept.count;
  const long part = job / kept.count;
  const long end = active ? LESSER((part + 1) * chunk, folded.count) : 0;
  C total = identity(fold);
  for (long j = part * chunk + member; j < end; j += width) {
#define TERM(array) \
  C array##_[PACK]; \
  load_pack(at(at(array, kept, place), folded, j), 0, array##_)
    TERM(x);
    TERM(center);
    TERM(factor);
    TERM(scale);
    EACH(e) {
      C term = x_[e];
      if (fold == First) {
        term = term == center_[e] || term != term ? factor_[e] : highest();
      } else {
        if (PRESENT(center)) term -= center_[e];
        if (PRESENT(scale)) term *= scale_[e];
        if (PRESENT(factor)) term *= factor_[e];
        if (fold == Squares) term *= term;
        if (fold == NanSum && term != term) term = 0;
      }
      total = combine(fold, total, term);
    }
  }
  total = ACROSS(fold, total);
  if (leads) store(moved(at(out, kept, place), part * part_step), 0, total / divisor);
}
#endif

#ifdef KERNEL_scan

#if COMPLEX
#define V Z
#define VALUE(real) make(real, 0)
#define GET(array, i) load_complex(array, i, 0)
#define PUT store_complex
#define PLUS sum
#define TIMES product
#else
#define V C
#define VALUE(real) ((C)(real))
#define GET load
#define PUT store
#define PLUS plus
#define TIMES times
#endif

// A thread runs through one chunk of a line. If `summarize`, it leaves only what the chunk does to
// a value: a factor in `gains` and a term in `out`. Else it starts from the last chunk's `carry`.
KERNEL {
  ARGUMENTS;
  ALONG_LINES;
  V value = VALUE(start);
  if (PRESENT(carry) && j > 0) value = GET(LINE(carry), j - 1);
  V gain = VALUE(1);
  for (long k = j * chunk; k < LESSER((j + 1) * chunk, length); ++k) {
    if (PRESENT(factors)) {
      const V factor = GET(LINE(factors), k);
      value = TIMES(value, factor);
      gain = TIMES(gain, factor);
    }
    if (PRESENT(terms)) value = PLUS(value, GET(LINE(terms), k));
    if (!summarize) PUT(LINE(out), k, value);
  }
  if (summarize) {
    PUT(LINE(out), j, value);
    PUT(LINE(gains), j, gain);
  }
}
#endif

#ifdef KERNEL_check_range
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  const C value = load(HERE(x), 0);
  if (value >= load(low, 0) && value <= load(high, 0)) return;
  REPORT(FLOATING ? bits_of_double((double)value) : (long)value, low.bits, high.bits);
}
#endif
