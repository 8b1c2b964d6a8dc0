// Runs a fused loop as a list of calls to the eager tile functions, a tile at a time, so that what
// passes between them stays in the first-level cache and every bit is as in eager.
#include "core/loop.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/convert.h"
#include "backends/cpu/pointwise/program.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

namespace sampan::cpu {
namespace {

constexpr uint32_t kAbsent = Loop::kAbsent;
constexpr int64_t kTileLength = 1024;
/// The extra cache line keeps the buffers out of each other's cache sets.
constexpr int64_t kBufferBytes = kTileLength * sizeof(double) + 64;
/// Rows shorter than this are gathered, several to a tile.
constexpr int64_t kShortRow = 96;

/// A step's result for the present tile.
struct Register {
  const void* data;
  bool repeated;
  /// A number, or what a load's buffer holds.
  union {
    const std::byte* gathered;
    double number;
  };
  int32_t rows;
  int32_t length;
};

class TiledLoop final : public LoopKernel {
 public:
  explicit TiledLoop(const Loop& loop) : arrays_(loop.arrays) {
    TileProgram lowered = lower_loop(loop);
    steps_ = std::move(lowered.steps);
    chains_ = std::move(lowered.chains);
    buffer_count_ = lowered.buffer_count;
    grain_ = 1 / std::max(lowered.cost, 1.0 / static_cast<double>(Grain::kArithmetic));
  }

  void run(IntRef extents, Span<LoopArray> arrays, Span<Scalar> numbers) const override {
    const size_t rank = extents.size();
    const int64_t length = extents.back();
    const int64_t rows = rank > 1 ? extents[rank - 2] : 1;
    const int64_t width = std::min(length, kTileLength);
    const int64_t height = width < kShortRow ? std::min(rows, kTileLength / width) : 1;
    const int64_t across = ceil_div(length, width);
    const int64_t down = ceil_div(rows, height);
    int64_t tiles = across * down;
    for (size_t d = 0; d + 2 < rank; ++d) tiles *= extents[d];

    const Scratch<Plane> origins(static_cast<int64_t>(arrays.size()));
    for (size_t a = 0; a < arrays.size(); ++a) {
      const auto& [storage, offset, steps] = arrays[a];
      const DType dtype = arrays_[a].dtype;
      std::byte* data = arrays_[a].stored == kAbsent ? storage->data() : storage->mutable_data();
      origins[a] = {data + offset * itemsize(dtype), dtype, steps[rank - 1],
                    rank > 1 ? steps[rank - 2] : 0};
    }

    const auto grain = static_cast<int64_t>(grain_) / (width * height) + 1;
    parallel_for(tiles, grain, [&](int64_t begin, int64_t end) {
      const Scratch<std::byte> buffers(buffer_count_ * kBufferBytes);
      const Scratch<Register> registers(static_cast<int64_t>(steps_.size()));
      const Scratch<Plane> planes(origins.size());
      prepare(registers.data(), numbers);
      int64_t outer = begin / (across * down);
      int64_t row = begin / across % down * height;
      int64_t column = begin % across * width;
      for (int64_t tile = begin; tile < end; ++outer, row = 0) {
        std::copy_n(origins.data(), origins.size(), planes.data());
        int64_t rest = outer;
        for (size_t d = rank; d-- > 2; rest /= extents[d - 2]) {
          const int64_t index = rest % extents[d - 2];
          for (size_t a = 0; a < arrays.size(); ++a) {
            planes[a].data += index * arrays[a].steps[d - 2] * itemsize(planes[a].dtype);
          }
        }
        for (; row < rows && tile < end; row += height, column = 0) {
          for (; column < length && tile < end; column += width, ++tile) {
            run_tile({row, column, std::min(height, rows - row), std::min(width, length - column)},
                     planes.data(), registers.data(), buffers.data());
          }
        }
      }
    });
  }

 private:
  struct Window {
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t length;
  };

  void prepare(Register* registers, Span<Scalar> numbers) const {
    for (size_t i = 0; i < steps_.size(); ++i) {
      Register& r = registers[i];
      r = {};
      if (steps_[i].kind != Step::Kind::Number) continue;
      store_scalar(&r.number, steps_[i].dtype, numbers[steps_[i].place]);
      r.data = &r.number;
      r.repeated = true;
    }
  }

