// Advanced indexing. The indexed tensor (the table) and the result or the values (the list) are
// both seen as [outer, picks, runs, length]; the picks of the table are wherever the indices say.
#include "schema/index.h"

#include <algorithm>

#include "backends/cpu/index/transfer.h"
#include "backends/cpu/kernel.h"
#include "core/check.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kGrain = 16384;

/// The offsets of the positions of some dimensions, in row-major order. They are listed only where
/// they are not evenly spaced.
class Offsets {
 public:
  Offsets(IntRef extents, IntRef steps) : listed_(measure(extents, steps) ? 0 : count_) {
    if (listed_.size() == 0) return;
    listed_[0] = 0;
    int64_t done = 1;
    for (size_t d = extents.size(); d-- > 0;) {
      for (int64_t i = done; i < done * extents[d]; ++i) listed_[i] = listed_[i - done] + steps[d];
      done *= extents[d];
    }
  }

  int64_t count() const { return count_; }
  int64_t operator[](int64_t i) const { return listed_.size() == 0 ? i * step_ : listed_[i]; }

  /// Calls `body(i, offset)` for each position in turn.
  template <class Body>
  void for_each(Body body) const {
    const int64_t count = count_;
    const int64_t step = step_;
    if (listed_.size() == 0) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) body(i, i * step);
    } else {
      for (int64_t i = 0; i < count; ++i) body(i, listed_[i]);
    }
  }

 private:
  /// Sets the count and the step, and returns whether that step reaches every position.
  bool measure(IntRef extents, IntRef steps) {
    bool even = true;
    for (size_t d = extents.size(); d-- > 0;) {
      if (count_ == 1) step_ = steps[d];
      even = even && (extents[d] == 1 || steps[d] == step_ * count_);
      count_ *= extents[d];
    }
    return even;
  }

  int64_t count_ = 1;
  int64_t step_ = 0;
  Scratch<int64_t> listed_;
};

/// Checks the indices, and writes the offset in `table` that each position of them picks.
void locate(const Tensor& table, int64_t dim, Span<Tensor> indices, bool wrap, int64_t* offsets) {
  for (int64_t d = dim; d < dim + std::ssize(indices); ++d) {
    const Tensor index = contiguous_as(indices[d - dim], DType::Int64);
    const auto* values = index.data<int64_t>();
    const int64_t size = table.extent(d);
    const int64_t step = table.step(d);
    const int64_t lowest = wrap ? -size : 0;
    parallel_for(index.count(), kGrain, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t at = values[i];
        SAMPAN_CHECK(at >= lowest && at < size, IndexError,
                     "index {} is out of bounds for dimension {} with size {}", int64_t{at}, d,
                     size);
        offsets[i] = (d == dim ? 0 : offsets[i]) + (at < 0 ? at + size : at) * step;
      }
    });
  }
}

/// The offsets in the table of its picks.
struct Picks {
  int64_t operator[](int64_t i) const { return units[i] * scale; }

  /// Calls `body` with these picks, in a copy of its code without the product if the scale is 1.
  template <class Body>
  void specialise(Body body) const {
    scale == 1 ? body(units) : body(*this);
  }

  const int64_t* units;
  int64_t scale;
  int64_t count;
};

/// Whether there is one index and it needs no conversion or wrapping, so that it serves as it is.
bool is_plain(const Tensor& table, int64_t dim, Span<Tensor> indices) {
  const Tensor& index = indices[0];
  return indices.size() == 1 && index.dtype() == DType::Int64 && index.is_contiguous() &&
         all_below(index.data<int64_t>(), index.count(), table.extent(dim));
}

/// The trailing dimensions that walk as one in both the table and the list.
struct Run {
  Run(IntRef extents, IntRef table_steps, IntRef list_steps) {
    for (; rank < extents.size(); ++rank) {
      const size_t back = rank + 1;
      const int64_t extent = extents.last(back)[0];
      if (length == 1) {
        table_step = table_steps.last(back)[0];
        list_step = list_steps.last(back)[0];
      } else if (extent != 1 && (table_steps.last(back)[0] != table_step * length ||
                                 list_steps.last(back)[0] != list_step * length)) {
        break;
      }
      length *= extent;
    }
  }

  size_t rank = 0;
  int64_t length = 1;
  int64_t table_step = 0;
  int64_t list_step = 0;
};

struct Plan {
  /// `list_steps` has one step for each dimension of the picked shape.
  Plan(const Tensor& table, IntRef list_steps, int64_t dim, Span<Tensor> indices, bool wrap)
      : inner(table.extents().drop_first(dim + indices.size())),
        run(inner, table.steps(), list_steps),
        table_outer(table.extents().first(dim), table.steps().first(dim)),
        list_outer(table.extents().first(dim), list_steps.first(dim)),
        located(is_plain(table, dim, indices) ? 0 : indices[0].count()),
        table_picks{located.data(), 1, indices[0].count()},
        list_picks(indices[0].extents(), list_steps.drop_first(dim)),
        table_runs(inner.drop_last(run.rank), table.steps().last(inner.size())),
        list_runs(inner.drop_last(run.rank), list_steps.last(inner.size())) {
    if (located.size() > 0) {
      locate(table, dim, indices, wrap, located.data());
    } else {
      table_picks = {indices[0].data<int64_t>(), table.step(dim), indices[0].count()};
    }
  }

