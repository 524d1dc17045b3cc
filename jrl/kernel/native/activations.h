// Activations and their slopes. Comparisons are written so that a NaN passes as it does in JAX.
#pragma once

#include "vectors.h"

namespace jrl {
namespace {

constexpr float kLeak = 0.01f;

inline Vector at_least(Vector floor, Vector x) { return floor > x ? floor : x; }
inline Vector at_most(Vector ceiling, Vector x) { return ceiling < x ? ceiling : x; }

// A minimax rational function for |x| < 8. It passes 1 before 9, and so saturates exactly.
inline Vector tanh(Vector x) {
  x = at_most(all(9), at_least(all(-9), x));
  const Vector s = x * x;
  const Vector above =
      (((1.529248779e-8f * s + 2.193914158e-5f) * s + 3.574314312e-3f) * s + 1.344679613e-1f) * s;
  const Vector below =
      (((8.547704718e-7f * s + 3.415720266e-4f) * s + 2.617480751e-2f) * s + 4.678012544e-1f) * s;
  return at_most(all(1), at_least(all(-1), (above * x + x) / (below + 1)));
}

// Call `run(function, slope)`, so that the choice is made outside of its loops.
template <typename Run>
inline void with_functions(Activation activation, Run run) {
  switch (activation) {
    case Activation::kLinear:
      return run([](Vector x) { return x; }, [](Vector dy, Vector) { return dy; });
    case Activation::kRelu:
      return run([](Vector x) { return at_least(Vector{}, x); },
                 [](Vector dy, Vector y) { return y > 0 ? dy : Vector{}; });
    case Activation::kLeakyRelu:
      return run([](Vector x) { return x >= 0 ? x : kLeak * x; },
                 [](Vector dy, Vector y) { return y >= 0 ? dy : kLeak * dy; });
    case Activation::kTanh:
      return run([](Vector x) { return tanh(x); },
                 [](Vector dy, Vector y) { return (dy + dy * y) * (1 - y); });
  }
}

JRL_FLAT void activate(Matrix out, Activation activation) {
  if (activation == Activation::kLinear) return;
  if (out.down == out.columns) out = {out.data, 1, out.rows * out.columns, 0, 1};
  with_functions(activation, [&](auto function, auto) {
    for (Index row = 0; row < out.rows; row++) {
      float* values = out.at(row);
      along(out.columns,
            [=](Index i, Index n) { store(values + i, function(load(values + i, n)), n); });
    }
  });
}

// Its rows follow one another, and so are one run of values.
JRL_FLAT void slope(Matrix out, Matrix dy, Matrix y, Activation activation) {
  with_functions(activation, [&](auto, auto function) {
    along(out.rows * out.columns, [=](Index i, Index n) {
      store(out.data + i, function(load(dy.data + i, n), load(y.data + i, n)), n);
    });
  });
}

}  // namespace
}  // namespace jrl
