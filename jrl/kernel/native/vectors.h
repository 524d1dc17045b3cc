// One register of floats, at the width of the instruction set that is being compiled for.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "routines.h"

// Inlines all that a routine calls, so that its lambdas become plain loops over registers.
#define JRL_FLAT [[gnu::flatten, gnu::noinline]]

namespace jrl {
namespace {

using Vector = float __attribute__((vector_size(4 * JRL_LANES)));
constexpr Index kLanes = JRL_LANES;

inline Index least(Index a, Index b) { return a < b ? a : b; }
inline Vector all(float value) { return value - Vector{}; }

// A NaN in `x` stays. With AVX2, GCC would compare and blend, where one instruction does the same.
#if defined(__AVX2__) && !defined(__AVX512F__)
inline Vector at_least(Vector floor, Vector x) { return _mm256_max_ps(floor, x); }
inline Vector at_most(Vector ceiling, Vector x) { return _mm256_min_ps(ceiling, x); }
#else
inline Vector at_least(Vector floor, Vector x) { return floor > x ? floor : x; }
inline Vector at_most(Vector ceiling, Vector x) { return ceiling < x ? ceiling : x; }
#endif

// Read `count` floats, or a full vector if there are more. The other lanes are zero.
inline Vector load(const float* from, Index count = kLanes) {
  Vector v{};
  if (count >= kLanes) {
    __builtin_memcpy(&v, from, sizeof v);
    return v;
  }
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1 << count) - 1, from);
#elif defined(__AVX2__)
  const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes));
#else
  __builtin_memcpy(&v, from, sizeof(float) * count);
  return v;
#endif
}

inline void store(float* to, Vector v, Index count = kLanes) {
  if (count >= kLanes) {
    __builtin_memcpy(to, &v, sizeof v);
    return;
  }
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1 << count) - 1, v);
#else
  // Not AVX2's masked store, which is slow on AMD.
#pragma GCC unroll 16
  for (Index lane = 0; lane < kLanes - 1; lane++) {
    if (lane == count) break;
    to[lane] = v[lane];
  }
#endif
}

// Call `visit(first, count)` for each vector of a row. All but the last have a constant count.
template <typename Visit>
inline void along(Index columns, Visit visit) {
  Index first = 0;
  for (; first + kLanes <= columns; first += kLanes) visit(first, kLanes);
  if (first < columns) visit(first, columns - first);
}

// The last vector overlaps the one before, unless there are too few values for one.
inline void copy_run(float* to, const float* from, Index count) {
  const Index last = count > kLanes ? count - kLanes : 0;
  for (Index i = 0; i < last; i += kLanes) store(to + i, load(from + i));
  store(to + last, load(from + last, count), count);
}

inline Vector root(Vector v) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xFFFF, v);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(v);
#else
  for (Index lane = 0; lane < kLanes; lane++) v[lane] = __builtin_sqrtf(v[lane]);
  return v;
#endif
}

using Four = float __attribute__((vector_size(16)));

inline Four folded(Vector v) {
  Four parts[kLanes / 4];
  __builtin_memcpy(parts, &v, sizeof v);
  for (Index part = 1; part < kLanes / 4; part++) parts[0] += parts[part];
  return parts[0];
}

inline float total(Vector v) {
  const Four sum = folded(v);
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

inline void transpose(Four (&v)[4]) {
  const Four a{v[0][0], v[1][0], v[0][1], v[1][1]}, b{v[0][2], v[1][2], v[0][3], v[1][3]};
  const Four c{v[2][0], v[3][0], v[2][1], v[3][1]}, d{v[2][2], v[3][2], v[2][3], v[3][3]};
  v[0] = Four{a[0], a[1], c[0], c[1]};
  v[1] = Four{a[2], a[3], c[2], c[3]};
  v[2] = Four{b[0], b[1], d[0], d[1]};
  v[3] = Four{b[2], b[3], d[2], d[3]};
}

}  // namespace
}  // namespace jrl
