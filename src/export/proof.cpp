// Proves guards from ranges: by bounds on the difference of the two sides, else by trying them all.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/check.h"
#include "export/sizes.h"

namespace sampan::exporting {
namespace {

/// Holds every int64 exactly, and infinity.
using Bound = long double;
constexpr Bound kInfinity = std::numeric_limits<Bound>::infinity();
constexpr Bound kLargest = 0x1p62L;

constexpr int64_t kUsualMin = 2;
constexpr int64_t kUsualMax = std::numeric_limits<int32_t>::max();

struct Interval {
  Bound low = -kInfinity;
  Bound high = kInfinity;

  void narrow(Interval other) { *this = {std::max(low, other.low), std::min(high, other.high)}; }
};

/// The sum of the terms, with `replace(factor)` in place of each factor.
template <class F>
SymInt rebuild(const std::vector<Term>& terms, F replace) {
  SymInt sum = 0;
  for (const Term& term : terms) {
    SymInt value = term.coefficient;
    for (const Factor& factor : term.factors) value *= replace(factor);
    sum += value;
  }
  return sum;
}

class Bounds {
 public:
  explicit Bounds(const std::vector<Dim>& dims) {
    for (const Dim& dim : dims) {
      ranges_[dim.name] = {static_cast<Bound>(dim.min),
                           dim.max ? static_cast<Bound>(*dim.max) : kInfinity};
    }
  }

  Interval of(SymInt size) {
    if (!size.is_symbolic()) {
      return {static_cast<Bound>(size.value()), static_cast<Bound>(size.value())};
    }
    const std::string key = size.str();
    if (known_.contains(key)) return known_.at(key);
    const std::vector<Term> terms = terms_of(size);
    Interval found;
    for (const auto method : {&Bounds::from_corners, &Bounds::without_a_floor}) {
      try {
        (this->*method)(terms, found);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an overflow only ends this attempt
      }
    }
    return known_[key] = found;
  }

 private:
  Interval of(const Factor& factor) {
    if (!factor.name.empty()) return ranges_[factor.name];
    const Interval above = of(factor.above);
    const Interval below = of(factor.below);
    if (below.low < 1) return {};
    return {std::floor(above.low / (above.low < 0 ? below.low : below.high)),
            std::floor(above.high / (above.high > 0 ? below.low : below.high))};
  }

  /// Measures each factor from one end of its range. Every term is then zero at that corner, and
  /// moves one way only.
  void from_corners(const std::vector<Term>& terms, Interval& found) {
    constexpr size_t kMostTurned = 4;
    std::map<std::string, std::pair<size_t, Interval>> factors;
    for (const Term& term : terms) {
      for (const Factor& factor : term.factors) {
        factors.try_emplace(factor.whole.str(), factors.size(), of(factor));
      }
    }
    for (size_t corner = 0; corner < 1U << std::min(factors.size(), kMostTurned); ++corner) {
      bool finite = true;
      std::map<std::string, Bound> widths;
      const SymInt moved = rebuild(terms, [&](const Factor& factor) -> SymInt {
        const auto [index, range] = factors.at(factor.whole.str());
        const bool turned = index < kMostTurned && ((corner >> index) & 1U) != 0;
        const Bound end = turned ? range.high : range.low;
        finite = finite && std::abs(end) < kLargest;
        if (!finite) return 0;
        const std::string name = text("#{}", index);
        widths[name] = range.high - range.low;
        return static_cast<int64_t>(end) + make_symbol(name, 0) * (turned ? -1 : 1);
      });
      if (!finite) continue;
      Interval sum{0, 0};
      for (const Term& term : terms_of(moved)) {
        auto extreme = static_cast<Bound>(term.coefficient);
        for (const Factor& factor : term.factors) {
          const Bound width = widths.at(factor.name);
          extreme = width == 0 || extreme == 0 ? 0 : extreme * width;
        }
        if (term.factors.empty() || extreme < 0) sum.low += extreme;
        if (term.factors.empty() || extreme > 0) sum.high += extreme;
      }
      found.narrow(sum);
    }
  }

  /// Writes a//k as (a - r)/k with r from 0 to k - 1, which relates it to the other uses of a.
  void without_a_floor(const std::vector<Term>& terms, Interval& found) {
    const Factor* chosen = nullptr;
    for (const Term& term : terms) {
      for (const Factor& factor : term.factors) {
        if (factor.name.empty() && !factor.below.is_symbolic()) chosen = &factor;
      }
    }
    if (chosen == nullptr) return;
    const auto is_chosen = [&](const Factor& factor) {
      return factor.whole.same_as(chosen->whole);
    };
    const std::string name = "#" + chosen->whole.str();
    ranges_[name] = {0, static_cast<Bound>(chosen->below.value() - 1)};
    // Each term is scaled up to the same power of k.
    int64_t degree = 0;
    for (const Term& term : terms) {
      degree = std::max<int64_t>(degree, std::ranges::count_if(term.factors, is_chosen));
    }
    const auto power = [&](int64_t n) { return product(Shape(n, chosen->below)); };
    SymInt scaled = 0;
    for (const Term& term : terms) {
      scaled += power(degree - std::ranges::count_if(term.factors, is_chosen)) *
                rebuild({term}, [&](const Factor& factor) {
                  return is_chosen(factor) ? factor.above - make_symbol(name, 0) : factor.whole;
                });
    }
    const Interval range = of(scaled);
    const auto scale = static_cast<Bound>(power(degree).value());
    found.narrow({std::ceil(range.low / scale), std::floor(range.high / scale)});
  }

