// Sliding windows over three axes: pooling, and the parts of convolution that are not products.
// Windows, of which there are `count`, slide over an image of `size`. `steps` are the source's.

#define AXES(d) UNROLL for (int d = 0; d < 3; ++d)

FUNCTION void unflatten(long flat, const long* sizes, long* point) {
  point[2] = flat % sizes[2];
  point[1] = flat / sizes[2] % sizes[1];
  point[0] = flat / sizes[2] / sizes[1];
}

#define POINT(name, flat, sizes) \
  long name[3];                  \
  unflatten(flat, sizes, name)
#define DOT(a, b) (a[0] * b[0] + a[1] * b[1] + a[2] * b[2])
// Runs `point` from `first` up to `end`, in row-major order.
#define BOX(point, first, end)                                 \
  long point[3];                                               \
  for (point[0] = first[0]; point[0] < end[0]; ++point[0])     \
    for (point[1] = first[1]; point[1] < end[1]; ++point[1])   \
      for (point[2] = first[2]; point[2] < end[2]; ++point[2])
#define TAPS(tap)                   \
  const long origin[3] = {0, 0, 0}; \
  BOX(tap, origin, extent)
#define FLAT(point, sizes) ((point[0] * sizes[1] + point[1]) * sizes[2] + point[2])

// Sets `pixel` to where a window's tap falls, and `inside` to whether that is in the image.
#define UNDER(window, tap)                                                 \
  long pixel[3];                                                           \
  bool inside = true;                                                      \
  AXES(d) {                                                                \
    pixel[d] = window[d] * stride[d] - padding[d] + tap[d] * dilation[d];  \
    inside = inside && pixel[d] >= 0 && pixel[d] < size[d];                \
  }

#ifdef KERNEL_unfold
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  POINT(window, load_index(HERE(windows), 0), count);
  POINT(tap, load_index(HERE(taps), 0), extent);
  UNDER(window, tap);
  store(HERE(out), 0, inside ? load(moved(HERE(source), DOT(pixel, steps)), 0) : 0);
}
#endif

#ifdef KERNEL_depthwise
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  POINT(window, load_index(HERE(windows), 0), count);
  const Array image = HERE(source);
  const Array filter = HERE(weight);
  C total = 0;
  TAPS(tap) {
    UNDER(window, tap);
    if (inside) {
      total = fma(load(moved(image, DOT(pixel, steps)), 0),
                  load(moved(filter, FLAT(tap, extent) * weight_step), 0), total);
    }
  }
  store(HERE(out), 0, total + load(HERE(bias), 0));
}
#endif

#ifdef KERNEL_fold
// Each pixel gathers from the windows that cover it, in each of `channels` channels of the source.
// The source's and the weight's steps are those from channel to channel and from tap to tap.
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  POINT(pixel, load_index(HERE(pixels), 0), size);
  const Array image = HERE(source);
  const Array filter = HERE(weight);
  C total = 0;
  TAPS(tap) {
    long window[3];
    bool inside = true;
    AXES(d) {
      const long start = pixel[d] + padding[d] - tap[d] * dilation[d];
      window[d] = start / stride[d];
      inside = inside && start >= 0 && start % stride[d] == 0 && window[d] < count[d];
    }
    const long flat = FLAT(tap, extent);
    for (long c = 0; inside && c < channels; ++c) {
      total = fma(load(moved(image, DOT(window, steps) + c * source_steps[0] + flat * source_steps[1]), 0),
                  load(moved(filter, c * weight_steps[0] + flat * weight_steps[1]), 0), total);
    }
  }
  store(HERE(out), 0, total + load(HERE(bias), 0));
}
#endif

#ifdef KERNEL_depthwise_weight
// A team sums one tap's products over the windows of one image.
KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  POINT(tap, load_index(LINE(taps), 0), extent);
  const Array image = LINE(source);
  C total = 0;
  SHARE_OF_LINE(j) {
    FETCH(grad, j);
    EACH(e) {
      POINT(window, j + e, count);
      UNDER(window, tap);
      if (inside) total = fma(load(moved(image, DOT(pixel, steps)), 0), grad_[e], total);
    }
  }
  total = ACROSS(Sum, total);
  if (leads) store(LINE(out), 0, total);
}
#endif

// The taps of a pooling window that lie in the image, as in core/window.h: `taps` of them from
// `first`. `area` also counts those on padding if `with_padding`. Adaptive windows have no extent.
#define POOL_WINDOW(window)                                                                     \
  long first[3];                                                                                \
  long taps[3];                                                                                 \
  long area = 1;                                                                                \
  AXES(d) {                                                                                     \
    const long start = window[d] * stride[d] - padding[d];                                      \
    const long skipped = taps_before(0, start, extent[d], dilation[d]);                         \
    first[d] = adaptive ? size[d] * window[d] / count[d] : start + skipped * dilation[d];       \
    taps[d] = adaptive ? (size[d] * (window[d] + 1) + count[d] - 1) / count[d] - first[d]       \
                       : taps_before(size[d], start, extent[d], dilation[d]) - skipped;         \
    area *= with_padding ? taps_before(size[d] + padding[d], start, extent[d], dilation[d]) : taps[d]; \
  }

FUNCTION long taps_before(long position, long start, long extent, long dilation) {
  return LESSER(extent, (GREATER(position - start, 0) + dilation - 1) / dilation);
}

#ifdef KERNEL_pool
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  POINT(window, load_index(HERE(places), 0), count);
  POOL_WINDOW(window);
  const Array image = HERE(source);
  const long origin[3] = {0, 0, 0};
  C result = identity(fold);
  C row = 0;
  long chosen = -1;
  BOX(tap, origin, taps) {
    long pixel[3];
    AXES(d) pixel[d] = first[d] + tap[d] * dilation[d];
    const C value = load(moved(image, DOT(pixel, steps)), 0);
    if (fold == Sum) {
      // Row by row, which bounds the rounding error of a large window.
      row = tap[2] == 0 ? value : row + value;
      if (tap[2] == taps[2] - 1) result += row;
    } else if (chosen < 0 || value > result || value != value) {
      result = value;
      chosen = FLAT(pixel, size);
    }
  }
  store(HERE(out), 0, fold == Sum ? result / (divisor != 0 ? divisor : area) : result);
  store_index(HERE(indices), 0, chosen);
}
#endif

#ifdef KERNEL_unpool
// The adjoint of average pooling: each pixel gathers from the windows that cover it.
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  POINT(pixel, load_index(HERE(places), 0), size);
  long from[3];
  long to[3];
  AXES(d) {
    const long place = pixel[d] + padding[d];
    from[d] = adaptive ? place * count[d] / size[d] : GREATER(place - extent[d] + stride[d], 0) / stride[d];
    to[d] = adaptive ? ((place + 1) * count[d] + size[d] - 1) / size[d] : LESSER(place / stride[d] + 1, count[d]);
  }
  const Array image = HERE(source);
  C total = 0;
  BOX(window, from, to) {
    POOL_WINDOW(window);
    total += load(moved(image, DOT(window, steps)), 0) / (divisor != 0 ? divisor : area);
  }
  store(HERE(out), 0, total);
}
#endif
