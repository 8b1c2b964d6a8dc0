// gather and scatter walk three arrays of the index's shape: the list of values, the index, and the
// table with no step along dim, to which each index adds its own.
#include <algorithm>

#include "backends/cpu/index/transfer.h"
#include "backends/cpu/kernel.h"
#include "core/check.h"
#include "core/geometry.h"
#include "runtime/parallel.h"
#include "schema/index.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kGrain = 16384;

/// A tensor's steps, with a 0-dim one as a vector.
Ints steps_of(const Tensor& tensor) { return tensor.dim() == 0 ? Ints{0} : Ints(tensor.steps()); }

/// The indexed dimension of the table.
struct Axis {
  int64_t dim;
  int64_t size;
  int64_t step;

  int64_t offset(int64_t index) const {
    SAMPAN_CHECK(static_cast<uint64_t>(index) < static_cast<uint64_t>(size), RuntimeError,
                 "index {} is out of bounds for dimension {} with size {}", int64_t{index},
                 int64_t{dim}, int64_t{size});
    return index * step;
  }
};

class Walk {
 public:
  Walk(const Tensor& table, int64_t dim, const Tensor& index, const Tensor& list)
      : index_(index.dtype() == DType::Int64 ? index : contiguous_as(index, DType::Int64)),
        extents_(index.dim() == 0 ? Ints{1} : Ints(index.extents())),
        steps_{steps_of(list), steps_of(index_), steps_of(table)},
        arrays_{list, index_, table},
        axis_{wrap_dim(dim, table.dim()), table.dim() == 0 ? 1 : table.extent(dim), 0} {
    std::swap(axis_.step, steps_[2][axis_.dim]);
  }

  const Axis& axis() const { return axis_; }
  IntRef extents() const { return extents_; }

  /// The positions from `begin` to `end` of one dimension, and all of the others.
  Iterator part(size_t dim, int64_t begin, int64_t end) const {
    Ints extents = extents_;
    extents[dim] = end - begin;
    const auto array = [&](size_t k) {
      const DType dtype = arrays_[k].dtype;
      return Array(arrays_[k].data + begin * steps_[k][dim] * itemsize(dtype), dtype, extents,
                   steps_[k]);
    };
    return Iterator({array(0), array(1), array(2)});
  }

  void check_indices() const {
    Ints distinct = extents_;
    for (size_t d = 0; d < distinct.size(); ++d) {
      if (steps_[1][d] == 0) distinct[d] = 1;
    }
    const Array array(arrays_[1].data, DType::Int64, distinct, steps_[1]);
    Iterator(array).for_each(4 * kGrain, [axis = axis_](const Block& block) {
      for (int64_t row = 0; row < block.rows; ++row) {
        const Plane plane = block.planes[0].at(row, 0);
        const auto* index = reinterpret_cast<const int64_t*>(plane.data);
        if (plane.step == 1 && all_below(index, block.length, axis.size)) continue;
        for (int64_t i = 0; i < block.length; ++i) axis.offset(index[i * plane.step]);
      }
    });
  }

 private:
  Tensor index_;
  Ints extents_;
  Ints steps_[3];
  Array arrays_[3];
  Axis axis_;
};

