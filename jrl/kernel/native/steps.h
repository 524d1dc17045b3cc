// Steps that change or measure whole trees of params, for one member. steps.py defines them.
#pragma once

#include <algorithm>
#include <cmath>

#include "routines.h"

namespace jrl {

// The operands: a few numbers, and then the leaves of each tree in turn.
struct Step {
  struct Values {
    float* data;
    Index count;
  };
  const Routines& routines;
  const Values* operands;
  Index leaves, numbers;

  float number(Index place) const { return *operands[place].data; }
  float* leaf(Index tree, Index i) const { return operands[numbers + tree * leaves + i].data; }
  Index count(Index i) const { return operands[numbers + i].count; }
};

inline float norm_of(const Step& s, Index tree) {
  float sum = 0;
  for (Index i = 0; i < s.leaves; i++) sum += s.routines.squares(s.leaf(tree, i), s.count(i));
  return std::sqrt(sum);
}

// The number that it writes; any tree.
inline void norm_step(const Step& s) { *s.operands[0].data = norm_of(s, 0); }

// An unused number; params, updates.
inline void add_step(const Step& s) {
  for (Index i = 0; i < s.leaves; i++) s.routines.mix(s.leaf(0, i), s.leaf(1, i), s.count(i), 1, 1);
}

// tau; target, params.
inline void blend_step(const Step& s) {
  const float tau = s.number(0);
  for (Index i = 0; tau != 0 && i < s.leaves; i++) {
    if (tau == 1) {
      std::copy_n(s.leaf(1, i), s.count(i), s.leaf(0, i));
    } else {
      s.routines.mix(s.leaf(0, i), s.leaf(1, i), s.count(i), 1 - tau, tau);
    }
  }
}

// Perhaps a limit, then rate, epsilon, count; params, first and second moments, gradients.
inline void adam_step(const Step& s) {
  const Index first = s.numbers - 3;
  const float rate = s.number(first), epsilon = s.number(first + 1), count = s.number(first + 2);
  Adam adam{1, -rate / (1 - std::pow(float(Adam::kFirst), count)),
            1 / (1 - std::pow(float(Adam::kSecond), count)), epsilon};
  if (first) {
    const float norm = norm_of(s, 3), limit = s.number(0);
    adam.clip = norm < limit ? 1 : limit / norm;
  }
  for (Index i = 0; i < s.leaves; i++) {
    s.routines.adam(s.leaf(0, i), s.leaf(1, i), s.leaf(2, i), s.leaf(3, i), s.count(i), adam);
  }
}

}  // namespace jrl