  static void load(const Plane& source, Window w, std::byte* buffer, Register& r) {
    r.repeated = source.step == 0 && (w.rows == 1 || source.row_step == 0);
    r.data = source.data;
    if (r.repeated || source.is_packed(w.rows, w.length)) return;
    r.data = buffer;
    if (r.gathered == source.data && r.rows >= w.rows && r.length == w.length) return;
    convert({buffer, source.dtype, 1, w.length}, source, w.rows, w.length);
    r.gathered = source.data;
    r.rows = static_cast<int32_t>(w.rows);
    r.length = static_cast<int32_t>(w.length);
  }

  static std::byte* target_of(const Step& step, Window w, const Plane* planes, std::byte* buffers) {
    const bool direct = step.place != kAbsent && planes[step.place].is_packed(w.rows, w.length);
    return direct ? planes[step.place].at(w.row, w.column).data
                  : buffers + step.buffer * kBufferBytes;
  }

  void run_links(const Chain& chain, Window w, const Plane* planes, Register* registers,
                 std::byte* buffers) const {
    SmallVector<Link, 32> links;
    for (const auto& [kind, index] : chain.links) {
      Register& r = registers[index];
      if (kind == Link::Kind::Store) {
        r.data = target_of(steps_[index], w, planes, buffers);
        r.repeated = false;
      }
      auto* const data = static_cast<float*>(const_cast<void*>(r.data));
      links.push_back({kind, r.repeated, r.repeated ? *data : 0, data});
    }
    run_chain(links, w.rows * w.length);
  }

  void run_tile(Window w, const Plane* planes, Register* registers, std::byte* buffers) const {
    Register* r = registers;
    for (auto step = steps_.begin(); step != steps_.end(); ++step, ++r) {
      std::byte* buffer = buffers + step->buffer * kBufferBytes;
      if (step->kind == Step::Kind::Number) continue;
      if (step->chain != kAbsent) {
        const Chain& chain = chains_[step->chain];
        run_links(chain, w, planes, registers, buffers);
        step += chain.steps - 1;
        r += chain.steps - 1;
        continue;
      }
      if (step->kind == Step::Kind::Load) {
        load(planes[step->place].at(w.row, w.column), w, buffer, *r);
        continue;
      }
      if (step->kind == Step::Kind::Store) {
        const Register& from = registers[step->in[0]];
        const Plane target = planes[step->place].at(w.row, w.column);
        if (from.data == target.data) continue;
        auto* data = static_cast<std::byte*>(const_cast<void*>(from.data));
        const int64_t stride = from.repeated ? 0 : 1;
        convert(target, {data, step->dtype, stride, stride * w.length}, w.rows, w.length);
        continue;
      }
      Tile tile;
      bool repeated = true;
      for (size_t k = 0; k < step->arity; ++k) {
        tile.in[k] = registers[step->in[k]].data;
        tile.repeated[k] = registers[step->in[k]].repeated;
        repeated = repeated && tile.repeated[k];
      }
      tile.out = repeated ? buffer : target_of(*step, w, planes, buffers);
      tile.length = repeated ? 1 : w.rows * w.length;
      if (step->kind == Step::Kind::Apply) {
        step->function(tile);
      } else {
        convert(tile.out, step->dtype, tile.in[0], steps_[step->in[0]].dtype, tile.length);
      }
      r->data = tile.out;
      r->repeated = repeated;
    }
  }

  std::vector<Loop::Array> arrays_;
  std::vector<Step> steps_;
  std::vector<Chain> chains_;
  int64_t buffer_count_;
  double grain_;
};

[[maybe_unused]] const bool kRegistered = [] {
  loop_compilers[static_cast<size_t>(DeviceType::Cpu)] = {
      has_tiles,
      [](const Loop& loop) -> std::unique_ptr<LoopKernel> {
        return std::make_unique<TiledLoop>(loop);
      },
      512};
  return true;
}();

}  // namespace
}  // namespace sampan::cpu