template <class How, bool kIntoTable>
void transfer_block(const Block& block, Axis axis) {
  using T = typename How::Element;
  const Plane lists = block.planes[0];
  const Plane indices = block.planes[1];
  const Plane tables = block.planes[2];
  const int64_t n = block.length;
  for (int64_t row = 0; row < block.rows; ++row) {
    T* list = reinterpret_cast<T*>(lists.data) + row * lists.row_step;
    T* table = reinterpret_cast<T*>(tables.data) + row * tables.row_step;
    const int64_t* index = reinterpret_cast<const int64_t*>(indices.data) + row * indices.row_step;
    if (indices.step == 0) {
      table += axis.offset(*index);
      kIntoTable ? transfer_run<How>(table, tables.step, list, lists.step, n)
                 : transfer_run<How>(list, lists.step, table, tables.step, n);
      continue;
    }
    const auto run = [=](int64_t list_step, int64_t index_step, int64_t table_step, Axis along) {
      for (int64_t i = 0; i < n; ++i) {
        T& listed = list[i * list_step];
        T& picked = table[i * table_step + along.offset(index[i * index_step])];
        kIntoTable ? How::one(picked, listed) : How::one(listed, picked);
      }
    };
    // Along the last dimension of contiguous tensors, constant steps make a much shorter loop.
    if (lists.step == 1 && indices.step == 1 && tables.step == 0 && axis.step == 1) {
      run(1, 1, 0, {axis.dim, axis.size, 1});
    } else {
      run(lists.step, indices.step, tables.step, axis);
    }
  }
}

void run_gather(const op::Gather& a, Outputs out) {
  const Walk walk(a.input, a.dim, a.index, out[0]);
  visit_assign(a.input.dtype(), [&]<class How>(How) {
    walk.part(0, 0, walk.extents()[0]).for_each(kGrain, [&](const Block& block) {
      transfer_block<How, false>(block, walk.axis());
    });
  });
}

/// Only positions that differ along dim alone can collide. Every walk meets those in order, and
/// threads share another dimension.
template <class Args, bool kAccumulate>
void run_scatter(const Args& a, Outputs out) {
  start_from(a.input, out[0]);
  if (a.index.count() == 0) return;
  const Walk walk(out[0], a.dim, a.index, a.src);
  if (out[0].data() == a.input.data()) walk.check_indices();

  void (*transfer)(const Block&, Axis) = nullptr;
  visit_update(a.src.dtype(), kAccumulate,
               [&]<class How>(How) { transfer = transfer_block<How, true>; });
  const IntRef extents = walk.extents();
  const auto dim = static_cast<size_t>(walk.axis().dim);
  size_t shared = 0;
  while (shared + 1 < extents.size() && (shared == dim || extents[shared] == 1)) ++shared;
  const int64_t n = extents[shared];
  // Along the last dimension, a thread needs whole cache lines to itself.
  const int64_t least = shared + 1 == extents.size() ? 64 : 1;
  const int64_t grain = shared == dim ? n : std::max(least, kGrain / (a.index.count() / n));
  parallel_for(n, grain, [&](int64_t begin, int64_t end) {
    const Iterator part = walk.part(shared, begin, end);
    part.walk(0, part.count(), [&](const Block& block) { transfer(block, walk.axis()); });
  });
}

void run_flip(const op::Flip& a, Outputs out) {
  Array reversed = a.input;
  Ints steps = reversed.steps;
  for (const int64_t dim : a.input.dim() == 0 ? IntRef() : a.dims) {
    int64_t& step = steps[wrap_dim(dim, a.input.dim())];
    reversed.data += (a.input.extent(dim) - 1) * step * itemsize(reversed.dtype);
    step = -step;
  }
  reversed.steps = steps;
  visit_assign(reversed.dtype, [&]<class How>(How) {
    using T = typename How::Element;
    Iterator({out[0], reversed}).for_each(kGrain, [](const Block& block) {
      const Plane to = block.planes[0];
      const Plane from = block.planes[1];
      for (int64_t row = 0; row < block.rows; ++row) {
        transfer_run<How>(reinterpret_cast<T*>(to.data) + row * to.row_step, to.step,
                          reinterpret_cast<const T*>(from.data) + row * from.row_step, from.step,
                          block.length);
      }
    });
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(Gather, run_gather);
SAMPAN_CPU_KERNEL(Scatter, run_scatter<op::Scatter, false>);
SAMPAN_CPU_KERNEL(ScatterAdd, run_scatter<op::ScatterAdd, true>);
SAMPAN_CPU_KERNEL(Flip, run_flip);

}  // namespace sampan::cpu
