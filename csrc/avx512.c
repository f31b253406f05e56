// The kernel for AVX-512 with VPOPCNTDQ (Ice Lake, Zen 4 and later). One vector is one word of a block.
#include "kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vpopcntdq,popcnt")))

typedef long long bits WH_BITS(64);

// An instruction overwrites its first operand. Finding the carries from the new sum spares a copy of the old one.
TARGET WH_INLINE bits add_bits(bits *sum, bits a, bits b) {
  enum { PARITY = 0x96, CARRY = 0xD4 }; // truth tables
  *sum = _mm512_ternarylogic_epi64(*sum, a, b, PARITY);
  return _mm512_ternarylogic_epi64(a, b, *sum, CARRY);
}

TARGET WH_INLINE bool any_set(bits some) { return _mm512_test_epi64_mask(some, some) != 0; }

#include "adder.h"

TARGET WH_INLINE __m512i load(const uint32_t *line) { return _mm512_loadu_si512(line); }
TARGET WH_INLINE __m512i spread(uint32_t word) { return _mm512_set1_epi32((int)word); }

typedef __m512i tally;

TARGET WH_INLINE tally tally_of(uint32_t strays) { return spread(strays); }

TARGET WH_INLINE bool count_strays(tally *left, const uint32_t *line, uint32_t centre, uint32_t query) {
  enum { ONLY_FIRST_DIFFERS = 0x18 };
  __m512i strays = _mm512_ternarylogic_epi32(load(line), spread(query), spread(centre), ONLY_FIRST_DIFFERS);
  *left = _mm512_sub_epi32(*left, _mm512_popcnt_epi32(strays));
  return _mm512_cmpgt_epi32_mask(*left, _mm512_setzero_si512()) != 0;
}

#include "sieve.h"

TARGET WH_INLINE __m512i measure(const uint32_t *block, size_t step, const uint32_t *code, const uint32_t *weights,
                                 bool weighted, size_t words) {
  __m512i sum = _mm512_setzero_si512();
  size_t digits = weighted ? WH_WEIGHT_DIGITS : 1;
  WH_UNROLL for (size_t digit = 0; digit < digits; digit++) {
    sum = _mm512_add_epi32(sum, sum);
    WH_UNROLL for (size_t word = 0; word < words; word++) {
      __m512i differing = load(block + word * step) ^ spread(code[word]);
      if (weighted) differing &= spread(weights[digit * words + word]);
      sum = _mm512_add_epi32(sum, _mm512_popcnt_epi32(differing));
    }
  }
  return sum;
}

// No branch depends on a distance. The first loop leaves every block's distances in `hits`, and the second packs
// in place those of the few blocks that hold a hit.
TARGET WH_INLINE size_t scan_loop(const uint32_t *restrict code, const uint32_t *restrict weights, bool weighted,
                                  size_t words, wh_scan scan, uint32_t *restrict hits) {
  const __m512i limit = spread(scan.limit);
  __mmask16 lanes[WH_SCAN_BLOCKS];
  for (size_t i = 0; i < scan.count; i++) {
    const uint32_t *block = wh_fetch(&scan, i, words);
    __m512i distances = measure(block, scan.blocks.word_step, code, weights, weighted, words);
    _mm512_storeu_si512(hits + i * WH_LANES, distances);
    lanes[i] = _mm512_cmple_epu32_mask(distances, limit);
  }
  const __m512i lane_numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  size_t found = 0;
  for (size_t first = 0; first < scan.count; first += 32) {
    __mmask32 scanned = scan.count - first < 32 ? (1u << (scan.count - first)) - 1 : UINT32_MAX;
    __m512i masks = _mm512_maskz_loadu_epi16(scanned, lanes + first);
    for (uint32_t blocks = _mm512_test_epi16_mask(masks, masks); blocks; blocks &= blocks - 1) {
      size_t i = first + (size_t)__builtin_ctz(blocks);
      __m512i all = _mm512_slli_epi32(load(hits + i * WH_LANES), 16) | spread((uint32_t)(i * WH_LANES)) | lane_numbers;
      // Compressing straight to memory is microcoded on Zen 4.
      _mm512_storeu_si512(hits + found, _mm512_mask_compress_epi32(all, lanes[i], all));
      found += (size_t)__builtin_popcount(lanes[i]);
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

static bool runs_here(void) {
  return __builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("avx512bw");
}

const wh_kernel wh_avx512 = {"avx512", runs_here, scan_blocks, sift, sum_planes, mark_sums, search_sheet, dot};
#endif
