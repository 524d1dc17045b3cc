// The forward and backward pass of each layer, for one member of a stack. formulas.py defines them.
#pragma once

#include <algorithm>
#include <vector>

#include "routines.h"
#include "threads.h"

namespace jrl {

// Where the patches of a convolution lie. `top` and `left` are the padding.
struct Window {
  Index height, width, channels, tall, wide, down, across, top, left, rows, columns;
};

// The gradients that nobody asked for are absent. A bias that all rows share has `down` 0.
struct Pass {
  const Routines& routines;
  Threads threads;
  Activation activation;
  float epsilon;
  Window window;
  Matrix x, weights, bias, y, dy, dx, dweights, dbias;
  bool is_first = true;
};

inline Index size(Matrix m) { return m.rows * m.columns; }
inline Matrix rows_of(float* data, Index rows, Index columns) {
  return {data, rows, columns, columns, 1};
}
// In multiplications, of which a pass over a value is worth about 16.
inline Index work_of(Matrix y, Matrix weights) { return size(y) * (16 + weights.rows); }
inline void clear(Matrix m) { std::fill_n(m.data, m.data ? size(m) : 0, 0.0f); }

// Memory that a thread keeps from call to call, since fresh pages cost more than a small layer.
enum Scratch { kSlopes, kPatches, kImage, kSums };

inline Matrix scratch(Scratch which, Index rows, Index columns) {
  struct alignas(64) Line {
    float values[16];
  };
  thread_local std::vector<Line> spaces[4];
  std::vector<Line>& lines = spaces[which];
  lines.resize(std::max<size_t>(lines.size(), (rows * columns + 15) / 16));
  return rows_of(reinterpret_cast<float*>(lines.data()), rows, columns);
}

// In blocks: one for each thread, and of few enough rows to stay in the second cache.
inline void multiply(const Pass& p, Matrix out, Matrix a, Matrix b, Matrix start = {},
                     Activation activation = Activation::kLinear) {
  const Index work = size(out) * a.columns, threads = p.threads.useful_for(work);
  // Blocks of rows would each pack all of `b`. None of columns is narrow enough to change a sum.
  const Index parts = out.rows < 128 ? std::clamp<Index>(out.columns / 64, 1, threads) : 1;
  const Index wanted = std::max(threads / parts, (out.rows + 383) / 384);
  const Index rows = ((out.rows + wanted - 1) / wanted + 23) / 24 * 24;
  p.threads.each((out.rows + rows - 1) / rows * parts, work, [&](Index block, Threads) {
    const Index top = block / parts * rows, height = std::min(rows, out.rows - top);
    const Index part = block % parts, step = out.columns / parts / 16 * 16, left = part * step;
    const Index width = part + 1 < parts ? step : out.columns - left;
    p.routines.multiply(out.slice(top, height).strip(left, width), a.slice(top, height),
                        b.strip(left, width), start.slice(top, height).strip(left, width),
                        activation);
  });
}

// Call `visit` with passes of `rows` rows each, whose values stay in the cache while they are used.
// Each adds to the gradients of the params that it is given.
template <typename Visit>
void in_blocks(const Pass& p, Index rows, Visit visit) {
  // The blocks are dealt into shares, which sum apart. Their number is not that of the threads,
  // on which the order of a sum must not depend.
  const Index blocks = (p.x.rows + rows - 1) / rows, work = work_of(p.y, p.weights);
  const Index shares =
      std::clamp<Index>(work / Threads::kWorthAThread, 1, std::min<Index>(blocks, 16));
  const Index weights = size(p.dweights), each = weights + (p.dbias.down ? 0 : size(p.dbias));
  const Matrix sums = scratch(kSums, shares - 1, each);
  p.threads.each(shares, work, [&](Index share, Threads threads) {
    Pass own = p;
    own.threads = threads;
    if (share && weights) own.dweights.data = sums.at(share - 1);
    if (share && each > weights) own.dbias.data = sums.at(share - 1, weights);
    if (!own.dbias.down) clear(own.dbias);
    for (Index first = share * rows; first < p.x.rows; first += shares * rows) {
      Pass block = own;
      block.is_first = first == share * rows;
      for (Matrix* m : {&block.x, &block.bias, &block.y, &block.dy, &block.dx, &block.dbias}) {
        if (m->down) *m = m->slice(first, std::min(rows, p.x.rows - first));
      }
      visit(block);
    }
  });
  if (shares == 1) return;
  p.routines.add({p.dweights.data, 1, weights, 0, 1}, sums.strip(0, weights));
  p.routines.add(p.dbias, sums.strip(weights, each - weights));
}

inline void dense(const Pass& p) { multiply(p, p.y, p.x, p.weights, p.bias, p.activation); }

// Return the gradient before the activation, and add its rows to the bias's or write them there.
inline Matrix before_activation(const Pass& p) {
  Matrix g = p.dy;
  if (p.dbias.down || p.activation != Activation::kLinear) {
    g = p.dbias.down ? p.dbias : scratch(kSlopes, g.rows, g.columns);
    p.routines.slope(g, p.dy, p.y, p.activation);
  }
  if (p.dbias.data && !p.dbias.down) p.routines.add(p.dbias, g);
  return g;
}

inline void dense_block_back(const Pass& p) {
  const Matrix g = before_activation(p), so_far = p.is_first ? Matrix{} : p.dweights;
  if (p.dweights.data) multiply(p, p.dweights, p.x.transposed(), g, so_far);
  if (p.dx.data) multiply(p, p.dx, g, p.weights.transposed());
}

inline void dense_back(const Pass& whole) { in_blocks(whole, 256, dense_block_back); }

inline void norm(const Pass& whole) {
  in_blocks(whole, 256, [](const Pass& p) {
    p.routines.normalize(p.y, p.x, p.weights, p.bias, p.epsilon, p.activation);
  });
}

inline void norm_back(const Pass& whole) {
  in_blocks(whole, 256, [](const Pass& p) {
    if (p.is_first) clear(p.dweights);
    p.routines.normalize_back(p.dx, p.dweights, before_activation(p), p.x, p.weights, p.epsilon);
  });
}

}  // namespace jrl
