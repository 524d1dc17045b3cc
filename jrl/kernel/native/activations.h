// Activations and their slopes. Comparisons are written so that a NaN passes as it does in JAX.
#pragma once

#include "vectors.h"

namespace jrl {
namespace {

constexpr float kLeak = 0.01f;

// A minimax rational function for |x| < 8. It passes 1 before 9, and so saturates exactly.
inline Vector tanh(Vector x) {
  constexpr float kOne = 1169904.7f;
  const Vector s = at_most(all(81), x * x);
  const Vector above =
      (((0.017890753f * s + 25.666705f) * s + 4181.6071f) * s + 157314.7f) * s + kOne;
  const Vector below = (((s + 399.60672f) * s + 30622.031f) * s + 547282.89f) * s + kOne;
  return at_most(all(1), at_least(all(-1), x * above / below));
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
                 [](Vector dy, Vector y) { return dy * ((1 + y) * (1 - y)); });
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
