// The kernel for AVX-512 with VPOPCNTDQ (Ice Lake, Zen 4 and later). One vector is one word of a block.
#include "kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512vpopcntdq,popcnt")))

TARGET WH_INLINE __m512i count_differing(const uint32_t *block, const uint32_t *code, const uint32_t *mask,
                                         bool masked, size_t words) {
  __m512i sum = _mm512_setzero_si512();
  WH_UNROLL for (size_t word = 0; word < words; word++) {
    __m512i bits = _mm512_xor_si512(_mm512_loadu_si512(block + word * WH_LANES), _mm512_set1_epi32((int)code[word]));
    if (masked) bits = _mm512_and_si512(bits, _mm512_set1_epi32((int)mask[word]));
    sum = _mm512_add_epi32(sum, _mm512_popcnt_epi32(bits));
  }
  return sum;
}

TARGET WH_INLINE size_t scan_loop(const uint32_t *restrict code, const uint32_t *restrict weights, bool weighted,
                                  size_t words, wh_scan scan, uint32_t *restrict hits) {
  const __m512i limit = _mm512_set1_epi32((int)scan.limit);
  const __m512i lane_numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  size_t found = 0;
  for (size_t i = 0; i < scan.count; i++) {
    const uint32_t *block = wh_fetch(&scan, i, words);
    __m512i distances = count_differing(block, code, weights, weighted, words);
    for (size_t plane = 1; plane < (weighted ? WH_PLANES : 1); plane++)
      distances = _mm512_add_epi32(_mm512_add_epi32(distances, distances),
                                   count_differing(block, code, weights + plane * words, true, words));
    __mmask16 lanes = _mm512_cmple_epu32_mask(distances, limit);
    // A cold scan waits on memory, so it is cheaper to store nothing than to mispredict this branch.
    if (scan.cold || lanes) {
      __m512i places = _mm512_or_si512(lane_numbers, _mm512_set1_epi32((int)(i * WH_LANES)));
      __m512i all = _mm512_or_si512(_mm512_slli_epi32(distances, 16), places);
      // Compressing straight to memory is microcoded on Zen 4.
      _mm512_storeu_si512(hits + found, _mm512_mask_compress_epi32(all, lanes, all));
      found += (size_t)__builtin_popcount(lanes);
    }
  }
  return found;
}

TARGET static size_t scan_blocks(const wh_query *query, const wh_scan *scan, uint32_t *hits) {
  WH_SPECIALISE(scan_loop, query, scan, hits)
}

TARGET static float dot(const float *query, const int8_t *values, size_t count) {
  __m512 sums[4] = {0};
  size_t i = 0;
  for (; i + 64 <= count; i += 64) {
    WH_UNROLL for (size_t part = 0; part < 4; part++) {
      __m512i wide = _mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)(values + i + 16 * part)));
      sums[part] = _mm512_fmadd_ps(_mm512_cvtepi32_ps(wide), _mm512_loadu_ps(query + i + 16 * part), sums[part]);
    }
  }
  return _mm512_reduce_add_ps(sums[0] + sums[1] + sums[2] + sums[3]) + wh_dot_from(i, query, values, count);
}

static bool runs_here(void) { return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vpopcntdq"); }

const wh_kernel wh_avx512 = {"avx512", runs_here, scan_blocks, dot};
#endif
