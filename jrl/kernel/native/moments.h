// What a step does to one leaf of the params. Each takes a run of `n` values.
#pragma once

#include "vectors.h"

namespace jrl {
namespace {

JRL_FLAT float squares(const float* x, Index n) {
  // Four sums, so that none waits for its own last step.
  Vector sums[4] = {};
  const Index whole = n / (4 * kLanes) * (4 * kLanes);
  for (const float* end = x + whole; x < end;) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++, x += kLanes) sums[i] += load(x) * load(x);
  }
  along(n - whole,
        [&](Index i, Index count) { sums[0] += load(x + i, count) * load(x + i, count); });
  return total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

JRL_FLAT void mix(float* x, const float* other, Index n, float kept, float taken) {
  along(n, [=](Index i, Index count) {
    store(x + i, kept * load(x + i, count) + taken * load(other + i, count), count);
  });
}

JRL_FLAT void adam(float* x, float* mu, float* nu, const float* g, Index n, const Adam a) {
  along(n, [=](Index i, Index count) {
    const Vector clipped = a.clip * load(g + i, count);
    const Vector mean =
        float(1 - Adam::kFirst) * clipped + float(Adam::kFirst) * load(mu + i, count);
    const Vector square =
        float(1 - Adam::kSecond) * (clipped * clipped) + float(Adam::kSecond) * load(nu + i, count);
    store(mu + i, mean, count);
    store(nu + i, square, count);
    const Vector update = a.step * mean / (root(a.unbias * square) + a.epsilon);
    store(x + i, load(x + i, count) + update, count);
  });
}

}  // namespace
}  // namespace jrl
