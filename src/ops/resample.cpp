#include "schema/resample.h"

#include <cmath>
#include <vector>

#include "ops/spatial.h"
#include "sampan/ops/index.h"
#include "sampan/ops/matrix.h"
#include "sampan/ops/padding.h"
#include "sampan/ops/reduction.h"

namespace sampan::op {
namespace {

/// One term of an interpolation: where it reads, as whole floating-point numbers, and its weight.
struct Tap {
  Tensor position;
  Tensor weight;
};

/// Keys' cubic convolution kernel at distances from 0 up.
Tensor cubic(const Tensor& distance, double a) {
  const Tensor d = clamp(distance, 0, 2);
  return where(lt(d, 1), ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a);
}

std::vector<Tap> taps_around(const Tensor& point, bool is_cubic) {
  const Tensor left = floor(detach(point));
  const Tensor t = point - left;
  if (!is_cubic) return {{left, 1 - t}, {left + 1, t}};
  constexpr double kSharpness = -0.75;
  return {{left - 1, cubic(t + 1, kSharpness)},
          {left, cubic(t, kSharpness)},
          {left + 1, cubic(1 - t, kSharpness)},
          {left + 2, cubic(2 - t, kSharpness)}};
}

/// Taps of a filter that is stretched by `step`, and normalised over the part inside the axis.
std::vector<Tap> smoothing_taps(const Tensor& centre, double step, SymInt size, bool is_cubic) {
  const double stretch = std::max(step, 1.0);
  const double radius = stretch * (is_cubic ? 2 : 1);
  const auto count =
      static_cast<int64_t>(std::min(std::ceil(2 * radius), static_cast<double>(size.value())));
  const Tensor first = clamp(floor(centre - radius + 0.5), 0);
  const Tensor positions =
      unsqueeze(arange(count, centre.dtype(), centre.device()), 1) + unsqueeze(first, 0);
  const Tensor distance = abs(positions + 0.5 - centre) / stretch;
  const Tensor raw =
      where(lt(positions, size), is_cubic ? cubic(distance, -0.5) : clamp(1 - distance, 0), 0);
  const Tensor weights = raw / sum(raw, 0);
  std::vector<Tap> taps;
  taps.reserve(count);
  for (int64_t k = 0; k < count; ++k) {
    taps.push_back({select(positions, 0, k), select(weights, 0, k)});
  }
  return taps;
}

/// Positions as indices inside an axis. The bounds come last as well, since NaN passes the first.
Tensor index_within(const Tensor& position, SymInt size) {
  return clamp(to(clamp(position, -1, size), DType::Int64), 0, size - 1);
}

Tensor resize_along(const ResizeSpatial& a, const Tensor& x, int64_t dim, SymInt size,
                    std::optional<double> scale) {
  const SymInt from = x.size(dim);
  const bool nearest = a.mode.starts_with("nearest");
  if (from == size && (!scale || *scale == 1)) return x;
  // Which neighbour wins a near tie depends on the precision, and PyTorch's is float32.
  const DType dtype = nearest ? DType::Float32 : x.dtype();
  const Tensor places = arange(size, dtype, x.device());
  const auto ratio = [&](SymInt p, SymInt q) { return new_full(places, {}, p) / q; };
  Tensor step = scale ? new_full(places, {}, 1 / *scale) : ratio(from, size);
  if (a.align_corners) step = size > 1 ? ratio(from - 1, size - 1) : ratio(0, 1);
  const Tensor centre = (places + 0.5) * step;
  if (nearest) {
    return index_select(x, dim, index_within(a.mode == "nearest" ? places * step : centre, from));
  }
  const bool is_cubic = a.mode == "cubic";
  std::vector<Tap> taps;
  if (a.antialias) {
    const int64_t inset = a.align_corners ? 1 : 0;
    const double exact = scale && !a.align_corners
                             ? 1 / *scale
                             : static_cast<double>(from.value() - inset) /
                                   static_cast<double>(std::max<int64_t>(size.value() - inset, 1));
    taps = smoothing_taps(a.align_corners ? places * step + 0.5 : centre, exact, from, is_cubic);
  } else {
    const Tensor point = a.align_corners ? places * step : centre - 0.5;
    taps = taps_around(is_cubic ? point : clamp(point, 0), is_cubic);
  }
  Shape along(x.dim() - dim, 1);
  along[0] = size;
  Tensor result;
  for (const Tap& tap : taps) {
    const Tensor read = index_select(x, dim, index_within(tap.position, from));
    const Tensor weight = reshape(tap.weight, along);
    result = result.defined() ? addcmul(result, read, weight) : read * weight;
  }
  return result;
}

/// A pixel coordinate moved into the axis as padding_mode says. With 'zeros' it stays outside.
Tensor confine(const GridSample& a, Tensor point, SymInt size) {
  if (a.padding_mode == "zeros") return point;
  const bool corners = a.align_corners.value_or(false);
  if (a.padding_mode == "reflection" && (size > 1 || !corners)) {
    const SymInt span = corners ? size - 1 : size;
    const double edge = corners ? 0 : -0.5;
    point = span - abs(remainder(point - edge, span * 2) - span) + edge;
  }
  return clamp(point, 0, size - 1);
}

std::vector<Tap> sampling_taps(const GridSample& a, const Tensor& coordinate, SymInt size) {
  const Tensor point = a.align_corners.value_or(false) ? (coordinate + 1) / 2 * (size - 1)
                                                       : ((coordinate + 1) * size - 1) / 2;
  std::vector<Tap> taps;
  if (a.mode == "bicubic") {
    taps = taps_around(point, true);
    for (Tap& tap : taps) tap.position = confine(a, tap.position, size);
  } else if (const Tensor inside = confine(a, point, size); a.mode == "nearest") {
    taps = {{round(detach(inside)), ones_like(inside)}};
  } else {
    taps = taps_around(inside, false);
  }
  for (Tap& tap : taps) {
    tap.weight = where(logical_or(lt(tap.position, 0), ge(tap.position, size)), 0, tap.weight);
    tap.position = index_within(tap.position, size);
  }
  return taps;
}

/// The last three dimensions of `input` cut into `pieces`, which are put in `order` and joined.
Tensor rearrange(const Tensor& input, ShapeRef pieces, IntRef order, ShapeRef joined) {
  const size_t leading = input.shape().size() - 3;
  Shape cut = input.shape().first(leading);
  Shape result = cut;
  cut.append(pieces);
  result.append(joined);
  Ints dims;
  for (size_t i = 0; i < leading; ++i) dims.push_back(static_cast<int64_t>(i));
  for (const int64_t i : order) dims.push_back(static_cast<int64_t>(leading) + i);
  return view(clone(permute(reshape(input, cut), dims), MemoryFormat::Contiguous), result);
}

void check_factor(const Tensor& input, int64_t factor) {
  SAMPAN_CHECK(input.dim() >= 3, RuntimeError, "input needs three dimensions, but has shape {}",
               input.shape());
  per_axis(IntRef(factor), 1, "the factor", 1);
}

/// For each place in a window and each window, its position in the flattened, padded image.
struct Windows {
  Tensor positions;
  Shape margins;
  Shape padded;

