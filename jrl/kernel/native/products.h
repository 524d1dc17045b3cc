// The matrix product. No entry's sum depends on the other rows, so neither do a run's bits.
#pragma once

#include "activations.h"

namespace jrl {
namespace {

// A tile of sums fills the registers: AVX2 has 16, and AVX-512 and Arm have 32.
constexpr int kRows = 6, kVectors = kLanes == 8 ? 2 : 4;
constexpr Index kWidth = kVectors * kLanes;
// A panel of `b`, kDepth by kWidth, stays in the first cache while all rows of `a` meet it.
constexpr Index kDepth = kLanes == 16 ? 128 : 256;
constexpr float kNoFloor = -__builtin_inff();

// out = max(floor, start + a @ b), where `b` may be read in whole vectors.
struct Panel {
  Matrix out, a, b, start;
  float floor;
  // If given, the first tile packs `b` here for the others, and its arithmetic hides the wait.
  float* packed;
};

template <int Rows, int Vectors, bool Packs>
inline void tile(const Panel& p, Index row) {
  const auto lanes = [&](int j) { return j + 1 < Vectors ? kLanes : p.out.columns - j * kLanes; };
  Vector sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; i++) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; j++) {
      sums[i][j] = p.start.data ? load(p.start.at(row + i) + j * kLanes, lanes(j)) : Vector{};
    }
  }
  const float *a = p.a.at(row), *b = p.b.data;
  float* packed = p.packed;
  for (Index k = p.a.columns; k > 0; k--, a += p.a.across, b += p.b.down) {
    Vector factors[Vectors];
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; j++) {
      factors[j] = load(b + j * kLanes);
      if (Packs) store(packed, factors[j]), packed += kLanes;
    }
#pragma GCC unroll 8
    for (int i = 0; i < Rows; i++) {
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; j++) sums[i][j] += a[i * p.a.down] * factors[j];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows; i++) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; j++) {
      store(p.out.at(row + i) + j * kLanes, at_least(all(p.floor), sums[i][j]), lanes(j));
    }
  }
}

// Return the row after the last tile that fits. Apart from its caller, it has registers enough.
template <int Rows, int Vectors, bool Packs = false>
JRL_FLAT Index tiles(const Panel p, Index row, Index end) {
  for (; row + Rows <= end; row += Rows) tile<Rows, Vectors, Packs>(p, row);
  return row;
}

template <int Vectors = kVectors>
void all_tiles(Panel p) {
  if constexpr (Vectors > 1) {
    if (p.out.columns <= (Vectors - 1) * kLanes) return all_tiles<Vectors - 1>(p);
  }
  // With fewer than eight sums, each would wait for its own last step.
  constexpr int kMost = Vectors == 1 ? 8 : kRows;
  const Index rows = p.out.rows, as_fours = kMost == 6 && rows % 6 == 2 ? 8 : 0;
  Index row = 0;
  if (p.packed) {
    row = tiles<kMost, Vectors, true>(p, row, kMost);
    p.b.data = p.packed, p.b.down = Vectors * kLanes;
  }
  row = tiles<kMost, Vectors>(p, row, rows - as_fours);
  if (row < rows) row = tiles<4, Vectors>(p, row, rows);
  if (row < rows) row = tiles<2, Vectors>(p, row, rows);
  if (row < rows) tiles<1, Vectors>(p, row, rows);
}

// Copy a view, which may be transposed, into rows.
JRL_FLAT void copy(Matrix to, Matrix from) {
  if (from.across == 1) {
    for (Index row = 0; row < to.rows; row++) copy_run(to.at(row), from.at(row), to.columns);
    return;
  }
  const Index rows = to.rows / 4 * 4, columns = to.columns / 4 * 4;
  // A cache line of `to` is filled at once, since rows that lie 4 kB apart evict one another.
  for (Index left = 0; left < columns; left += 16) {
    for (Index row = 0; row < rows; row += 4) {
      for (Index column = left; column < least(left + 16, columns); column += 4) {
        Four block[4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) __builtin_memcpy(&block[i], from.at(row, column + i), 16);
        transpose(block);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) __builtin_memcpy(to.at(row + i, column), &block[i], 16);
      }
    }
  }
  for (Index column = 0; column < to.columns; column++) {
    for (Index row = column < columns ? rows : 0; row < to.rows; row++) {
      *to.at(row, column) = *from.at(row, column);
    }
  }
}

