// Runs a fused loop as a list of calls to the eager tile functions, a tile at a time, so that what
// passes between them stays in the first-level cache and every bit is as in eager.
#include "core/loop.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/convert.h"
#include "backends/cpu/pointwise/tile.h"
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

/// Its place in the program names its result.
struct Step {
  enum class Kind : uint8_t { Number, Load, Convert, Apply, Store };

  Kind kind;
  DType dtype;
  uint8_t arity = 0;
  std::array<uint32_t, kMaxOperands> in = {};
  /// The number, the array that is loaded or stored, or one that can take the result directly.
  uint32_t place = kAbsent;
  uint32_t buffer = 0;
  TileFunction function = nullptr;
};

class Lowering {
 public:
  explicit Lowering(const Loop& loop) : loop_(loop), forms_(loop.values.size()) {
    for (uint32_t value = 0; value < loop.values.size(); ++value) lower(value);
    add_stores();
    assign_buffers();
  }

  std::vector<Step> steps;
  uint32_t buffer_count = 0;
  /// In tasks per element, by the grains of the operations.
  double cost = 0;

 private:
  uint32_t emit(const Step& step) {
    steps.push_back(step);
    return static_cast<uint32_t>(steps.size() - 1);
  }

  /// The step that gives the value as `dtype`.
  uint32_t form(uint32_t value, DType dtype) {
    const Loop::Value& v = loop_.values[value];
    auto& known = forms_[value];
    if (known.empty() && v.kind == Loop::Value::Kind::Load) {
      known.push_back(emit({.kind = Step::Kind::Load, .dtype = v.dtype, .place = v.source}));
    }
    for (const uint32_t step : known) {
      if (steps[step].dtype == dtype) return step;
    }
    known.push_back(v.kind == Loop::Value::Kind::Number
                        ? emit({.kind = Step::Kind::Number, .dtype = dtype, .place = v.source})
                        : converted(known[0], dtype));
    return known.back();
  }

  uint32_t converted(uint32_t step, DType dtype) {
    return emit({.kind = Step::Kind::Convert, .dtype = dtype, .arity = 1, .in = {step}});
  }

  void lower(uint32_t value) {
    const Loop::Value& v = loop_.values[value];
    if (v.kind == Loop::Value::Kind::Convert) {
      // A load points into an array, which a store may overwrite.
      const uint32_t step = form(v.operands[0], v.dtype);
      forms_[value].push_back(steps[step].kind == Step::Kind::Load ? converted(step, v.dtype)
                                                                   : step);
    }
    if (v.kind != Loop::Value::Kind::Apply) return;
    const Tensors absent(v.operands.size());
    const Tiles& tiles = tiles_of({*v.op, absent, v.attrs});
    const TypedTile tile = tile_for(tiles, v.compute);
    const DType dtype = tile.dtype;
    Step step{.kind = Step::Kind::Apply,
              .dtype = dtype,
              .arity = static_cast<uint8_t>(tiles.arity),
              .function = tile.function};
    for (size_t k = 0; k < tiles.arity; ++k) {
      const size_t tensors = v.operands.size();
      step.in[k] = form(k < tensors ? v.operands[k] : v.attr_values[k - tensors], dtype);
    }
    const uint32_t result = emit(step);
    const bool exact = dtype == v.dtype || (v.dtype == DType::Bool && is_floating(dtype));
    forms_[value].push_back(exact ? result : converted(result, v.dtype));
    cost += 1.0 / static_cast<double>(tiles.grain);
  }

  std::vector<uint32_t> last_uses() const {
    std::vector<uint32_t> last(steps.size());
    for (uint32_t i = 0; i < steps.size(); ++i) {
      last[i] = i;
      for (size_t k = 0; k < steps[i].arity; ++k) last[steps[i].in[k]] = i;
    }
    return last;
  }