  template <class Op>
  Windows(const Op& a, ShapeRef size) {
    const auto kernel = per_axis(a.kernel_size, 2, "kernel_size", 1);
    const auto dilation = per_axis(a.dilation, 2, "dilation", 1);
    const auto padding = per_axis(a.padding, 2, "padding", 0);
    const auto stride = per_axis(a.stride, 2, "stride", 1);
    margins = {padding[1], padding[1], padding[0], padding[0]};
    const auto steps = [&](SymInt count, int64_t by) {
      return arange(count, DType::Int64, a.input.device()) * by;
    };
    Tensors along;
    for (size_t i = 0; i < 2; ++i) {
      padded.push_back(size[i] + 2 * padding[i]);
      const SymInt room = padded[i] - dilation[i] * (kernel[i] - 1) - 1;
      SAMPAN_CHECK(room >= 0, RuntimeError, "a window of {} with dilation {} exceeds size {}",
                   a.kernel_size, a.dilation, size);
      along.push_back(unsqueeze(steps(kernel[i], dilation[i]), 1) +
                      steps(room / stride[i] + 1, stride[i]));
    }
    const Tensor both = unsqueeze(unsqueeze(along[0] * padded[1], 1), 3) + unsqueeze(along[1], 1);
    positions = flatten(flatten(both, 2), 0, 1);
  }
};

}  // namespace

Tensor ResizeSpatial::composite() const {
  const auto axes = static_cast<int64_t>(size.size());
  SAMPAN_CHECK(axes >= 1 && axes <= 3 && input.dim() == axes + 2, ValueError,
               "size {} does not fit an input of shape {}, which is (batch, channels, axes...)",
               size, input.shape());
  const bool nearest = mode == "nearest" || mode == "nearest-exact";
  SAMPAN_CHECK(nearest || mode == "linear" || mode == "cubic", NotImplementedError,
               "there is no mode '{}'", mode);
  SAMPAN_CHECK(!nearest || !(align_corners || antialias), ValueError,
               "mode '{}' takes neither align_corners nor antialias", mode);
  const bool bytes = input.dtype() == DType::UInt8;
  if (!bytes) require_floating(input);
  const std::array scales = {scale0, scale1, scale2};
  Tensor x = nearest ? input : to(input, bytes ? DType::Float32 : compute_dtype(input.dtype()));
  for (int64_t i = axes - 1; i >= 0; --i) {
    SAMPAN_CHECK(size[i] > 0 && input.size(i + 2) > 0 && scales[i].value_or(1) > 0, RuntimeError,
                 "sizes and scales must be positive, but the shape is {} and size is {}",
                 input.shape(), size);
    x = resize_along(*this, x, i + 2, size[i], scales[i]);
  }
  if (bytes && !nearest) x = clamp(round(x), 0, 255);
  x = to(x, input.dtype());
  const MemoryFormat format = suggested_format(input);
  return x.shape() == input.shape() ? clone(x, format) : contiguous(x, format);
}

Tensor GridSample::composite() const {
  require_floating(input);
  const int64_t axes = input.dim() - 2;
  SAMPAN_CHECK((axes == 2 || axes == 3) && grid.dim() == input.dim() && grid.size(-1) == axes &&
                   grid.size(0) == input.size(0) && grid.dtype() == input.dtype(),
               RuntimeError, "a {} grid of shape {} does not fit a {} input of shape {}",
               grid.dtype(), grid.shape(), input.dtype(), input.shape());
  SAMPAN_CHECK(mode == "bilinear" || mode == "nearest" || (mode == "bicubic" && axes == 2),
               ValueError, "there is no mode '{}' for {} axes", mode, axes);
  SAMPAN_CHECK(padding_mode == "zeros" || padding_mode == "border" || padding_mode == "reflection",
               ValueError, "there is no padding_mode '{}'", padding_mode);
  const Tensor points = unsqueeze(flatten(widen(grid), 1, -2), 1);
  std::vector<Tap> taps;
  for (int64_t i = 0; i < axes; ++i) {
    const SymInt size = input.size(i + 2);
    SAMPAN_CHECK(size > 0, RuntimeError, "input of shape {} has an empty axis", input.shape());
    const std::vector<Tap> own = sampling_taps(*this, select(points, -1, axes - 1 - i), size);
    std::vector<Tap> crossed;
    for (const Tap& outer : taps) {
      for (const Tap& tap : own) {
        crossed.push_back({outer.position * size + tap.position, outer.weight * tap.weight});
      }
    }
    taps = i == 0 ? own : crossed;
  }
  const Tensor pixels = flatten(widen(input), 2);
  Tensor result;
  for (const Tap& tap : taps) {
    const Tensor read = gather(pixels, 2, expand(tap.position, {-1, input.size(1), -1}));
    result = result.defined() ? addcmul(result, read, tap.weight) : read * tap.weight;
  }
  return to(unflatten(result, 2, grid.shape().drop_first(1).first(axes)), input.dtype());
}

Tensor AffineGrid::composite() const {
  require_floating(theta, "theta");
  const int64_t axes = static_cast<int64_t>(size.size()) - 2;
  SAMPAN_CHECK((axes == 2 || axes == 3) && theta.dim() == 3 && theta.size(0) == size[0] &&
                   theta.size(1) == axes && theta.size(2) == axes + 1,
               ValueError, "theta of shape {} does not map an output of shape {}", theta.shape(),
               size);
  const Tensor maps = widen(theta);
  const ShapeRef extents = size.drop_first(2);
  Tensors columns;
  for (int64_t i = axes - 1; i >= 0; --i) {
    const SymInt n = extents[i];
    SAMPAN_CHECK(n > 0, ValueError, "size must be positive, but it is {}", size);
    const Tensor line = (arange(n, maps.dtype(), maps.device()) * 2 - (n - 1)) /
                        (align_corners.value_or(false) && n > 1 ? n - 1 : n);
    Shape along(axes - i, 1);
    along[0] = n;
    columns.push_back(expand(reshape(line, along), extents));
  }
  columns.push_back(new_ones(maps, extents));
  const Tensor points = matmul(flatten(stack(columns, -1), 0, -2), transpose(maps, 1, 2));
  return to(unflatten(points, 1, extents), theta.dtype());
}

Tensor PixelShuffle::composite() const {
  const int64_t r = upscale_factor;
  check_factor(input, r);
  SAMPAN_CHECK(input.size(-3) % (r * r) == 0, RuntimeError,
               "the channels of shape {} are not a multiple of {} squared", input.shape(), r);
  const SymInt channels = input.size(-3) / (r * r);
  return rearrange(input, {channels, r, r, input.size(-2), input.size(-1)}, {0, 3, 1, 4, 2},
                   {channels, input.size(-2) * r, input.size(-1) * r});
}

Tensor PixelUnshuffle::composite() const {
  const int64_t r = downscale_factor;
  check_factor(input, r);
  SAMPAN_CHECK(input.size(-2) % r == 0 && input.size(-1) % r == 0, RuntimeError,
               "the height and width of shape {} are not multiples of {}", input.shape(), r);
  const SymInt height = input.size(-2) / r;
  const SymInt width = input.size(-1) / r;
  return rearrange(input, {input.size(-3), height, r, width, r}, {0, 2, 4, 1, 3},
                   {input.size(-3) * (r * r), height, width});
}

Tensor ChannelShuffle::composite() const {
  check_factor(input, groups);
  SAMPAN_CHECK(input.size(1) % groups == 0, RuntimeError,
               "the channels of shape {} do not make {} groups", input.shape(), groups);
  const Tensor mixed = transpose(unflatten(input, 1, {groups, input.size(1) / groups}), 1, 2);
  return view(clone(mixed, MemoryFormat::Contiguous), input.shape());
}

Tensor Im2col::composite() const {
  const Windows windows(*this, with_batch(input, 2).shape().drop_first(2));
  const Tensor taken =
      index_select(flatten(pad(input, windows.margins), -2), -1, flatten(windows.positions));
  return flatten(unflatten(taken, -1, windows.positions.shape()), -3, -2);
}

Tensor Col2im::composite() const {
  const Tensor x = with_batch(input, 1);
  const Windows windows(*this, per_axis(output_size, 2, "output_size", 1));
  const SymInt area = windows.positions.size(0);
  SAMPAN_CHECK(x.size(1) % area == 0 && x.size(2) == windows.positions.size(1), RuntimeError,
               "input of shape {} does not hold {} windows of {} elements", input.shape(),
               windows.positions.size(1), area);
  const Tensor values = widen(reshape(x, {x.size(0), x.size(1) / area, area * x.size(2)}));
  const Tensor sums = index_add(
      new_zeros(values, {x.size(0), values.size(1), windows.padded[0] * windows.padded[1]}), 2,
      flatten(windows.positions), values);
  Shape crops;
  for (const SymInt margin : windows.margins) crops.push_back(-margin);
  const Tensor images = to(pad(unflatten(sums, 2, windows.padded), crops), input.dtype());
  return input.dim() == 3 ? images : squeeze(images, {0});
}

}  // namespace sampan::op
