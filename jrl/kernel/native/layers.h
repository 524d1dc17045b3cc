// The forward and backward pass of each layer, for one member of a stack. formulas.py defines them.
#pragma once

#include <algorithm>
#include <cstring>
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

// Memory that is not cleared, and begins on a cache line.
class Scratch {
 public:
  Matrix matrix(Index rows, Index columns) {
    lines_.reset(new Line[rows * columns / 16 + 1]);
    return rows_of(reinterpret_cast<float*>(lines_.get()), rows, columns);
  }

 private:
  struct alignas(64) Line {
    float values[16];
  };
  std::unique_ptr<Line[]> lines_;
};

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

// Return the gradient before the activation, and add its rows to the bias's.
inline Matrix before_activation(const Pass& p, Matrix dy, Matrix y, Matrix dbias, Scratch& space) {
  Matrix g = dy;
  const bool is_by_row = dbias.data && dbias.rows > 1;
  if (is_by_row || p.activation != Activation::kLinear) {
    g = is_by_row ? dbias : space.matrix(dy.rows, dy.columns);
    p.routines.slope(g, dy, y, p.activation);
  }
  if (dbias.data && !is_by_row) p.routines.add_rows(dbias, g);
  return g;
}

inline void dense(const Pass& p) { multiply(p, p.y, p.x, p.weights, p.bias, p.activation); }

inline void dense_back(const Pass& p) {
  Scratch space;
  if (p.dbias.rows == 1) clear(p.dbias);
  const Matrix g = before_activation(p, p.dy, p.y, p.dbias, space);
  if (p.dweights.data) multiply(p, p.dweights, p.x.transposed(), g);
  if (p.dx.data) multiply(p, p.dx, g, p.weights.transposed());
}

inline void norm(const Pass& p) {
  p.routines.normalize(p.y, p.x, p.weights, p.bias, p.epsilon, p.activation);
}

inline void norm_back(const Pass& p) {
  Scratch space;
  clear(p.dweights);
  clear(p.dbias);
  const Matrix g = before_activation(p, p.dy, p.y, p.dbias, space);
  p.routines.normalize_back(p.dx, p.dweights, g, p.x, p.weights, p.epsilon);
}

}  // namespace jrl
