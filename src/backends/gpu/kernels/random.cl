// Philox4x32-10, with each element taking the same words of the stream as on the CPU.

FUNCTION void philox(ulong seed, ulong stream, ulong block, uint* words) {
  words[0] = (uint)block;
  words[1] = (uint)(block >> 32);
  words[2] = (uint)stream;
  words[3] = (uint)(stream >> 32);
  UNROLL for (uint round = 0; round < 10; ++round) {
    const ulong left = (ulong)words[0] * 0xD2511F53u;
    const ulong right = (ulong)words[2] * 0xCD9E8D57u;
    words[0] = (uint)(right >> 32) ^ words[1] ^ ((uint)seed + round * 0x9E3779B9u);
    words[2] = (uint)(left >> 32) ^ words[3] ^ ((uint)(seed >> 32) + round * 0xBB67AE85u);
    words[1] = (uint)right;
    words[3] = (uint)left;
  }
}

FUNCTION ulong joined(const uint* words) { return words[0] | (ulong)words[1] << 32; }

#if FLOATING

#define PER_BLOCK (SINGLE ? 4 : 2)
#define DIGITS (SINGLE ? 24 : 53)

// The highest `digits` bits of the block's k-th number, as a fraction below 1.
FUNCTION C fraction(const uint* words, int k, int digits) {
  const ulong bits = SINGLE ? (ulong)words[k] << 32 : joined(words + 2 * k % 4);
  return (C)(bits >> (64 - digits)) / (C)((ulong)1 << digits);
}

FUNCTION C draw_real(int draw, const uint* words, int k) {
  if (draw == OpenFraction) return fraction(words, k, DIGITS - 1) + (C)1 / (C)((ulong)1 << DIGITS);
  if (draw != Gaussian) return fraction(words, k, DIGITS);
  // Box and Muller: an even element's bits give a radius, and the next element's an angle.
  const int digits = SINGLE ? 31 : 63;
  const C area = fraction(words, k & ~1, digits) + (C)0.5 / (C)((ulong)1 << digits);
  const C angle = fraction(words, k | 1, DIGITS) * (C)6.283185307179586477;
  return sqrt(-2 * log(area)) * (k % 2 == 0 ? cos(angle) : sin(angle));
}

#else

#define PER_BLOCK 1

FUNCTION ulong high_product(ulong a, ulong b) {
  const ulong mask = 0xffffffffu;
  const ulong first = (a >> 32) * (b & mask) + ((a & mask) * (b & mask) >> 32);
  const ulong second = (a & mask) * (b >> 32) + (first & mask);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

// A 128-bit fraction of a range, where 0 stands for 2^64.
FUNCTION ulong share_of(const uint* words, ulong range) {
  const ulong high = joined(words + 2);
  if (range == 0) return high;
  const ulong low = high * range;
  return high_product(high, range) + (low + high_product(joined(words), range) < low);
}

#endif

#ifdef KERNEL_variates
// Gamma variates of the shapes in x, or with `counts` Poisson or binomial ones.
KERNEL {
  ARGUMENTS;
  const long i = BLOCK * THREADS + THREAD;
  if (i >= count) return;
  uint words[4];
  philox(load_index(key, 0), load_index(key, key_step), i / 2, words);
  ulong state = i % 2 == 0 ? joined(words) : joined(words + 2);
  if (!counts) {
    store(out, i, gamma_variate(&state, load(x, i)));
  } else if (PRESENT(trials)) {
    store(out, i, binomial_variate(&state, load(trials, i), load(x, i)));
  } else {
    store(out, i, poisson_variate(&state, load(x, i)));
  }
}
#endif

#ifdef KERNEL_random
// A thread makes one block. For dropout, `keep` scales the elements of x that stay.
KERNEL {
  ARGUMENTS;
  const long block = BLOCK * THREADS + THREAD;
  if (block * PER_BLOCK >= count) return;
  uint words[4];
  philox(load_index(key, 0), load_index(key, key_step), block, words);
  UNROLL for (int k = 0; k < PER_BLOCK; ++k) {
    const long i = block * PER_BLOCK + k;
    if (i >= count) break;
#if FLOATING
    const C value = draw_real(draw, words, k);
    const C factor = value < p ? 0 : keep;
    store(out, i, draw == Dropout ? load(x, i) * factor : draw == Mask ? value >= p : value);
#else
    store(out, i, (long)((ulong)first + share_of(words, range)));
#endif
  }
}
#endif
