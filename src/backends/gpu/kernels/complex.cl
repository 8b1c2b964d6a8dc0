// Complex numbers. Both dtypes compute in double, so a complex64 result is rounded once and cannot
// overflow early. A real or bool result is the real part.
#if COMPLEX

typedef struct {
  double re;
  double im;
} Z;

FUNCTION Z make(double re, double im) {
  const Z z = {re, im};
  return z;
}

FUNCTION bool holds_complex(Array array) { return array.type == Complex64 || array.type == Complex128; }

// The two parts of element i, as an array.
FUNCTION Array parts_of(Array array, long i) {
  array.offset = 2 * (array.offset + i * array.step);
  array.step = 1;
  array.type = array.type == Complex64 ? Float32 : Float64;
  return array;
}

FUNCTION Z load_complex(Array array, long i, double imaginary) {
  const bool both = holds_complex(array);
  if (both) array = parts_of(array, i);
  return make(load(array, both ? 0 : i), both ? load(array, 1) : imaginary);
}

FUNCTION void store_complex(Array array, long i, Z z) {
  if (holds_complex(array)) {
    store(parts_of(array, i), 0, z.re);
    store(parts_of(array, i), 1, z.im);
  } else {
    store(array, i, array.type == Bool && z.re == 0 ? z.im : z.re);
  }
}

FUNCTION Z sum(Z a, Z b) { return make(a.re + b.re, a.im + b.im); }
FUNCTION Z negated(Z a) { return make(-a.re, -a.im); }
FUNCTION Z product(Z a, Z b) { return make(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re); }

// A real factor scales each part alone, so that an infinite part does not spoil the other.
FUNCTION Z scaled(Z a, Z factor) {
  return factor.im == 0 ? make(a.re * factor.re, a.im * factor.re) : product(a, factor);
}

// Smith's method, which squares nothing.
FUNCTION Z over(Z a, Z b) {
  if (b.im == 0) return make(a.re / b.re, a.im / b.re);
  if (isinf(b.re) && isinf(b.im)) return make(a.re * 0, a.im * 0);
  if (fabs(b.re) < fabs(b.im)) {
    a = make(a.im, -a.re);
    b = make(b.im, -b.re);
  }
  const double ratio = b.im / b.re;
  const double divisor = fma(b.im, ratio, b.re);
  return make(fma(a.im, ratio, a.re) / divisor, fma(-a.re, ratio, a.im) / divisor);
}

#endif

#ifdef KERNEL_complex

FUNCTION Z exponential(Z z) {
  if (z.im == 0) return make(exp(z.re), z.im);
  // In two halves, since a small cosine may bring a modulus that overflows back into range.
  const double late = z.re > 700 ? exp(z.re / 2) : 1;
  const double early = z.re > 700 ? late : exp(z.re);
  return make(early * cos(z.im) * late, early * sin(z.im) * late);
}

FUNCTION Z logarithm(Z z) {
  const double big = fmax(fabs(z.re), fabs(z.im));
  const double little = fmin(fabs(z.re), fabs(z.im));
  const double modulus = hypot(z.re, z.im);
  const bool near_one = modulus > 0.7 && modulus < 1.4;
  return make(near_one ? log1p(fma(big - 1, big + 1, little * little)) / 2 : log(modulus),
              atan2(z.im, z.re));
}

FUNCTION Z root(Z z) {
  if (isinf(z.im)) return make(INFINITE, z.im);
  if (z.re == 0 && z.im == 0) return make(0, z.im);
  const double unit = fmax(fabs(z.re), fabs(z.im)) > 1e300 ? 0.25 : 1;
  const double big = sqrt((fabs(z.re * unit) + hypot(z.re * unit, z.im * unit)) / 2) / sqrt(unit);
  const double little = fabs(z.im) / (2 * big);
  return z.re >= 0 ? make(big, copysign(little, z.im)) : make(little, copysign(big, z.im));
}

FUNCTION Z hyperbolic_tangent(Z z) {
  const double sine = sin(z.im);
  const double cosine = cos(z.im);
  if (fabs(z.re) > 22) return make(copysign(1.0, z.re), 4 * sine * cosine * exp(-2 * fabs(z.re)));
  const double divisor = sinh(z.re) * sinh(z.re) + cosine * cosine;
  return make(sinh(z.re) * cosh(z.re) / divisor, sine * cosine / divisor);
}

// The circular functions are the hyperbolic ones with the parts exchanged, and the reverse.
FUNCTION Z exchanged(Z z) { return make(z.im, z.re); }

// Kahan's forms, which keep to the branch cuts.
FUNCTION Z inverse_sine(Z z) {
  const Z p = root(make(1 - z.re, -z.im));
  const Z q = root(make(1 + z.re, z.im));
  return make(atan2(z.re, p.re * q.re - p.im * q.im), asinh(p.re * q.im - p.im * q.re));
}

