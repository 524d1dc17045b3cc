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

// In a backward pass, the gradients that nobody asked for are absent.
struct Pass {
  const Routines& routines;
  Threads threads;
  Activation activation;
  float epsilon;
  Window window;
  Matrix x, weights, bias, y, dy, dx, dweights, dbias;
};

inline Index size(Matrix m) { return m.rows * m.columns; }
inline Matrix rows_of(float* data, Index rows, Index columns) {
  return {data, rows, columns, columns, 1};
}
inline void clear(Matrix m) { std::fill_n(m.data, m.data ? size(m) : 0, 0.0f); }

// Memory that a thread keeps from call to call, since fresh pages cost more than a small layer.
enum Scratch { kSlopes, kPatches, kImage };

inline Matrix scratch(Scratch which, Index rows, Index columns) {
  struct alignas(64) Line {
    float values[16];
  };
  thread_local std::vector<Line> spaces[3];
  std::vector<Line>& lines = spaces[which];
  lines.resize(std::max<size_t>(lines.size(), (rows * columns + 15) / 16));
  return rows_of(reinterpret_cast<float*>(lines.data()), rows, columns);
}

// In blocks of rows: one for each thread, and few enough rows to stay in the second cache.
inline void multiply(const Pass& p, Matrix out, Matrix a, Matrix b, Matrix start = {},
                     Activation activation = Activation::kLinear) {
  const Index work = size(out) * a.columns;
  const Index blocks = std::max(p.threads.useful_for(work), (out.rows + 383) / 384);
  const Index rows = ((out.rows + blocks - 1) / blocks + 23) / 24 * 24;
  p.threads.each((out.rows + rows - 1) / rows, work, [&](Index block, Threads) {
    const Index first = block * rows, count = std::min(rows, out.rows - first);
    p.routines.multiply(out.slice(first, count), a.slice(first, count), b,
                        start.slice(first, count), activation);
  });
}

// Return the gradient before the activation, and add its rows to the bias's or write them there.
inline Matrix before_activation(const Pass& p, Matrix dy, Matrix y, Matrix dbias) {
  Matrix g = dy;
  const bool is_by_row = dbias.data && dbias.down;
  if (is_by_row || p.activation != Activation::kLinear) {
    g = is_by_row ? dbias : scratch(kSlopes, dy.rows, dy.columns);
    p.routines.slope(g, dy, y, p.activation);
  }
  if (dbias.data && !is_by_row) p.routines.add(dbias, g);
  return g;
}

// Call `visit(first row, g)` for blocks of that gradient, which are used while in the cache.
template <typename Visit>
void in_blocks(const Pass& p, Visit visit) {
  if (!p.dbias.down) clear(p.dbias);
  for (Index first = 0; first < p.y.rows; first += 256) {
    const auto block = [&](Matrix m) {
      return m.slice(first, std::min<Index>(256, p.y.rows - first));
    };
    visit(first, before_activation(p, block(p.dy), block(p.y), block(p.dbias)));
  }
}

inline void dense(const Pass& p) { multiply(p, p.y, p.x, p.weights, p.bias, p.activation); }

inline void dense_back(const Pass& p) {
  in_blocks(p, [&](Index first, Matrix g) {
    const Matrix x = p.x.slice(first, g.rows), so_far = first ? p.dweights : Matrix{};
    if (p.dweights.data) multiply(p, p.dweights, x.transposed(), g, so_far);
    if (p.dx.data) multiply(p, p.dx.slice(first, g.rows), g, p.weights.transposed());
  });
}

inline void norm(const Pass& p) {
  p.routines.normalize(p.y, p.x, p.weights, p.bias, p.epsilon, p.activation);
}

inline void norm_back(const Pass& p) {
  clear(p.dweights);
  in_blocks(p, [&](Index first, Matrix g) {
    p.routines.normalize_back(p.dx.slice(first, g.rows), p.dweights, g, p.x.slice(first, g.rows),
                              p.weights, p.epsilon);
  });
}

}  // namespace jrl
