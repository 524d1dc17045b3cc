// The arithmetic that is compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace jrl {

using Index = std::int64_t;
using Word = std::uint32_t;

// In the order of `ACTIVATIONS` in formulas.py.
enum class Activation : std::int32_t { kLinear, kRelu, kLeakyRelu, kTanh };

// A view. Without data it is absent, and with `down` 0 one row stands for all.
// The methods are always inlined, or the linker might keep one compiled for another CPU.
struct Matrix {
  float* data;
  Index rows, columns, down, across;

  [[gnu::always_inline]] float* at(Index row, Index column = 0) const {
    return data + row * down + column * across;
  }
  [[gnu::always_inline]] Matrix transposed() const { return {data, columns, rows, across, down}; }
  [[gnu::always_inline]] Matrix slice(Index first, Index count) const {
    return {data ? at(first) : nullptr, count, columns, down, across};
  }
  [[gnu::always_inline]] Matrix strip(Index first, Index count) const {
    return transposed().slice(first, count).transposed();
  }
};

// `count` hashes, of which each key of two words makes `per_key` in turn.
struct Draws {
  // Without counters, a key's hashes are those of 0, 1, 2 and so on.
  const Word *keys, *counters;
  Word* out;
  Index count, per_key, counter_step;
  // Write both words of a hash, and not their exclusive or.
  bool makes_keys;
};

// update = step * mean / (sqrt(unbias * square) + epsilon), of moments of clip * gradient.
struct Adam {
  static constexpr double kFirst = 0.9, kSecond = 0.999;
  float clip, step, unbias, epsilon;
};

// Only the factors of `multiply` may be transposed.
struct Routines {
  // out = activation(start + a @ b). `start` may be absent, or be `out` itself.
  void (*multiply)(Matrix out, Matrix a, Matrix b, Matrix start, Activation);
  // out = dy * activation'(x), told from y = activation(x).
  void (*slope)(Matrix out, Matrix dy, Matrix y, Activation);
  // out = x, and out += x. With `down` 0, `out` takes the sum of all rows.
  void (*copy)(Matrix out, Matrix x);
  void (*add)(Matrix out, Matrix x);
  // Row i of `out` = the values from `x + offsets[i]` on.
  void (*gather)(Matrix out, const float* x, const Index* offsets);
  // out = activation(scale * (x - mean) / deviation + bias), row by row.
  void (*normalize)(Matrix out, Matrix x, Matrix scale, Matrix bias, float epsilon, Activation);
  // From the gradient `g` before that activation: write dx, and add to dscale.
  void (*normalize_back)(Matrix dx, Matrix dscale, Matrix g, Matrix x, Matrix scale, float epsilon);
  void (*draw)(Draws);
  // The sum of the squares; x = kept * x + taken * other; and x += Adam's update for g.
  float (*squares)(const float* x, Index n);
  void (*mix)(float* x, const float* other, Index n, float kept, float taken);
  void (*adam)(float* x, float* mu, float* nu, const float* g, Index n, Adam);
};

extern const Routines portable, avx2, avx512;

}  // namespace jrl
