// Loading, storing and combining values of the compute type C: float, double or long.

// A real number is truncated and then wraps. NaN, and what is too large, become the lowest first.
FUNCTION long to_long(C value) {
  return !FLOATING || (value >= (C)-0x1p63 && value < (C)0x1p63) ? (long)value : LEAST_LONG;
}
FUNCTION int to_int(C value) {
  return !FLOATING || (value > (C)-2147483649.0 && value < (C)0x1p31) ? (int)value : -0x7fffffff - 1;
}

#define STORED_TYPES(X)                            \
  X(Float32, float, , (float))                     \
  X(Int64, long, , to_long)                        \
  X(Float64, double, , (double))                   \
  X(Bool, uchar, , 0 !=)                           \
  X(Float16, ushort, from_half, to_half)           \
  X(BFloat16, ushort, from_bfloat, to_bfloat)      \
  X(Int32, int, , to_int)                          \
  X(Int16, short, , (short)to_int)                 \
  X(Int8, schar, , (schar)to_int)                  \
  X(UInt8, uchar, , (uchar)to_int)

FUNCTION C load(Array array, long i) {
  const long place = array.offset + i * array.step;
#define LOAD(Type, T, decode, encode) \
  case Type:                          \
    return (C)decode(((GLOBAL const T*)array.data)[place]);
  switch (array.type) {
    STORED_TYPES(LOAD)
    case RealNumber:
      return (C)double_of(array.bits);
    case WholeNumber:
      return (C)array.bits;
    case Position:
      return (C)(array.bits + place);
  }
  return 0;
}

// An index, whatever C is.
FUNCTION long load_index(Array array, long i) {
  const long place = array.offset + i * array.step;
  if (array.type == Int64) return ((GLOBAL const long*)array.data)[place];
  if (array.type == Int32) return ((GLOBAL const int*)array.data)[place];
  return array.type == Position ? array.bits + place : array.bits;
}

FUNCTION void store_index(Array array, long i, long value) {
  if (PRESENT(array)) ((GLOBAL long*)array.data)[array.offset + i * array.step] = value;
}

FUNCTION void store(Array array, long i, C value) {
  const long place = array.offset + i * array.step;
#define STORE(Type, T, decode, encode)                \
  case Type:                                          \
    ((GLOBAL T*)array.data)[place] = encode(value);   \
    break;
  switch (array.type) { STORED_TYPES(STORE) }
}

// The value as an element of the type holds it.
FUNCTION C rounded(int type, C value) {
#define ROUND(Type, T, decode, encode) \
  case Type:                           \
    return (C)decode((T)(encode(value)));
  switch (type) { STORED_TYPES(ROUND) }
  return value;
}

// Elements i to i + PACK - 1. Where PACK is not 1, the step is 0, or is 1 and they are aligned.
FUNCTION void load_pack(Array array, long i, C* values) {
#if PACK > 1
#define LOAD_PACK(Type, T, decode, encode)                                                \
  case Type: {                                                                            \
    const Pack_##T pack = *(GLOBAL const Pack_##T*)((GLOBAL const T*)array.data + place); \
    EACH(e) values[e] = (C)decode(pack.v[e]);                                             \
    return;                                                                               \
  }
  const long place = array.offset + i;
  if (array.step == 1) {
    switch (array.type) { STORED_TYPES(LOAD_PACK) }
  }
#endif
  EACH(e) values[e] = load(array, i + e);
}

FUNCTION void store_pack(Array array, long i, const C* values) {
#if PACK > 1
#define STORE_PACK(Type, T, decode, encode)                            \
  case Type: {                                                         \
    Pack_##T pack;                                                     \
    EACH(e) pack.v[e] = encode(values[e]);                             \
    *(GLOBAL Pack_##T*)((GLOBAL T*)array.data + array.offset + i) = pack; \
    break;                                                             \
  }
  switch (array.type) { STORED_TYPES(STORE_PACK) }
#else
  store(array, i, values[0]);
#endif
}

// Integers wrap.
FUNCTION C plus(C a, C b) { return FLOATING ? a + b : (C)((ulong)a + (ulong)b); }
FUNCTION C minus(C a, C b) { return FLOATING ? a - b : (C)((ulong)a - (ulong)b); }
FUNCTION C times(C a, C b) { return FLOATING ? a * b : (C)((ulong)a * (ulong)b); }
// NaN wins.
FUNCTION C larger(C a, C b) { return a > b || a != a ? a : b; }
FUNCTION C smaller(C a, C b) { return a < b || a != a ? a : b; }

#if FLOATING
FUNCTION C multiply_add(C a, C b, C c) { return fma(a, b, c); }
FUNCTION C highest(void) { return INFINITE; }
FUNCTION C lowest(void) { return -INFINITE; }
#else
FUNCTION C multiply_add(C a, C b, C c) { return plus(times(a, b), c); }
FUNCTION C highest(void) { return MOST_LONG; }
FUNCTION C lowest(void) { return LEAST_LONG; }
#endif

FUNCTION C identity(int fold) {
  if (fold == Largest) return lowest();
  return fold == Smallest || fold == First ? highest() : (C)(fold == Product);
}

FUNCTION C combine(int fold, C a, C b) {
  if (fold == Largest) return larger(a, b);
  if (fold == Smallest || fold == First) return smaller(a, b);
  return fold == Product ? times(a, b) : plus(a, b);
}

// Gives every member of a team the combination of their values: by shuffles within a warp or
// wavefront, and through shared memory beyond it.
FUNCTION INLINED C across(int fold, C value, int width, LOCAL C* exchange) {
#if LANES > 1
  UNROLL for (int distance = LESSER(width, LANES) / 2; distance > 0; distance /= 2) {
    value = combine(fold, value, SHUFFLE(value, distance));
  }
  if (width <= LANES) return value;
#endif
  const int first = (THREAD & -width) / LANES;
  if (THREAD % LANES == 0) exchange[THREAD / LANES] = value;
  BARRIER();
  if ((THREAD & (width - 1)) == 0) {
    for (int k = 1; k < width / LANES; ++k) value = combine(fold, value, exchange[first + k]);
    exchange[first] = value;
  }
  BARRIER();
  value = exchange[first];
  BARRIER();
  return value;
}
