#include "schema/fft.h"

#include <numeric>

#include "ops/rules.h"
#include "sampan/ops/complex.h"

namespace sampan::op {
namespace {

/// Which side of a transform is real, and so has only half of the other's last dimension.
enum class RealSide : uint8_t { Neither, Input, Output };

struct Kind {
  RealSide real;
  bool inverse;
};

constexpr Kind kFft{RealSide::Neither, false};
constexpr Kind kIfft{RealSide::Neither, true};
constexpr Kind kRfft{RealSide::Input, false};
constexpr Kind kIrfft{RealSide::Output, true};
constexpr Kind kHfft{RealSide::Output, false};
constexpr Kind kIhfft{RealSide::Input, true};

void require_length(SymInt n) {
  SAMPAN_CHECK(n >= 1, RuntimeError, "a transform needs at least one point, but the length is {}",
               n);
}

Layouts layout_along(const Tensor& input, int64_t dim, SymInt length, DType dtype) {
  SAMPAN_CHECK(is_inexact(input.dtype()) && !is_half(input.dtype()), RuntimeError,
               "{} tensors are not supported", input.dtype());
  Shape shape = input.shape();
  shape[wrap_dim(dim, input.dim())] = length;
  return {Layout(shape, dtype)};
}

/// How often each element of half a spectrum appears in the whole, in a shape to multiply it by.
Tensor multiplicity(const Tensor& half, int64_t dim, SymInt n) {
  Shape shape(half.dim() - wrap_dim(dim, half.dim()), 1);
  shape[0] = half.size(dim);
  const Tensor k = view(arange(shape[0], DType::Int64, half.device()), shape);
  return 2 - to(bitwise_or(eq(k, 0), eq(k * 2, n)), real_dtype(half.dtype()));
}

int64_t roots_of(std::optional<std::string_view> norm, bool inverse) {
  const std::string_view name = norm.value_or("backward");
  if (name == "ortho") return 1;
  SAMPAN_CHECK(name == "backward" || name == "forward", RuntimeError,
               "norm must be 'backward', 'forward' or 'ortho', but it is '{}'", name);
  return inverse == (name == "backward") ? 2 : 0;
}

/// Cut, or padded with zeros.
Tensor resized(const Tensor& x, int64_t dim, SymInt length) {
  if (length == x.size(dim)) return x;
  if (length < x.size(dim)) return narrow(x, dim, 0, length);
  Shape shape = x.shape();
  shape[dim] = length - x.size(dim);
  return cat({x, expand(new_zeros(x, {}), shape)}, dim);
}

/// The given dimensions, or else the last `count`.
Ints chosen_dims(const Tensor& input, IntRef given, int64_t count) {
  SAMPAN_CHECK(input.dim() > 0 && (count <= input.dim() || !given.empty()), RuntimeError,
               "a tensor of shape {} has too few dimensions", input.shape());
  Ints dims(given.empty() ? count : 0, 0);
  std::iota(dims.begin(), dims.end(), input.dim() - count);
  for (const int64_t dim : given) dims.push_back(wrap_dim(dim, input.dim()));
  const DimSet without_repeats(dims, input.dim());
  return dims;
}

Tensor transform(Kind kind, const Tensor& input, ShapeRef given_sizes, IntRef given_dims,
                 std::optional<std::string_view> norm) {
  const int64_t roots = roots_of(norm, kind.inverse);
  const Ints dims =
      chosen_dims(input, given_dims, given_sizes.empty() ? input.dim() : std::ssize(given_sizes));
  SAMPAN_CHECK(given_sizes.empty() || given_sizes.size() == dims.size(), RuntimeError,
               "s {} and dim {} must pair up", given_sizes, given_dims);
  Tensor x = is_inexact(input.dtype()) ? input : to(input, get_default_dtype());
  SymInt n = 0;
  for (size_t i = 0; i < dims.size(); ++i) {
    const bool halved = kind.real == RealSide::Output && i + 1 == dims.size();
    n = given_sizes.empty() ? -1 : given_sizes[i];
    if (n == -1) n = halved ? (x.size(dims[i]) - 1) * 2 : x.size(dims[i]);
    require_length(n);
    x = resized(x, dims[i], halved ? n / 2 + 1 : n);
  }

  // The real primitives have one direction each. Conjugating the spectrum gives the other.
  const int64_t last = dims.back();
  if (kind.real == RealSide::Input) {
    x = _rfft(x, last, roots);
    if (kind.inverse) x = conj_physical(x);
  } else if (kind.real == RealSide::Neither) {
    x = _fft(x, last, kind.inverse, roots);
  }
  for (const int64_t dim : IntRef(dims).drop_last(1)) x = _fft(x, dim, kind.inverse, roots);
  if (kind.real != RealSide::Output) return x;
  return _irfft(kind.inverse ? x : conj(x), last, n, roots);
}

template <class Args>
Tensor along_one(Kind kind, const Args& a) {
  if (a.n) require_length(*a.n);
  return transform(kind, a.input, {a.n.value_or(-1)}, {a.dim}, a.norm);
}

/// The first `count` frequencies, of which those from `negative` on are below zero.
template <class Args>
Tensor frequencies(const Args& a, SymInt count, SymInt negative) {
  SAMPAN_CHECK(a.n >= 0, RuntimeError, "n cannot be negative, but it is {}", a.n);
  const DType dtype = a.dtype.value_or(get_default_dtype());
  SAMPAN_CHECK(is_inexact(dtype), RuntimeError, "dtype cannot be {}", dtype);
  const Tensor k = arange(count, DType::Float64, a.device);
  return to(where(lt(k, negative), k, k - a.n) / a.n / a.d, dtype);
}

Tensor rolled_by_half(const Tensor& input, IntRef given, int64_t direction) {
  const Ints dims = chosen_dims(input, given, input.dim());
  Tensor result = input;
  for (const int64_t dim : dims) {
    const SymInt size = input.size(dim);
    const SymInt tail = direction > 0 ? size / 2 : size - size / 2;
    const Tensors parts = split_with_sizes(result, {size - tail, tail}, dim);
    result = cat({parts[1], parts[0]}, dim);
  }
  return result;
}

}  // namespace

Layouts RawFft::infer() const {
  require_length(input.size(dim));
  return layout_along(input, dim, input.size(dim), complex_dtype(input.dtype()));
}

Grads RawFft::derivative(const Backward& b) const { return {_fft(b.grad(), dim, !inverse, roots)}; }

Layouts RawRfft::infer() const {
  SAMPAN_CHECK(!is_complex(input.dtype()), RuntimeError, "expected a real tensor, but got {}",
               input.dtype());
  require_length(input.size(dim));
  return layout_along(input, dim, input.size(dim) / 2 + 1, complex_dtype(input.dtype()));
}

Grads RawRfft::derivative(const Backward& b) const {
  const SymInt n = b.shape(input)[wrap_dim(dim, b.grad().dim())];
  return {_irfft(b.grad() / multiplicity(b.grad(), dim, n), dim, n, roots)};
}

Layouts RawIrfft::infer() const {
  require_length(n);
  SAMPAN_CHECK(input.size(dim) == n / 2 + 1, RuntimeError,
               "a signal of length {} cannot have half a spectrum of length {}", n,
               input.size(dim));
  return layout_along(input, dim, n, real_dtype(input.dtype()));
}

Grads RawIrfft::derivative(const Backward& b) const {
  const Tensor half = _rfft(b.grad(), dim, roots);
  return {half * multiplicity(half, dim, n)};
}

Tensor FftFft::composite() const { return along_one(kFft, *this); }
Tensor FftIfft::composite() const { return along_one(kIfft, *this); }
Tensor FftRfft::composite() const { return along_one(kRfft, *this); }
Tensor FftIrfft::composite() const { return along_one(kIrfft, *this); }
Tensor FftHfft::composite() const { return along_one(kHfft, *this); }
Tensor FftIhfft::composite() const { return along_one(kIhfft, *this); }

Tensor FftFftn::composite() const { return transform(kFft, input, s, dim, norm); }
Tensor FftIfftn::composite() const { return transform(kIfft, input, s, dim, norm); }
Tensor FftRfftn::composite() const { return transform(kRfft, input, s, dim, norm); }
Tensor FftIrfftn::composite() const { return transform(kIrfft, input, s, dim, norm); }
Tensor FftHfftn::composite() const { return transform(kHfft, input, s, dim, norm); }
Tensor FftIhfftn::composite() const { return transform(kIhfft, input, s, dim, norm); }

Tensor FftFft2::composite() const { return transform(kFft, input, s, dim, norm); }
Tensor FftIfft2::composite() const { return transform(kIfft, input, s, dim, norm); }
Tensor FftRfft2::composite() const { return transform(kRfft, input, s, dim, norm); }
Tensor FftIrfft2::composite() const { return transform(kIrfft, input, s, dim, norm); }
Tensor FftHfft2::composite() const { return transform(kHfft, input, s, dim, norm); }
Tensor FftIhfft2::composite() const { return transform(kIhfft, input, s, dim, norm); }

Tensor FftFftfreq::composite() const { return frequencies(*this, n, (n + 1) / 2); }
Tensor FftRfftfreq::composite() const { return frequencies(*this, n / 2 + 1, n + 1); }
Tensor FftFftshift::composite() const { return rolled_by_half(input, dim, 1); }
Tensor FftIfftshift::composite() const { return rolled_by_half(input, dim, -1); }

}  // namespace sampan::op