void by_panels(Matrix out, Matrix a, Matrix b, Matrix start, float floor) {
  alignas(64) float packed[kDepth * kWidth];
  // For a few rows, as when acting, packing would take as long as the product. Shallow panels then
  // read `b` nearly in its order.
  const bool is_in_place = b.across == 1 && out.rows <= 2 * kRows;
  const Index step = is_in_place && b.rows * b.columns > 1 << 15 ? 8 : kDepth;
  for (Index k = 0; k < a.columns; k += step) {
    const Index depth = least(step, a.columns - k);
    for (Index column = 0; column < out.columns; column += kWidth) {
      const Index width = least(kWidth, out.columns - column);
      Matrix panel = b.slice(k, depth).strip(column, width);
      const bool is_whole = b.across == 1 && width % kLanes == 0;
      if (!is_whole) {
        const Matrix copied{packed, depth, width, (width + kLanes - 1) / kLanes * kLanes, 1};
        for (Index row = 0; width % kLanes && row < depth; row++) {
          store(copied.at(row, copied.down - kLanes), Vector{});
        }
        copy(copied, panel);
        panel = copied;
      }
      all_tiles({out.strip(column, width), a.strip(k, depth), panel,
                 (k ? out : start).strip(column, width), k + depth == a.columns ? floor : kNoFloor,
                 is_whole && !is_in_place ? packed : nullptr});
    }
  }
}

// For a head's few outputs, whose lanes would be empty: vectors run along the sum instead.
JRL_FLAT void by_dots(Matrix out, Matrix a, Matrix b, Matrix start) {
  alignas(64) float weights[kDepth * kWidth];
  for (Index column = 0; column < out.columns; column++) {
    for (Index k = 0; k < a.columns; k++) weights[k] = *b.at(k, column);
    for (Index row = 0; row < out.rows; row += 4) {
      const Index rows = least(4, out.rows - row);
      Vector sums[4] = {};
      along(a.columns, [&](Index k, Index n) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
          sums[i] += load(a.at(row + least(i, rows - 1)) + k, n) * load(weights + k, n);
        }
      });
      Four parts[4] = {folded(sums[0]), folded(sums[1]), folded(sums[2]), folded(sums[3])};
      transpose(parts);
      const Four dots = (parts[0] + parts[1]) + (parts[2] + parts[3]);
      for (Index i = 0; i < rows; i++) {
        *out.at(row + i, column) = dots[i] + (start.data ? *start.at(row + i, column) : 0);
      }
    }
  }
}

// out.T = start.T + b.T @ a.T, with the same sums.
void by_transposing(Matrix out, Matrix a, Matrix b, Matrix start) {
  constexpr Index kValues = 8192;
  alignas(64) float flipped[kValues];
  for (Index row = 0; row < out.rows; row += 256) {
    const Index rows = least(256, out.rows - row), step = kValues / rows;
    for (Index column = 0; column < out.columns; column += step) {
      const Index columns = least(step, out.columns - column);
      const auto block = [=](Matrix m) { return m.slice(row, rows).strip(column, columns); };
      const Matrix result{flipped, columns, rows, rows, 1};
      if (start.data) copy(result, block(start).transposed());
      by_panels(result, b.transposed().slice(column, columns), a.slice(row, rows).transposed(),
                start.data ? result : Matrix{}, kNoFloor);
      copy(block(out), result.transposed());
    }
  }
}

void multiply(Matrix out, Matrix a, Matrix b, Matrix start, Activation activation) {
  const bool is_narrow = out.columns <= kLanes / 2, is_relu = activation == Activation::kRelu;
  const bool is_wide_and_transposed =
      b.across != 1 && b.rows >= 4 * out.rows && b.columns >= 8 * out.rows;
  // Each dot ends in a sum over the lanes, so that past four a half-empty panel is faster.
  const bool has_few_dots = is_narrow && out.columns <= 4;
  if (has_few_dots && a.across == 1 && a.columns >= 2 * kLanes && a.columns <= kDepth * kWidth) {
    by_dots(out, a, b, start);
  } else if ((is_narrow && a.across != 1) || is_wide_and_transposed) {
    // A head's gradient then has full lanes, and a few rows' gradient packs the smaller factor.
    by_transposing(out, a, b, start);
  } else {
    by_panels(out, a, b, start, is_relu ? 0 : kNoFloor);
    if (is_relu) return;
  }
  activate(out, activation);
}

}  // namespace
}  // namespace jrl
