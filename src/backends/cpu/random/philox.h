// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3").
#pragma once

#include <cstdint>

#include "core/function_ref.h"
#include "sampan/generator.h"
#include "sampan/tensor.h"

namespace sampan::cpu {

/// The most words that for_each_chunk hands over at once.
inline constexpr int64_t kChunkWords = 2048;

/// The four words of each of `count` blocks from `first` on. Philox's key is the seed, and its
/// counter the block number followed by the stream, all with the low word first. `count` must be a
/// multiple of 16.
void philox_blocks(Generator::Key key, uint64_t first, int64_t count, uint32_t* words);

/// Covers `count` elements, in parallel, with chunks and their random words: element i owns the
/// stream's words from i * words_each on. `words_each` is 1, 2 or 4. Chunks start at multiples of
/// 512, and the words of a short one go on to a multiple of 64.
void for_each_chunk(const Tensor& key, int64_t count, int64_t words_each,
                    FunctionRef<void(int64_t begin, int64_t size, const uint32_t* words)> body);

/// The key that a tensor of two int64 holds.
Generator::Key key_in(const Tensor& key);

/// Whether dropout keeps each of the `count` elements from `first` on. It runs on this thread.
void draw_kept(Generator::Key key, double p, int64_t first, int64_t count, bool* kept);

}  // namespace sampan::cpu
