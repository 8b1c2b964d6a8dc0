// Reading and writing at indices, and the sorting that makes writes repeatable.

#ifdef KERNEL_take
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  const long given = load_index(HERE(index), 0);
  const long place = wraps && given < 0 ? given + size : given;
  const long skipped = load_index(HERE(earlier), 0);
  const bool inside = place >= 0 && place < size;
  if (!inside && dim >= 0) REPORT(given, dim, size);
  store(HERE(out), 0,
        inside && skipped >= 0 ? load(moved(HERE(source), place * stride + skipped), 0) : missing);
}
#endif

#ifdef KERNEL_put
// `order` sorts each line of keys, and the first thread of each run of equal keys does the run.
KERNEL {
  ARGUMENTS;
  ALONG_LINES;
  const Array own_keys = LINE(keys);
  const Array own_order = LINE(order);
  const long key = load_index(own_keys, load_index(own_order, j));
  if (key < 0 || (j > 0 && load_index(own_keys, load_index(own_order, j - 1)) == key)) return;
  const Array target = moved(LINE(out), key);
  C value = accumulate ? load(target, 0) : 0;
  for (long k = j; k < length; ++k) {
    const long from = load_index(own_order, k);
    if (load_index(own_keys, from) != key) break;
    const C next = load(LINE(values), from);
    value = accumulate ? combine(fold, value, next) : next;
  }
  store(target, 0, value);
}
#endif

// NaN is largest, and ties go by place.
FUNCTION bool precedes(C a, long a_place, C b, long b_place, int descending) {
  if (a == b || (a != a && b != b)) return a_place < b_place;
  return (a < b || b != b) != descending;
}

#ifdef KERNEL_rank
// A step of a merge sort in which each element finds its own place. Without an `order` it counts
// within its run of keys; with one, it searches the sorted run that its own is merged with.
KERNEL {
  ARGUMENTS;
  ALONG_LINES;
  const Array own_keys = LINE(keys);
  const Array own_order = LINE(order);
  const long self = PRESENT(order) ? load_index(own_order, j) : j;
  const C key = load(own_keys, self);
  const long start = j / span * span;
  long place = start;
  if (PRESENT(order)) {
    const long other = LESSER(start ^ span, length);
    long low = other;
    for (long high = LESSER(other + span, length); low < high;) {
      const long middle = (low + high) / 2;
      const long rival = load_index(own_order, middle);
      if (precedes(load(own_keys, rival), rival, key, self, descending)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place = (start & ~span) + (j - start) + (low - other);
  } else {
    for (long k = start; k < LESSER(start + span, length); ++k) {
      place += precedes(load(own_keys, k), k, key, self, descending);
    }
  }
  if (place < wanted) store_index(LINE(out), place, self);
}
#endif

#ifdef KERNEL_search
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  const C target = load(HERE(targets), 0);
  long low = 0;
  for (long high = size; low < high;) {
    const long middle = (low + high) / 2;
    if (precedes(load(moved(HERE(sorted), middle * stride), 0), 0, target, right, 0)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  store_index(HERE(out), 0, low);
}
#endif

#ifdef KERNEL_running_extreme
KERNEL {
  ARGUMENTS;
  ALONG_LINES;
  C best = load(LINE(x), 0);
  for (long k = 0, place = 0; k < length; ++k) {
    const C value = load(LINE(x), k);
    if (value != value || (largest ? value >= best : value <= best)) {
      best = value;
      place = k;
    }
    store_index(LINE(out), k, place);
  }
}
#endif
