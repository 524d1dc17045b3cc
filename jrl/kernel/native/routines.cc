// One instruction set's routines. The build names it in JRL_SET, and its width in JRL_LANES.
// Nothing here uses the standard library, whose inline functions all sets would share.
#include "moments.h"
#include "products.h"
#include "threefry.h"

namespace jrl {
namespace {

JRL_FLAT void add(Matrix out, Matrix x) {
  const Index together = out.down ? 1 : 8;
  for (Index row = 0; row < x.rows; row += together) {
    const Index rows = least(together, x.rows - row);
    along(x.columns, [=](Index i, Index n) {
      Vector sum{};
      for (Index each = 0; each < rows; each++) sum += load(x.at(row + each) + i, n);
      store(out.at(row) + i, load(out.at(row) + i, n) + sum, n);
    });
  }
}

JRL_FLAT void gather(Matrix out, const float* x, const Index* offsets) {
  for (Index row = 0; row < out.rows; row++) copy_run(out.at(row), x + offsets[row], out.columns);
}

struct Moments {
  float mean, precision;
  Vector standardized(Vector x) const { return (x - mean) * precision; }
};

// By the mean of the squares, as Flax does.
inline Moments moments(const float* x, Index columns, float epsilon) {
  Vector sum{}, second{};
  along(columns, [&](Index i, Index n) {
    const Vector v = load(x + i, n);
    sum += v;
    second += v * v;
  });
  const float mean = total(sum) / columns, variance = total(second) / columns - mean * mean;
  return {mean, 1 / __builtin_sqrtf((variance < 0 ? 0 : variance) + epsilon)};
}

// The moments of several rows come first, so that their square roots need not wait in turn.
template <typename Visit>
inline void with_moments(Matrix x, float epsilon, Visit visit) {
  for (Index first = 0; first < x.rows; first += 8) {
    const Index rows = least(8, x.rows - first);
    Moments each[8];
    for (Index i = 0; i < rows; i++) each[i] = moments(x.at(first + i), x.columns, epsilon);
    for (Index i = 0; i < rows; i++) visit(first + i, each[i]);
  }
}

JRL_FLAT void normalize(Matrix out, Matrix x, Matrix scale, Matrix bias, float epsilon,
                        Activation activation) {
  with_functions(activation, [&](auto function, auto) {
    with_moments(x, epsilon, [=](Index row, Moments m) {
      along(x.columns, [=](Index i, Index n) {
        const Vector z = m.standardized(load(x.at(row) + i, n));
        store(out.at(row) + i, function(z * load(scale.data + i, n) + load(bias.data + i, n)), n);
      });
    });
  });
}

JRL_FLAT void normalize_back(Matrix dx, Matrix dscale, Matrix g, Matrix x, Matrix scale,
                             float epsilon) {
  with_moments(x, epsilon, [=](Index row, Moments m) {
    const auto z = [=](Index i, Index n) { return m.standardized(load(x.at(row) + i, n)); };
    const auto dz = [=](Index i, Index n) {
      return load(g.at(row) + i, n) * load(scale.data + i, n);
    };
    Vector sum{}, aligned{};
    along(x.columns, [&](Index i, Index n) {
      sum += dz(i, n);
      aligned += dz(i, n) * z(i, n);
    });
    const float shift = total(sum) / x.columns, stretch = total(aligned) / x.columns;
    along(x.columns, [=](Index i, Index n) {
      if (dscale.data) {
        store(dscale.data + i, load(dscale.data + i, n) + load(g.at(row) + i, n) * z(i, n), n);
      }
      if (dx.data) store(dx.at(row) + i, (dz(i, n) - shift - z(i, n) * stretch) * m.precision, n);
    });
  });
}

}  // namespace

const Routines JRL_SET{multiply,       slope, copy,    add, gather, normalize,
                       normalize_back, draw,  squares, mix, adam};

}  // namespace jrl
