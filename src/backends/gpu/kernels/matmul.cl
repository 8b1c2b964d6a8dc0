// The matrix product, where the vendor has no BLAS or it lacks the dtype. A block makes a square of
// the result, from slices of both operands in shared memory, and a thread a sixteenth of each side.
#define TILE 64
#define DEPTH 16
#define OWN 4
#define SIDE (TILE / OWN)

// `steps` are those along the tile and along the inner dimension.
FUNCTION INLINED void fetch_slice(LOCAL C* slice, Array matrix, const long* steps, long first,
                                  long size, long start, long inner) {
  UNROLL for (int turn = 0; turn < TILE * DEPTH / THREADS; ++turn) {
    // Neighbouring threads read neighbouring elements.
    const int n = turn * THREADS + THREAD;
    const int i = steps[1] == 1 ? n / DEPTH : n % TILE;
    const int k = steps[1] == 1 ? n % DEPTH : n / TILE;
    const bool inside = first + i < size && start + k < inner;
    slice[k * (TILE + 1) + i] =
        inside ? load(moved(matrix, (first + i) * steps[0] + (start + k) * steps[1]), 0) : 0;
  }
}

KERNEL {
  ARGUMENTS;
  SHARED C left_slice[DEPTH * (TILE + 1)];
  SHARED C right_slice[DEPTH * (TILE + 1)];
  const long tiles_across = (columns + TILE - 1) / TILE;
  const long tiles_down = (rows + TILE - 1) / TILE;
  const long batch = BLOCK / (tiles_across * tiles_down);
  const long top = BLOCK / tiles_across % tiles_down * TILE;
  const long side = BLOCK % tiles_across * TILE;
  const int y = THREAD / SIDE;
  const int x = THREAD % SIDE;
  const bool works = top + y < rows && side + x < columns;

  C sums[OWN * OWN] = {0};
  for (long start = 0; start < inner; start += DEPTH) {
    fetch_slice(left_slice, at(left, batches, batch), left_steps, top, rows, start, inner);
    fetch_slice(right_slice, at(right, batches, batch), right_steps, side, columns, start, inner);
    BARRIER();
    // Summing a slice by itself keeps the error of a long product down.
    C part[OWN * OWN] = {0};
    if (works) {
      for (int k = 0; k < DEPTH; ++k) {
        UNROLL for (int n = 0; n < OWN * OWN; ++n) {
          part[n] = multiply_add(left_slice[k * (TILE + 1) + y + n / OWN * SIDE],
                                 right_slice[k * (TILE + 1) + x + n % OWN * SIDE], part[n]);
        }
      }
    }
    UNROLL for (int n = 0; n < OWN * OWN; ++n) sums[n] = plus(sums[n], part[n]);
    BARRIER();
  }
  UNROLL for (int n = 0; n < OWN * OWN; ++n) {
    const long row = top + y + n / OWN * SIDE;
    const long column = side + x + n % OWN * SIDE;
    if (row >= rows || column >= columns) continue;
    const Array term = moved(at(addend, batches, batch), row * addend_steps[0] + column * addend_steps[1]);
    store(moved(at(out, batches, batch), row * out_steps[0] + column * out_steps[1]), 0,
          plus(sums[n], load(term, 0)));
  }
}