  int64_t pick_size() const { return table_runs.count() * run.length; }

  IntRef inner;
  Run run;
  Offsets table_outer;
  Offsets list_outer;
  Scratch<int64_t> located;
  Picks table_picks;
  Offsets list_picks;
  Offsets table_runs;
  Offsets list_runs;
};

/// Fills the picks from `begin` to `end` of a contiguous list, counting through outer and picks.
template <class How, class T>
void read_picks(const Plan& plan, const T* table, T* list, int64_t begin, int64_t end) {
  const Picks picks = plan.table_picks;
  const int64_t count = picks.count;
  const int64_t size = plan.pick_size();
  const Run run = plan.run;
  list += begin * size;
  for (int64_t o = begin / count; o * count < end; ++o) {
    const T* from = table + plan.table_outer[o];
    const int64_t last = std::min(count, end - o * count);
    int64_t p = std::max<int64_t>(0, begin - o * count);
    if (size == 1) {
      picks.specialise([=](auto offsets) {
#pragma GCC unroll 4
        for (int64_t i = p; i < last; ++i) list[i - p] = from[offsets[i]];
      });
      list += last - p;
      continue;
    }
    for (; p < last; ++p) {
      for (int64_t r = 0; r < plan.table_runs.count(); ++r, list += run.length) {
        transfer_run<How>(list, 1, from + picks[p] + plan.table_runs[r], run.table_step,
                          run.length);
      }
    }
  }
}

/// Updates, in order, those picks that fall to `owner` out of `owners`. Picks of one place fall to
/// the same owner, so the result does not depend on how many there are.
template <class How, class T>
void write_picks(const Plan& plan, T* table, const T* list, uint64_t owner, uint64_t owners) {
  const Picks picks = plan.table_picks;
  const int64_t count = picks.count;
  const Run run = plan.run;
  if (plan.pick_size() == 1) {
    return picks.specialise([&](auto offsets) {
      plan.list_picks.for_each(
          [=](int64_t p, int64_t at) { How::one(table[offsets[p]], list[at]); });
    });
  }
  for (int64_t p = 0; p < count; ++p) {
    const uint64_t hash = static_cast<uint64_t>(picks[p]) * 0x9e3779b97f4a7c15U >> 32U;
    if (hash * owners >> 32U != owner) continue;
    for (int64_t r = 0; r < plan.table_runs.count(); ++r) {
      transfer_run<How>(table + picks[p] + plan.table_runs[r], run.table_step,
                        list + plan.list_picks[p] + plan.list_runs[r], run.list_step, run.length);
    }
  }
}

void pick(const Tensor& table, int64_t dim, Span<Tensor> indices, bool wrap, const Tensor& list) {
  const Plan plan(table, list.steps(), dim, indices, wrap);
  visit_assign(table.dtype(), [&]<class How>(How) {
    using T = typename How::Element;
    const auto* from = static_cast<const T*>(table.data());
    auto* to = static_cast<T*>(list.mutable_data());
    parallel_for(list.count() / plan.pick_size(), ceil_div(kGrain, plan.pick_size()),
                 [&](int64_t begin, int64_t end) { read_picks<How>(plan, from, to, begin, end); });
  });
}

void run_index(const op::RawIndex& a, Outputs out) {
  pick(a.input, a.dim, a.indices, a.wrap, out[0]);
}

void run_embedding(const op::RawEmbedding& a, Outputs out) {
  pick(a.weight, 0, a.input, false, out[0]);
}

void run_index_put(const op::RawIndexPut& a, Outputs out) {
  const Tensor& table = out[0];
  start_from(a.input, table);
  if (a.indices[0].count() == 0) return;
  Ints steps(table.dim() - a.indices.size() + a.indices[0].dim() - a.values.dim(), 0);
  for (int64_t d = 0; d < a.values.dim(); ++d) {
    steps.push_back(a.values.extent(d) == 1 ? 0 : a.values.step(d));
  }
  const Plan plan(table, steps, a.dim, a.indices, a.wrap);

  // Where there are too few outer positions to share, threads share the places that are picked.
  const int64_t work = plan.table_picks.count * plan.pick_size();
  const int64_t outer = plan.table_outer.count();
  const int64_t wanted = plan.pick_size() < 32 ? 1 : ceil_div(available_threads(), outer);
  const int64_t owners = std::min(wanted, ceil_div(work, 2 * kGrain));
  visit_update(table.dtype(), a.accumulate, [&]<class How>(How) {
    using T = typename How::Element;
    auto* to = static_cast<T*>(table.mutable_data());
    const auto* from = static_cast<const T*>(a.values.data());
    parallel_for(outer * owners, ceil_div(kGrain, work), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t o = task / owners;
        write_picks<How>(plan, to + plan.table_outer[o], from + plan.list_outer[o], task % owners,
                         owners);
      }
    });
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawIndex, run_index);
SAMPAN_CPU_KERNEL(RawEmbedding, run_embedding);
SAMPAN_CPU_KERNEL(RawIndexPut, run_index_put);

}  // namespace sampan::cpu
