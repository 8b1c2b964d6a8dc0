// Copies of small boxes, whose rows are often no longer than a vector: three loops run inside one
// call, and pieces at an edge overlap their neighbours instead of going element by element.

#include "backends/cpu/conv/volume.h"

#include "backends/cpu/convert.h"

#define SAMPAN_SIMD_FILE "backends/cpu/conv/volume.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/narrow-inl.h"

#ifndef SAMPAN_VOLUME_LOOP
#define SAMPAN_VOLUME_LOOP
namespace sampan::cpu {
namespace {

struct Loop {
  int64_t count = 1;
  int64_t to = 0;
  int64_t from = 0;
};

}  // namespace
}  // namespace sampan::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

template <class D, class To, class From>
void copy_runs(D d, To* to, const From* from, Loop outer, Loop middle, int64_t length) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  if constexpr (kCount > 1) {
    if (length < kCount) return copy_runs(hn::Half<D>(), to, from, outer, middle, length);
  }
  for (int64_t i = 0; i < outer.count; ++i, to += outer.to, from += outer.from) {
    To* out = to;
    const From* in = from;
    for (int64_t j = 0; j < middle.count; ++j, out += middle.to, in += middle.from) {
      convert_vectors(d, out, in, length);
    }
  }
}

// `read` is contiguous in the source and `written` in the target; both fill 16 bytes of a vector.
template <class D, class To, class From>
void transpose_runs(D d, To* to, const From* from, Loop outer, Loop read, Loop written) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  constexpr int64_t kBlock = 16 / sizeof(hn::TFromD<D>);
  if constexpr (kCount > kBlock) {
    if (written.count < kCount)
      return transpose_runs(hn::Half<D>(), to, from, outer, read, written);
  }
  const int64_t last_read = read.count - kBlock;
  const int64_t last_written = written.count - kCount;
  const auto block = [&](To* out, const From* in, int64_t r, int64_t w) HWY_ATTR {
    hn::Vec<D> columns[kBlock];
    load_columns(d, in + w * written.from + r, written.from, columns);
#pragma GCC unroll 4
    for (int i = 0; i < kBlock; ++i) store_narrow(columns[i], d, out + (r + i) * read.to + w);
  };
  // The side whose runs lie further apart is the one to follow along its cache lines.
  if (written.from >= read.to) {
    for (int64_t w = 0; w < written.count; w += kCount) {
      for (int64_t i = 0; i < outer.count; ++i) {
        for (int64_t r = 0; r < read.count; r += kBlock) {
          block(to + i * outer.to, from + i * outer.from, std::min(r, last_read),
                std::min(w, last_written));
        }
      }
    }
  } else {
    for (int64_t r = 0; r < read.count; r += kBlock) {
      for (int64_t i = 0; i < outer.count; ++i) {
        for (int64_t w = 0; w < written.count; w += kCount) {
          block(to + i * outer.to, from + i * outer.from, std::min(r, last_read),
                std::min(w, last_written));
        }
      }
    }
  }
}

template <class To, class From>
void copy_loops(To* to, const From* from, Loop outer, Loop middle, Loop inner) {
  using T = Widened<To>;
  constexpr int64_t kBlock = 16 / sizeof(T);
  if (inner.to == 1 && inner.from == 1) {
    return copy_runs(Tag<T>(), to, from, outer, middle, inner.count);
  }
  if (inner.to == 1 && middle.from == 1 && std::min(inner.count, middle.count) >= kBlock) {
    return transpose_runs(hn::CappedTag<T, 2 * kBlock>(), to, from, outer, middle, inner);
  }
  for (int64_t i = 0; i < outer.count; ++i, to += outer.to, from += outer.from) {
    convert({reinterpret_cast<std::byte*>(to), kDTypeOf<To>, inner.to, middle.to},
            {reinterpret_cast<std::byte*>(const_cast<From*>(from)), kDTypeOf<From>, inner.from,
             middle.from},
            middle.count, inner.count);
  }
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <class To, class From>
void copy_volume(const Volume<To>& to, const Volume<const From>& from) {
  // Outermost first, with unused ones in front.
  std::array<Loop, 5> loops;
  auto first = loops.end();
  const auto add = [&](Loop loop) {
    if (loop.count == 1) return;
    const bool continues = first != loops.end() && loop.to == first->count * first->to &&
                           loop.from == first->count * first->from;
    if (continues) {
      first->count *= loop.count;
    } else {
      *--first = loop;
    }
  };
  const auto axis = [&](size_t i) -> Loop {
    return {std::min(to.size[i], from.size[i]), to.stride[i], from.stride[i]};
  };
  const Loop channels = {std::min(to.channels, from.channels), to.channel_stride,
                         from.channel_stride};
  const bool interleaved = channels.to == 1 || channels.from == 1;
  if (interleaved) add(channels);
  for (size_t i = 3; i > 0; --i) add(axis(i));
  if (!interleaved) add(channels);
  add(axis(0));

  const auto move_last = [&](auto end, int64_t Loop::* side) {
    const auto found = std::find_if(loops.begin(), end, [&](Loop l) { return l.*side == 1; });
    if (found != end) std::rotate(found, found + 1, end);
  };
  move_last(loops.end(), &Loop::to);
  if (loops[4].from != 1) move_last(loops.end() - 1, &Loop::from);

  const auto run = SAMPAN_DISPATCH(copy_loops<To, From>);
  for (int64_t i = 0; i < loops[0].count; ++i) {
    for (int64_t j = 0; j < loops[1].count; ++j) {
      run(to.data + i * loops[0].to + j * loops[1].to,
          from.data + i * loops[0].from + j * loops[1].from, loops[2], loops[3], loops[4]);
    }
  }
}

template void copy_volume(const Volume<float>&, const Source<float>&);
template void copy_volume(const Volume<float>&, const Source<Half>&);
template void copy_volume(const Volume<float>&, const Source<BFloat16>&);
template void copy_volume(const Volume<Half>&, const Source<float>&);
template void copy_volume(const Volume<BFloat16>&, const Source<float>&);
template void copy_volume(const Volume<double>&, const Source<double>&);
template void copy_volume(const Volume<int64_t>&, const Source<int64_t>&);

}  // namespace sampan::cpu
#endif
