// What a step does to one leaf of the params. Each takes a run of `n` values.
#pragma once

#include "vectors.h"

namespace jrl {
namespace {

JRL_FLAT float squares(const float* x, Index n) {
  Vector sum{};
  along(n, [&](Index i, Index count) { sum += load(x + i, count) * load(x + i, count); });
  return total(sum);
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
