// Layer, RMS and batch norm. The host passes the number 1 for a weight that is absent.

// What is normalised: scale * kept * (x + bias) + alpha * residual, as `sum` holds it.
#define SUMMANDS(j)                                                 \
  FETCH(x, j);                                                      \
  FETCH(bias, j);                                                   \
  FETCH(kept, j);                                                   \
  FETCH(residual, j);                                               \
  EACH(e) {                                                         \
    if (PRESENT(bias)) x_[e] += bias_[e];                           \
    x_[e] *= PRESENT(kept) ? kept_[e] * scale : scale;              \
    if (PRESENT(residual)) x_[e] = fma(residual_[e], alpha, x_[e]); \
    x_[e] = rounded(sum.type, x_[e]);                               \
  }

#ifdef KERNEL_row_norm
// Without `rstd` nothing is normalised. The second pass also measures the rounding error of the
// first's mean. Later passes find the line in the cache.
KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  C rough = 0;
  if (PRESENT(mean)) {
    SHARE_OF_LINE(j) {
      SUMMANDS(j);
      EACH(e) rough += x_[e];
    }
  }
  rough = ACROSS(Sum, rough) / length;
  C rest = 0;
  C squares = 0;
  if (PRESENT(rstd)) {
    SHARE_OF_LINE(j) {
      SUMMANDS(j);
      EACH(e) {
        rest += x_[e] - rough;
        squares = fma(x_[e] - rough, x_[e] - rough, squares);
      }
    }
  }
  rest = ACROSS(Sum, PRESENT(mean) ? rest : 0) / length;
  const C spread = larger(ACROSS(Sum, squares) / length - rest * rest, 0);
  const C factor = PRESENT(rstd) ? 1 / sqrt(spread + eps) : 1;
  SHARE_OF_LINE(j) {
    SUMMANDS(j);
    FETCH(weight, j);
    FETCH(shift, j);
    store_pack(LINE(sum), j, x_);
    EACH(e) x_[e] = QUANTIZED(fma((x_[e] - rough - rest) * factor, weight_[e], shift_[e]));
    store_pack(LINE(out), j, x_);
  }
  if (leads) {
    store(LINE(mean), 0, rough + rest);
    store(LINE(variance), 0, spread);
    store(LINE(rstd), 0, factor);
  }
}
#endif

#ifdef KERNEL_row_norm_backward
// Leaves the normalised values in x_, and their gradient in grad_.
#define TERMS(j)                                  \
  SUMMANDS(j);                                    \
  FETCH(grad, j);                                 \
  FETCH(weight, j);                               \
  EACH(e) {                                       \
    x_[e] = (x_[e] - middle) * factor;            \
    grad_[e] *= weight_[e];                       \
  }

// `wide_grad` is `x_grad` before it is rounded, and `normalized` is for the weight's gradient.
KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  const C middle = load(LINE(mean), 0);
  const C factor = load(LINE(rstd), 0);
  const bool normalizes = PRESENT(rstd) && PRESENT(grad);
  C level = 0;
  C slope = 0;
  if (normalizes) {
    SHARE_OF_LINE(j) {
      TERMS(j);
      EACH(e) {
        level += grad_[e];
        slope = fma(grad_[e], x_[e], slope);
      }
    }
  }
  level = ACROSS(Sum, PRESENT(mean) ? level : 0) / length;
  slope = ACROSS(Sum, slope) / length;
  SHARE_OF_LINE(j) {
    TERMS(j);
    FETCH(sum_grad, j);
    store_pack(LINE(normalized), j, x_);
    EACH(e) {
      const C whole = (normalizes ? factor * (grad_[e] - level - x_[e] * slope) : grad_[e]) + sum_grad_[e];
      grad_[e] = whole * (PRESENT(kept) ? kept_[e] * scale : scale);
      x_[e] = whole * alpha;
    }
    store_pack(LINE(x_grad), j, grad_);
    store_pack(LINE(wide_grad), j, grad_);
    store_pack(LINE(residual_grad), j, x_);
  }
}
#endif

#ifdef KERNEL_scale_channels
// (x - mean) / sqrt(variance + eps) * weight + bias. For the gradient, x is the incoming one, and
// `slope` times the deviation of `input` from its `center`, over the variance, goes too.
KERNEL {
  ARGUMENTS;
  ELEMENTWISE;
  READ(x);
  READ(mean);
  READ(variance);
  READ(weight);
  READ(bias);
  READ(input);
  READ(center);
  READ(slope);
  EACH(e) {
    const C scale = 1 / sqrt(variance_[e] + eps);
    C deviation = x_[e] - mean_[e];
    if (PRESENT(slope)) deviation -= (input_[e] - center_[e]) * scale * (slope_[e] * scale);
    x_[e] = fma(deviation * scale, weight_[e], bias_[e]);
  }
  WRITE(out, x_);
}
#endif
