// A pointwise kernel is a set of tile functions: loops over contiguous elements of one compute
// type. The driver does the broadcasting, strides, conversion and threads for all of them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "sampan/op.h"

namespace sampan::cpu {

inline constexpr size_t kMaxOperands = 4;

/// The output may be one of the inputs. A truth value is 0 or 1 in the compute type.
struct Tile {
  void* out;
  std::array<const void*, kMaxOperands> in;
  /// Whether an input is one element, which stands for all.
  std::array<bool, kMaxOperands> repeated;
  int64_t length;
};

using TileFunction = void (*)(const Tile&);

/// How many elements are worth a hand-off to another thread.
enum class Grain : int32_t { kArithmetic = 16384, kTranscendental = 4096, kScalar = 1024 };

struct Tiles {
  /// The operands are the operation's tensors, and then as many of its attributes as this leaves.
  size_t arity = 0;
  Grain grain = Grain::kArithmetic;
  /// By compute type. Without one for bool or int32, the next wider serves.
  TileFunction boolean = nullptr;
  TileFunction int32 = nullptr;
  TileFunction int64 = nullptr;
  TileFunction float32 = nullptr;
  TileFunction float64 = nullptr;
  /// Only where bytes need no widening to give the exact result, wrapped.
  TileFunction uint8 = nullptr;
};

struct TypedTile {
  TileFunction function;
  DType dtype;
  DType result = dtype;
};

inline TypedTile tile_for(const Tiles& tiles, DType compute) {
  if (compute == DType::Float32) return {tiles.float32, compute};
  if (compute == DType::Float64) return {tiles.float64, compute};
  if (compute == DType::Bool && tiles.boolean != nullptr) return {tiles.boolean, compute};
  if (compute == DType::UInt8 && tiles.uint8 != nullptr) return {tiles.uint8, compute};
  if (compute != DType::Int64 && tiles.int32 != nullptr) return {tiles.int32, DType::Int32};
  return {tiles.int64, DType::Int64};
}

/// The tile of a binary function of single elements, for what vector units cannot do.
template <class T, T (*kFunction)(T, T)>
void scalar_tile(const Tile& tile) {
  const auto* a = static_cast<const T*>(tile.in[0]);
  const auto* b = static_cast<const T*>(tile.in[1]);
  const int64_t a_step = tile.repeated[0] ? 0 : 1;
  const int64_t b_step = tile.repeated[1] ? 0 : 1;
  auto* out = static_cast<T*>(tile.out);
  for (int64_t i = 0; i < tile.length; ++i) out[i] = kFunction(a[i * a_step], b[i * b_step]);
}

/// A fused loop chooses once, so this may not read tensors, nor tell real numbers apart except by
/// whether they are 0 or 1.
using TileChooser = const Tiles& (*)(const Call&);

bool has_tiles(const Op& op);
const Tiles& tiles_of(const Call& call);

/// Enters an operation in the table of tiles, and makes the driver its CPU kernel.
bool register_tiles(Op& op, TileChooser choose) noexcept;

/// Calls `make` once, on first use, when the instruction set is known.
#define SAMPAN_TILES(make)               \
  ([]() -> const auto& {                 \
    static const auto kTiles = (make)(); \
    return kTiles;                       \
  }())

/// At namespace scope, gives an operation its tiles. The expression may read the Call `call`.
#define SAMPAN_CPU_TILES(Name, ...)                                                     \
  [[maybe_unused]] static const bool kRegistered##Name = ::sampan::cpu::register_tiles( \
      ::sampan::op::Name::op,                                                           \
      []([[maybe_unused]] const Call& call) -> const Tiles& { return __VA_ARGS__; })

}  // namespace sampan::cpu
