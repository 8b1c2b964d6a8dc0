// Softmax and cross-entropy: a team to each line. Later passes find the line in the cache.

#ifdef KERNEL_softmax
#define SCORES(j)                                                                \
  FETCH(x, j);                                                                   \
  FETCH(mask, j);                                                                \
  EACH(e) x_[e] = j + e < seen ? fma(x_[e], scale, mask_[e]) : lowest()

KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  const long seen = PRESENT(visible) ? load_index(LINE(visible), 0) : length;
  C top = lowest();
  SHARE_OF_LINE(j) {
    SCORES(j);
    EACH(e) top = larger(top, x_[e]);
  }
  top = ACROSS(Largest, top);
  C total = 0;
  SHARE_OF_LINE(j) {
    SCORES(j);
    EACH(e) total += exp(x_[e] - top);
  }
  total = ACROSS(Sum, total);
  const bool blind = may_be_blind && top == lowest();
  const C log_total = log(total);
  SHARE_OF_LINE(j) {
    SCORES(j);
    EACH(e) x_[e] = blind ? 0 : logarithm ? x_[e] - top - log_total : exp(x_[e] - top) / total;
    store_pack(LINE(out), j, x_);
  }
}
#endif

#ifdef KERNEL_softmax_backward
KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  C total = 0;
  SHARE_OF_LINE(j) {
    FETCH(grad, j);
    FETCH(result, j);
    EACH(e) total += logarithm ? grad_[e] : grad_[e] * result_[e];
  }
  total = ACROSS(Sum, total);
  SHARE_OF_LINE(j) {
    FETCH(grad, j);
    FETCH(result, j);
    EACH(e) {
      grad_[e] = scale * (logarithm ? grad_[e] - exp(result_[e]) * total : result_[e] * (grad_[e] - total));
    }
    store_pack(LINE(out), j, grad_);
  }
}
#endif

// A line is compared with `peak` on its target class, and `smoothing / length` times each weight.
#define TARGET                                                                 \
  const long chosen = load_index(LINE(target), 0);                             \
  const bool counts = chosen != ignore_index && chosen >= 0 && chosen < length; \
  const C share = counts ? load(weight, chosen) : 0;                           \
  const C peak = (1 - smoothing) * share

#ifdef KERNEL_cross_entropy
KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  C top = lowest();
  SHARE_OF_LINE(j) {
    FETCH(x, j);
    EACH(e) top = larger(top, x_[e]);
  }
  top = ACROSS(Largest, top);
  C total = 0;
  SHARE_OF_LINE(j) {
    FETCH(x, j);
    EACH(e) total += exp(x_[e] - top);
  }
  const C log_total = log(ACROSS(Sum, total));
  C everywhere = 0;
  if (smoothing != 0) {
    SHARE_OF_LINE(j) {
      FETCH(x, j);
      FETCH(weight, j);
      EACH(e) everywhere += weight_[e] * (top - x_[e] + log_total);
    }
  }
  everywhere = ACROSS(Sum, everywhere);
  if (!leads) return;
  TARGET;
  if (!counts && chosen != ignore_index) REPORT(chosen, length, 0);
  const C own = counts ? peak * (top - load(LINE(x), chosen) + log_total) : 0;
  store(LINE(losses), 0, counts ? own + everywhere * smoothing / length : 0);
  store(LINE(shares), 0, share);
  store(LINE(tops), 0, top);
  store(LINE(log_totals), 0, log_total);
}
#endif

#ifdef KERNEL_cross_entropy_backward
KERNEL {
  ARGUMENTS;
  TEAM(line, lines.count);
  TARGET;
  const C g = load(LINE(grad), 0);
  const C top = load(LINE(tops), 0);
  const C least = smoothing / length;
  const C scale = (peak + least * load(total_weight, 0)) * exp(-load(LINE(log_totals), 0));
  SHARE_OF_LINE(j) {
    FETCH(x, j);
    FETCH(weight, j);
    EACH(e) {
      const C wanted = least * weight_[e] + (j + e == chosen ? peak : 0);
      x_[e] = counts ? g * (exp(x_[e] - top) * scale - wanted) : 0;
    }
    store_pack(LINE(out), j, x_);
  }
}
#endif
