#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "backends/cpu/convert.h"
#include "backends/cpu/pointwise/complex.h"
#include "backends/cpu/pointwise/tile.h"
#include "runtime/parallel.h"

namespace sampan::cpu {
namespace {

/// Small enough that the buffers of all operands stay in L1.
constexpr int64_t kTileBytes = 4096;
/// Rows shorter than this are gathered, several to a tile.
constexpr int64_t kShortRow = 128;
constexpr int64_t kTransposedWidth = 32;

std::unordered_map<const Op*, TileChooser>& table() {
  static std::unordered_map<const Op*, TileChooser> choosers;
  return choosers;
}

bool holds_bytes(const Tensor& input) {
  if (input.dtype() != DType::Int64) return input.dtype() <= DType::UInt8;
  return input.dim() == 0 && *input.data<int64_t>() >= 0 && *input.data<int64_t>() <= UINT8_MAX;
}

/// Integers compute in a type that holds every operand, so the result is the exact one, wrapped.
DType integer_dtype(Span<Tensor> inputs, DType output) {
  bool all_bool = output == DType::Bool;
  bool narrow = output != DType::Int64;
  for (const Tensor& input : inputs) {
    all_bool = all_bool && input.dtype() == DType::Bool;
    if (input.dtype() != DType::Int64) continue;
    const int64_t* value = input.data<int64_t>();
    narrow = narrow && input.dim() == 0 && *value == static_cast<int32_t>(*value);
  }
  if (all_bool) return DType::Bool;
  if (output <= DType::UInt8 && std::all_of(inputs.begin(), inputs.end(), holds_bytes)) {
    return DType::UInt8;
  }
  return narrow ? DType::Int32 : DType::Int64;
}

/// The dtype that the operands of an operation with a bool result meet in.
DType comparison_dtype(Span<Tensor> inputs) {
  const DType dtype = result_type(inputs);
  if (!is_floating(dtype)) return DType::Bool;
  // Integers are compared with a real number exactly, in whichever type holds that number.
  bool whole = true;
  for (const Tensor& input : inputs) {
    if (!is_floating(input.dtype())) continue;
    if (!input.is_number()) return dtype;
    const double value = *input.data<double>();
    whole = whole && value == std::trunc(value) && std::abs(value) < 0x1p63;
  }
  return whole ? DType::Int64 : DType::Float64;
}

/// One block of the iterator, cut into tiles. Plane 0 is the output.
void run_block(TypedTile loop, size_t arity, const Block& block) {
  const int64_t capacity = kTileBytes / itemsize(loop.dtype);
  bool transposed = false;
  bool direct = true;
  for (size_t k = 0; k <= arity; ++k) {
    const Plane& plane = block.planes[k];
    transposed = transposed || (plane.is_transposed() && block.rows > 1);
    direct = direct && plane.step <= 1 && plane.dtype == (k == 0 ? loop.result : loop.dtype);
  }
  const int64_t longest = transposed ? kTransposedWidth : capacity;
  const int64_t width = direct ? block.length : std::min(block.length, longest);
  const int64_t height = width < kShortRow ? capacity / width : 1;

  alignas(64) std::byte buffers[kMaxOperands + 1][kTileBytes];
  // What each buffer holds, so that a row that is broadcast down the block is gathered once.
  struct Held {
    const std::byte* data;
    int64_t rows;
    int64_t length;
  };
  std::array<Held, kMaxOperands + 1> held{};
  Tile tile;
  for (int64_t row = 0; row < block.rows; row += height) {
    const int64_t h = std::min(height, block.rows - row);
    for (int64_t column = 0; column < block.length; column += width) {
      const int64_t w = std::min(width, block.length - column);
      for (size_t k = 1; k <= arity; ++k) {
        const Plane source = block.planes[k].at(row, column);
        const bool repeated = source.step == 0 && (h == 1 || source.row_step == 0);
        const bool usable = source.dtype == loop.dtype && (repeated || source.is_packed(h, w));
        tile.repeated[k - 1] = repeated;
        tile.in[k - 1] = usable ? source.data : buffers[k];
        if (usable || (held[k].data == source.data && held[k].rows >= h && held[k].length == w)) {
          continue;
        }
        convert({buffers[k], loop.dtype, 1, w}, source, repeated ? 1 : h, repeated ? 1 : w);
        held[k] = {source.data, repeated && source.row_step != 0 ? 0 : h, w};
      }
      const Plane target = block.planes[0].at(row, column);
      const bool usable = target.dtype == loop.result && target.is_packed(h, w);
      tile.out = usable ? target.data : buffers[0];
      tile.length = h * w;
      loop.function(tile);
      if (!usable) convert(target, {buffers[0], loop.result, 1, w}, h, w);
    }
  }
}

/// Every operand is of the compute type, and repeated or laid out as the contiguous output is.
void run_flat(TypedTile loop, const Tiles& tiles, const Tile& whole) {
  const auto grain = static_cast<int64_t>(tiles.grain);
  if (whole.length <= grain) return loop.function(whole);
  parallel_for(whole.length, grain, [&](int64_t begin, int64_t end) {
    const int64_t skipped = begin * itemsize(loop.dtype);
    Tile tile = whole;
    tile.out = static_cast<std::byte*>(tile.out) + begin * itemsize(loop.result);
    for (size_t k = 0; k < tiles.arity; ++k) {
      if (!tile.repeated[k]) tile.in[k] = static_cast<const std::byte*>(tile.in[k]) + skipped;
    }
    tile.length = end - begin;
    loop.function(tile);
  });
}

void run_loop(const Tiles& tiles, TypedTile loop, Span<Tensor> inputs, Span<Attr> attrs,
              const Tensor& output) {
  alignas(double) std::byte singles[kMaxOperands][sizeof(Complex<double>)];
  Tile tile{output.mutable_data(), {}, {}, output.count()};
  bool flat = output.is_contiguous() && output.dtype() == loop.result;
  for (size_t k = 0; k < tiles.arity; ++k) {
    tile.repeated[k] = k >= inputs.size() || inputs[k].count() == 1;
    tile.in[k] = singles[k];
    if (k >= inputs.size()) {
      store_scalar(singles[k], loop.dtype, attrs[k - inputs.size()].as<Scalar>());
    } else if (tile.repeated[k] && inputs[k].dtype() != loop.dtype) {
      convert(singles[k], loop.dtype, inputs[k].data(), inputs[k].dtype(), 1);
    } else {
      const Tensor& input = inputs[k];
      tile.in[k] = input.data();
      flat = flat && input.dtype() == loop.dtype && input.is_contiguous() &&
             (tile.repeated[k] || input.count() == tile.length);
    }
  }
  if (flat) return run_flat(loop, tiles, tile);

  SmallVector<Array, kMaxOperands + 1> arrays{output};
  for (size_t k = 0; k < tiles.arity; ++k) {
    arrays.push_back(tile.in[k] == singles[k] ? Array(singles[k], loop.dtype, {}, {}) : inputs[k]);
  }
  Iterator(arrays).for_each(static_cast<int64_t>(tiles.grain),
                            [&](const Block& block) { run_block(loop, tiles.arity, block); });
}

void run_tiles(const Tiles& tiles, DType dtype, Span<Tensor> inputs, Span<Attr> attrs,
               const Tensor& output) {
  const DType compute = is_floating(dtype) ? compute_dtype(dtype) : integer_dtype(inputs, dtype);
  run_loop(tiles, tile_for(tiles, compute), inputs, attrs, output);
}

void run_complex(const Call& call, const Tensor& output) {
  const auto& [tiles, gives_real] = complex_tiles(call);
  const DType dtype = result_type(call.inputs);
  const TypedTile loop{dtype == DType::Complex64 ? tiles.float32 : tiles.float64, dtype,
                       gives_real ? real_dtype(dtype) : dtype};
  run_loop(tiles, loop, call.inputs, call.attrs, output);
}

void run_pointwise(const Call& call, Outputs outputs) {
  for (const Tensor& input : call.inputs) {
    if (is_complex(input.dtype())) return run_complex(call, outputs[0]);
  }
  const Tiles& tiles = tiles_of(call);
  const Tensor& output = outputs[0];
  const bool compares = output.dtype() == DType::Bool;
  const DType dtype = compares ? comparison_dtype(call.inputs) : output.dtype();
  if (call.into != nullptr && call.op.checks_values && !is_floating(dtype)) {
    // An integer division that meets a zero must leave its target as it was.
    const Tensor staged = Tensor::allocate({output.shape(), output.dtype()});
    run_tiles(tiles, dtype, call.inputs, call.attrs, staged);
    return copy(output, staged);
  }
  if (!compares || !is_half(dtype)) return run_tiles(tiles, dtype, call.inputs, call.attrs, output);

  // Rounded first, a half tensor equals the number that it was filled with.
  Tensors rounded;
  for (const Tensor& input : call.inputs) {
    rounded.push_back(input.dtype() == dtype ? input : contiguous_as(input, dtype));
  }
  run_tiles(tiles, dtype, rounded, call.attrs, output);
}

}  // namespace

bool has_tiles(const Op& op) { return table().contains(&op); }

const Tiles& tiles_of(const Call& call) { return table().find(&call.op)->second(call); }

bool register_tiles(Op& op, TileChooser choose) noexcept {
  table().emplace(&op, choose);
  op.kernels[static_cast<size_t>(DeviceType::Cpu)].run = run_pointwise;
  return true;
}

}  // namespace sampan::cpu
