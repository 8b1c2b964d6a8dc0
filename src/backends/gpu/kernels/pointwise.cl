// The pointwise functions of real numbers. A truth value is 0 or 1.

#if FLOATING

// Whether a division that truncated, and left this remainder, rounded up.
FUNCTION bool rounded_up(C rest, C b) { return b < 0 ? rest > 0 : rest < 0; }

// Not floor(a / b), whose division can round up to a whole number, as 1.0 / 0.1 does.
FUNCTION C floor_divide(C a, C b) {
  if (b == 0) return a / b;
  const C rest = fmod(a, b);
  const C nearly_whole = (a - rest) / b - rounded_up(rest, b);
  const C below = floor(nearly_whole);
  return copysign(below + (nearly_whole - below > (C)0.5), copysign((C)1, a) * b);
}

FUNCTION C floor_remainder(C a, C b) {
  const C rest = fmod(a, b);
  return copysign(rounded_up(rest, b) ? rest + b : rest, b);
}

// factor * cost, and 0 for a factor of 0 even if the cost is infinite.
FUNCTION C charge(C factor, C cost) { return factor == 0 && isinf(cost) ? 0 : factor * cost; }

FUNCTION C apply_own(int function, C a, C b, C c, C d) {
  if (function >= 256) return b * activation_derivative(function % 256, function / 256, a, c);
  switch (function) {
    case Divide: return a / b;
    case FloorDivide: return floor_divide(a, b);
    case TruncDivide: return trunc(a / b);
    case Remainder: return floor_remainder(a, b);
    case Fmod: return fmod(a, b);
    case Pow: return pow(a, b);
    case Neg: return -a;
    case Abs: return fabs(a);
    case Floor: return floor(a);
    case Ceil: return ceil(a);
    case Trunc: return trunc(a);
    case Round: return rint(a);
    case Exp: return exp(a);
    case Expm1: return expm1(a);
    case Log: return log(a);
    case Log1p: return log1p(a);
    case Sqrt: return sqrt(a);
    case Rsqrt: return 1 / sqrt(a);
    case Reciprocal: return 1 / a;
    case Sin: return sin(a);
    case Cos: return cos(a);
    case Tan: return tan(a);
    case Asin: return asin(a);
    case Acos: return acos(a);
    case Atan: return atan(a);
    case Sinh: return sinh(a);
    case Cosh: return cosh(a);
    case Asinh: return asinh(a);
    case Acosh: return acosh(a);
    case Atanh: return atanh(a);
    case Exp2: return exp2(a);
    case Log2: return log2(a);
    case Log10: return log10(a);
    case Lgamma: return lgamma(a);
    case Atan2: return atan2(a, b);
    case Hypot: return hypot(a, b);
    case Copysign: return copysign(a, b);
    case Erf: return erf(a);
    case Erfc: return erfc(a);
    case Sigmoid: return sigmoid(a);
    case Tanh: return tanh(a);
    case Silu:
    case Gelu:
    case GeluTanh: return activate(function, a);
    case LeakyRelu: return a > 0 ? a : a * b;
    case Elu: return a > 0 ? a : b * expm1(a);
    case Softplus: return a * b > c ? a : softplus(a * b) / b;
    case Hardsigmoid: return hardsigmoid(a);
    case Hardswish: return gated(a, hardsigmoid(a));
    case MaskOutside: return b <= c || b >= d ? 0 : a;
    case LogLoss: return charge(b, smaller(-log(a), 100)) + charge(c, smaller(-log1p(-a), 100));
    case LogitLoss: return charge(b, softplus(-a)) + charge(c, softplus(a));
  }
  return a;
}

#else

// Neither a divisor of 0, whose result is unspecified, nor one of -1 may trap.
FUNCTION C quotient(C a, C b) { return b == 0 || b == -1 ? times(a, b) : a / b; }
FUNCTION C trunc_remainder(C a, C b) { return minus(a, times(quotient(a, b), b)); }
FUNCTION bool rounded_up(C rest, C b) { return rest != 0 && (rest ^ b) < 0; }

FUNCTION C common_divisor(C a, C b) {
  while (b != 0) {
    const C rest = trunc_remainder(a, b);
    a = b;
    b = rest;
  }
  return a < 0 ? minus(0, a) : a;
}

FUNCTION C integer_power(C base, C exponent) {
  if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent % 2 == 0 ? 1 : base;
  C result = 1;
  for (; exponent > 0; exponent /= 2, base = times(base, base)) {
    if (exponent % 2 != 0) result = times(result, base);
  }
  return result;
}

FUNCTION C apply_own(int function, C a, C b, C c, C d) {
  switch (function) {
    case FloorDivide: return quotient(a, b) - rounded_up(trunc_remainder(a, b), b);
    case TruncDivide: return quotient(a, b);
    case Remainder: return trunc_remainder(a, b) + (rounded_up(trunc_remainder(a, b), b) ? b : 0);
    case Fmod: return trunc_remainder(a, b);
    case Pow: return integer_power(a, b);
    case Gcd: return common_divisor(a, b);
    case LogicalNot: return a == 0;
    case BitwiseNot: return ~a;
    case BitwiseAnd: return a & b;
    case BitwiseOr: return a | b;
    case BitwiseXor: return a ^ b;
    case LeftShift: return b < 0 || b > 63 ? 0 : (C)((ulong)a << b);
    case RightShift: return a >> (b < 0 || b > 63 ? 63 : b);
    case Neg: return minus(0, a);
    case Abs: return a < 0 ? minus(0, a) : a;
  }
  return a;
}

#endif

FUNCTION C apply(int function, C a, C b, C c, C d) {
  switch (function) {
    case Add: return plus(a, b);
    case AddScaled: return multiply_add(c, b, a);
    case Sub: return minus(a, b);
    case SubScaled: return multiply_add(minus(0, c), b, a);
    case Mul: return times(a, b);
    case Maximum: return larger(a, b);
    case Minimum: return smaller(a, b);
    case Clamp: return smaller(larger(a, b), c);
    case Where: return a != 0 ? b : c;
    case Eq: return a == b;
    case Ne: return a != b;
    case Lt: return a < b;
    case Le: return a <= b;
    case Sign: return (a > 0) - (a < 0);
    case Relu: return larger(a, 0);
  }
  return apply_own(function, a, b, c, d);
}

#ifdef KERNEL_pointwise
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  READ(a);
  READ(b);
  READ(c);
  READ(d);
  EACH(e) a_[e] = apply(function, a_[e], b_[e], c_[e], d_[e]);
  WRITE(out, a_);
}
#endif