  std::map<std::string, Interval> ranges_;
  std::map<std::string, Interval> known_;
};

/// Whether the constant term is out of reach of the others, as in 2*a - 1.
bool skips_zero(SymInt size) {
  int64_t step = 0;
  int64_t constant = 0;
  for (const Term& term : terms_of(size)) {
    if (term.factors.empty()) constant = term.coefficient;
    if (!term.factors.empty()) step = std::gcd(step, term.coefficient);
  }
  return step != 0 && constant % step != 0;
}

std::vector<Dim> dims_in(const Guard& guard, std::vector<Dim> dims) {
  Symbols used;
  collect_symbols(guard.left - guard.right, used);
  std::erase_if(dims, [&](const Dim& dim) { return !used.contains(dim.name); });
  return dims;
}

bool holds_everywhere(const Guard& guard, const std::vector<Dim>& dims) {
  constexpr Bound kMostCases = 4096;
  Bound cases = 1;
  for (const Dim& dim : dims) {
    cases *= dim.max ? static_cast<Bound>(*dim.max - dim.min) + 1 : kInfinity;
  }
  if (cases > kMostCases) return false;
  const Guard shifted{guard.left - guard.right, guard.relation, 0, guard.outcome};
  try {
    for (int64_t number = 0; number < cases; ++number) {
      Bindings bindings;
      int64_t rest = number;
      for (const Dim& dim : dims) {
        const int64_t count = *dim.max - dim.min + 1;
        bindings[dim.name] = dim.min + rest % count;
        rest /= count;
      }
      if (!shifted.holds(bindings)) return false;
    }
  } catch (const Error&) {
    return false;
  }
  return true;
}

/// The furthest size from `good` towards `limit` for which `holds`, if it holds up to some point.
template <class F>
int64_t furthest(int64_t good, int64_t limit, F holds) {
  if (holds(limit)) return limit;
  while (std::abs(limit - good) > 1) {
    const int64_t middle = std::midpoint(good, limit);
    (holds(middle) ? good : limit) = middle;
  }
  return good;
}

/// The widest range around its example that `dims[i]` can have, if any mends the guard.
std::optional<Dim> narrowed(const Guard& guard, std::vector<Dim> dims, size_t i) {
  Dim wide = dims[i];
  const auto holds = [&](int64_t min, int64_t max) {
    dims[i].min = min;
    dims[i].max = max;
    return usually_follows_from(guard, dims);
  };
  if (!holds(wide.example, wide.example)) return std::nullopt;
  const int64_t top = wide.max.value_or(std::max(kUsualMax, wide.example));
  const int64_t max =
      furthest(wide.example, top, [&](int64_t n) { return holds(wide.example, n); });
  wide.min = furthest(wide.example, wide.min, [&](int64_t n) { return holds(n, max); });
  if (max != top) wide.max = max;
  return wide;
}

}  // namespace

bool follows_from(const Guard& guard, const std::vector<Dim>& dims) {
  const SymInt gap = guard.left - guard.right;
  const auto [low, high] = Bounds(dims).of(gap);
  const bool bounded = guard.relation == '<' ? (guard.outcome ? high < 0 : low >= 0)
                       : guard.outcome       ? low == 0 && high == 0
                                             : low > 0 || high < 0 || skips_zero(gap);
  return bounded || holds_everywhere(guard, dims_in(guard, dims));
}

bool usually_follows_from(const Guard& guard, std::vector<Dim> dims) {
  for (Dim& dim : dims) {
    dim.min = std::max(dim.min, std::min(kUsualMin, dim.example));
    dim.max = dim.max.value_or(std::max(kUsualMax, dim.example));
  }
  return follows_from(guard, dims);
}

std::string advice_for(const Guard& guard, const std::vector<Dim>& dims) {
  const std::vector<Dim> used = dims_in(guard, dims);
  const bool equates = guard.relation == '=' && guard.outcome;
  if (equates && used.size() > 1) {
    return "Use one Dim, or expressions of one Dim, for sizes that must match";
  }
  for (size_t i = 0; i < used.size(); ++i) {
    const Dim& dim = used[i];
    const SymInt symbol = make_symbol(dim.name, dim.example);
    for (int64_t factor = 2; equates && factor <= std::min<int64_t>(dim.example, 1024); ++factor) {
      if (dim.example % factor == 0 &&
          substitute(guard.left - guard.right, {{dim.name, symbol * factor}}).same_as(0)) {
        return text("Declare that dimension as {} * Dim('{}')", factor, dim.name);
      }
    }
    const std::optional<Dim> narrow = narrowed(guard, used, i);
    if (narrow && (narrow->max != dim.example || std::max(narrow->min, kUsualMin) < dim.example)) {
      return text("Declare {}", narrow->str());
    }
    if (narrow) {
      return text(
          "That pins '{}' to the constant {}. Leave the dimension static, or keep the size "
          "symbolic: int(), float(), len(), range() and true division of it all pin it, but "
          "x.shape[i], +, -, *, // and arithmetic with tensors do not",
          dim.name, dim.example);
    }
  }
  return "Narrow the ranges with min= and max=, or leave a dimension static";
}

}  // namespace sampan::exporting
