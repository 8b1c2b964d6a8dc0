#include "backends/cpu/iterator.h"

#include <algorithm>

#include "runtime/parallel.h"

namespace sampan::cpu {

Iterator::Iterator(Span<Array> arrays) {
  const IntRef extents = arrays[0].extents;
  for (size_t back = 1; back <= extents.size(); ++back) {
    Dim dim{extents[extents.size() - back], {}};
    count_ *= dim.extent;
    if (dim.extent == 1) continue;
    for (size_t k = 0; k < arrays.size(); ++k) {
      const size_t rank = arrays[k].extents.size();
      const bool moves = back <= rank && arrays[k].extents[rank - back] != 1;
      dim.steps[k] = moves ? arrays[k].steps[rank - back] : 0;
    }
    size_t place = dims_.size();
    dims_.push_back(dim);
    for (; place > 0 && dims_[place - 1].steps[0] > dim.steps[0]; --place) {
      std::swap(dims_[place], dims_[place - 1]);
    }
  }
  merge_dims();
  if (dims_.size() < 2) dims_.resize(2, Dim{1, {}});
  choose_rows();
  for (size_t k = 0; k < arrays.size(); ++k) {
    origins_.push_back({arrays[k].data, arrays[k].dtype, dims_[0].steps[k], dims_[1].steps[k]});
  }
}

void Iterator::merge_dims() {
  size_t kept = 0;
  for (const Dim& dim : dims_) {
    bool continues = kept > 0;
    for (size_t k = 0; continues && k < kMaxArrays; ++k) {
      continues = dim.steps[k] == dims_[kept - 1].steps[k] * dims_[kept - 1].extent;
    }
    if (continues) {
      dims_[kept - 1].extent *= dim.extent;
    } else {
      dims_[kept++] = dim;
    }
  }
  dims_.resize(kept);
}

// An array that is strided along the runs can still be read a cache line at a time, if the
// dimension in which it is contiguous numbers the rows.
void Iterator::choose_rows() {
  for (size_t k = 1; k < kMaxArrays; ++k) {
    if (dims_[0].steps[k] <= 1) continue;
    for (Dim* dim = dims_.begin() + 1; dim != dims_.end(); ++dim) {
      if (dim->steps[k] != 1) continue;
      std::rotate(dims_.begin() + 1, dim, dim + 1);
      return;
    }
  }
}

void Iterator::for_each(int64_t grain, FunctionRef<void(const Block&)> body) const {
  // Cut between rows if they are short, and else between cache lines.
  const int64_t unit =
      std::clamp<int64_t>(dims_[0].extent <= grain ? dims_[0].extent : 64, 1, grain);
  parallel_for(ceil_div(count_, unit), ceil_div(grain, unit), [&](int64_t begin, int64_t end) {
    walk(begin * unit, std::min(end * unit, count_), body);
  });
}

void Iterator::walk(int64_t begin, int64_t end, FunctionRef<void(const Block&)> body) const {
  if (begin >= end) return;
  Ints index(dims_.size(), 0);
  int64_t rest = begin;
  for (size_t d = 0; rest > 0; ++d) {
    index[d] = rest % dims_[d].extent;
    rest /= dims_[d].extent;
  }
  const int64_t length = dims_[0].extent;
  Block block;
  for (int64_t left = end - begin; left > 0; left -= block.rows * block.length) {
    block.length = std::min(length - index[0], left);
    block.rows = block.length < length ? 1 : dims_[1].extent - index[1];
    if (block.rows * block.length > left) block.rows = left / length;
    for (size_t k = 0; k < origins_.size(); ++k) {
      int64_t offset = 0;
      for (size_t d = 0; d < dims_.size(); ++d) offset += index[d] * dims_[d].steps[k];
      block.planes[k] = origins_[k];
      block.planes[k].data += offset * itemsize(origins_[k].dtype);
    }
    body(block);
    index[0] = 0;
    index[1] += block.rows;
    for (size_t d = 1; d + 1 < dims_.size() && index[d] == dims_[d].extent; ++d) {
      index[d] = 0;
      ++index[d + 1];
    }
  }
}

}  // namespace sampan::cpu