  /// A result goes straight into its array, unless that still holds something to be read.
  void add_stores() {
    std::vector<std::pair<uint32_t, uint32_t>> results;
    for (uint32_t a = 0; a < loop_.arrays.size(); ++a) {
      const Loop::Array& array = loop_.arrays[a];
      if (array.stored != kAbsent) results.emplace_back(a, form(array.stored, array.dtype));
    }
    const std::vector<uint32_t> last = last_uses();
    std::vector<uint32_t> busy_until(loop_.arrays.size());
    for (uint32_t i = 0; i < steps.size(); ++i) {
      if (steps[i].kind != Step::Kind::Load) continue;
      uint32_t& until = busy_until[loop_.arrays[steps[i].place].memory];
      until = std::max(until, last[i]);
    }
    std::vector<SmallVector<Step, 1>> after(steps.size());
    for (const auto& [array, result] : results) {
      Step& step = steps[result];
      const uint32_t busy = busy_until[loop_.arrays[array].memory];
      const bool free = step.kind == Step::Kind::Apply ? busy <= result : busy < result;
      if (free && step.place == kAbsent) step.place = array;
      after[std::max(busy, result)].push_back({Step::Kind::Store, step.dtype, 1, {result}, array});
    }
    std::vector<Step> merged;
    std::vector<uint32_t> moved(steps.size());
    const auto append = [&](Step step) {
      for (size_t k = 0; k < step.arity; ++k) step.in[k] = moved[step.in[k]];
      merged.push_back(step);
    };
    for (uint32_t i = 0; i < steps.size(); ++i) {
      moved[i] = static_cast<uint32_t>(merged.size());
      append(steps[i]);
      for (const Step& store : after[i]) append(store);
    }
    steps = std::move(merged);
  }

  /// Loads keep theirs, since what they gather can serve the next tile too.
  void assign_buffers() {
    std::vector<uint32_t> last = last_uses();
    std::vector<uint32_t> spare;
    const auto is_result = [](const Step& step) {
      return step.kind == Step::Kind::Convert || step.kind == Step::Kind::Apply;
    };
    for (uint32_t i = 0; i < steps.size(); ++i) {
      Step& step = steps[i];
      if (is_result(step) && !spare.empty()) {
        step.buffer = spare.back();
        spare.pop_back();
      } else if (is_result(step) || step.kind == Step::Kind::Load) {
        step.buffer = buffer_count++;
      }
      for (size_t k = 0; k < step.arity; ++k) {
        if (last[step.in[k]] != i || !is_result(steps[step.in[k]])) continue;
        spare.push_back(steps[step.in[k]].buffer);
        last[step.in[k]] = kAbsent;
      }
    }
  }

  const Loop& loop_;
  /// For each value, the steps that hold it. The first is the one to convert from.
  std::vector<SmallVector<uint32_t, 2>> forms_;
};

/// A step's result for the present tile.
struct Register {
  const void* data;
  bool repeated;
  /// A number, or what a load's buffer holds.
  union {
    double number;
    const std::byte* gathered;
  };
  int32_t rows;
  int32_t length;
};

class TiledLoop final : public LoopKernel {
 public:
  explicit TiledLoop(const Loop& loop) : arrays_(loop.arrays) {
    Lowering lowered(loop);
    steps_ = std::move(lowered.steps);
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
      r.gathered = nullptr;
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

  void run_tile(Window w, const Plane* planes, Register* registers, std::byte* buffers) const {
    Register* r = registers;
    for (auto step = steps_.begin(); step != steps_.end(); ++step, ++r) {
      std::byte* buffer = buffers + step->buffer * kBufferBytes;
      if (step->kind == Step::Kind::Number) continue;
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
      tile.out = buffer;
      tile.length = repeated ? 1 : w.rows * w.length;
      if (step->place != kAbsent && !repeated && planes[step->place].is_packed(w.rows, w.length)) {
        tile.out = planes[step->place].at(w.row, w.column).data;
      }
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
