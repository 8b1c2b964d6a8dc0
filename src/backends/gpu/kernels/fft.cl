// One pass of a Stockham transform, for any radix: transforms of length `span` become ones of length
// span * radix. A thread makes one element. Lines of `x` may hold fewer than `total` elements,
// and then the rest are the conjugates of those.

FUNCTION Z element(Array x, long i, long given, long total) {
  const Z z = load_complex(x, i < given ? i : total - i, 0);
  return i < given ? z : make(z.re, -z.im);
}

KERNEL {
  ARGUMENTS;
  ALONG_LINES;
  const long longer = span * radix;
  const long first = j / longer * span + j % span;
  Z result = make(0, 0);
  for (long r = 0, turn = 0; r < radix; ++r, turn = (turn + j) % longer) {
    const Z root = load_complex(roots, turn * (total / longer), 0);
    result = sum(result, scaled(element(LINE(x), first + r * (total / radix), given, total), root));
  }
  store_complex(LINE(out), j, make(result.re * scale, result.im * scale));
}