FUNCTION Z inverse_hyperbolic_cosine(Z z) {
  const Z p = root(make(z.re - 1, z.im));
  const Z q = root(make(z.re + 1, z.im));
  return make(asinh(p.re * q.re + p.im * q.im), 2 * atan2(p.im, q.re));
}

FUNCTION Z inverse_hyperbolic_tangent(Z z) {
  const double x = fabs(z.re);
  return make(copysign(log1p(4 * x / ((1 - x) * (1 - x) + z.im * z.im)) / 4, z.re),
              atan2(2 * z.im, (1 - x) * (1 + x) - z.im * z.im) / 2);
}

FUNCTION Z power(Z base, Z exponent) {
  const double whole = exponent.re;
  if (exponent.im != 0 || whole != trunc(whole) || fabs(whole) > 64) {
    if (base.re == 0 && base.im == 0 && whole > 0) return make(0, 0);
    return exponential(product(exponent, logarithm(base)));
  }
  // Repeated squaring keeps small whole powers exact.
  Z result = make(1, 0);
  for (int n = (int)fabs(whole); n != 0; n /= 2, base = product(base, base)) {
    if (n % 2 != 0) result = product(result, base);
  }
  return whole < 0 ? over(make(1, 0), result) : result;
}

FUNCTION Z apply_complex(int function, Z a, Z b, Z c) {
  const Z one = make(1, 0);
  switch (function) {
    case Conjugate: return make(a.re, -a.im);
    case NegatedConjugate: return make(-a.re, a.im);
    case Neg: return negated(a);
    case Add: return sum(a, b);
    case AddScaled: return sum(a, scaled(b, c));
    case Sub: return sum(a, negated(b));
    case SubScaled: return sum(a, negated(scaled(b, c)));
    case Mul: return product(a, b);
    case Divide: return over(a, b);
    case Pow: return power(a, b);
    case Where: return a.re != 0 ? b : c;
    case Eq: return make(a.re == b.re && a.im == b.im, 0);
    case Ne: return make(a.re != b.re || a.im != b.im, 0);
    case Abs: return make(hypot(a.re, a.im), 0);
    case Angle: return make(atan2(a.im, a.re), 0);
    case Exp: return exponential(a);
    case Expm1:
      return make(expm1(a.re) * cos(a.im) - 2 * sin(a.im / 2) * sin(a.im / 2), exp(a.re) * sin(a.im));
    case Log: return logarithm(a);
    case Log1p:
      if (!(hypot(a.re, a.im) < 0.5)) return logarithm(make(1 + a.re, a.im));
      return make(log1p(a.re * (2 + a.re) + a.im * a.im) / 2, atan2(a.im, 1 + a.re));
    case Sqrt: return root(a);
    case Rsqrt: return over(one, root(a));
    case Reciprocal: return over(one, a);
    case Sin: return make(sin(a.re) * cosh(a.im), cos(a.re) * sinh(a.im));
    case Cos: return make(cos(a.re) * cosh(a.im), -sin(a.re) * sinh(a.im));
    case Tan: return exchanged(hyperbolic_tangent(exchanged(a)));
    case Sinh: return make(sinh(a.re) * cos(a.im), cosh(a.re) * sin(a.im));
    case Cosh: return make(cosh(a.re) * cos(a.im), sinh(a.re) * sin(a.im));
    case Asin: return inverse_sine(a);
    case Asinh: return exchanged(inverse_sine(exchanged(a)));
    case Acosh: return inverse_hyperbolic_cosine(a);
    case Acos: {
      const Z turned = inverse_hyperbolic_cosine(a);
      return make(fabs(turned.im), copysign(turned.re, -a.im));
    }
    case Atanh: return inverse_hyperbolic_tangent(a);
    case Atan: return exchanged(inverse_hyperbolic_tangent(exchanged(a)));
    case Exp2: return exponential(scaled(a, make(0.69314718055994530942, 0)));
    case Log2: return scaled(logarithm(a), make(1.4426950408889634074, 0));
    case Log10: return scaled(logarithm(a), make(0.43429448190325182765, 0));
    case Tanh: return hyperbolic_tangent(a);
    case Sigmoid: {
      const Z small = exponential(a.re < 0 ? a : negated(a));
      return over(a.re < 0 ? small : one, sum(one, small));
    }
  }
  return a;
}

// `imaginary` has the imaginary parts of the inputs that are numbers.
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  store_complex(HERE(out), 0,
                apply_complex(function, load_complex(HERE(a), 0, double_of(imaginary[0])),
                              load_complex(HERE(b), 0, double_of(imaginary[1])),
                              load_complex(HERE(c), 0, double_of(imaginary[2]))));
}

#endif
