// Threefry-2x32 with 20 rounds (Salmon et al., 2011), on which JAX's default keys draw.
#pragma once

#include "vectors.h"

namespace jrl {
namespace {

using Words = Word __attribute__((vector_size(4 * JRL_LANES)));

struct Pairs {
  Words high, low;
};

inline Pairs hash(Pairs key, Words counter) {
  constexpr int kTurns[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const Words schedule[3] = {key.high, key.low, key.high ^ key.low ^ 0x1BD11BDA};
  Words high = key.high, low = key.low + counter;
#pragma GCC unroll 5
  for (Word group = 1; group <= 5; group++) {
#pragma GCC unroll 4
    for (const int turn : kTurns[(group - 1) % 2]) {
      high += low;
      low = (low << turn | low >> (32 - turn)) ^ high;
    }
    high += schedule[group % 3];
    low += schedule[(group + 1) % 3] + group;
  }
  return {high, low};
}

JRL_FLAT void draw(const Draws d) {
  Words lanes{};
  for (Index lane = 0; lane < kLanes; lane++) lanes[lane] = lane;
  const Word* key = d.keys;
  for (Index first = 0, place = 0; first < d.count; first += kLanes) {
    const Index count = least(kLanes, d.count - first);
    Pairs keys{key[0] + Words{}, key[1] + Words{}};
    Words counters = lanes + Word(place);
    if (!d.counters && place + kLanes < d.per_key) {
      place += kLanes;
    } else {
      for (Index lane = 0; lane < count; lane++) {
        keys.high[lane] = key[0];
        keys.low[lane] = key[1];
        counters[lane] = d.counters ? d.counters[(first + lane) * d.counter_step] : place;
        if (++place == d.per_key) place = 0, key += 2;
      }
    }
    const Pairs hashed = hash(keys, counters);
    if (d.makes_keys) {
      for (Index lane = 0; lane < count; lane++) {
        d.out[2 * (first + lane)] = hashed.high[lane];
        d.out[2 * (first + lane) + 1] = hashed.low[lane];
      }
    } else {
      // `store` only moves bits.
      store(reinterpret_cast<float*>(d.out + first), Vector(hashed.high ^ hashed.low), count);
    }
  }
}

}  // namespace
}  // namespace jrl
