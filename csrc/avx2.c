// The kernel for AVX2. One vector is one word of half a block.
#include "kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))

// The bits set in each byte, shifted left by `shift`. AVX2 has no popcount, so each nibble is looked up.
TARGET WH_INLINE __m256i count_bytes(__m256i bytes, int shift) {
  const __m256i counts = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  const __m256i table = _mm256_slli_epi16(counts, shift), nibble = _mm256_set1_epi8(0x0F);
  return _mm256_add_epi8(_mm256_shuffle_epi8(table, bytes & nibble),
                         _mm256_shuffle_epi8(table, _mm256_srli_epi16(bytes, 4) & nibble));
}

typedef long long bits WH_BITS(32);

// Each of a and b is used once, so it can come straight from memory. The five instructions cost less than the seven
// of a look-up, so blocks go through adders too.
TARGET WH_INLINE bits add_bits(bits *sum, bits a, bits b) {
  bits before = *sum, odd = before ^ a;
  *sum = odd ^ b;
  return _mm256_andnot_si256(*sum, odd) | _mm256_andnot_si256(odd, before);
}

TARGET WH_INLINE bool any_set(bits some) { return !_mm256_testz_si256(some, some); }

#include "adder.h"

TARGET WH_INLINE __m256i sum_bytes_by_lane(__m256i bytes) {
  return _mm256_madd_epi16(_mm256_maddubs_epi16(bytes, _mm256_set1_epi8(1)), _mm256_set1_epi16(1));
}

typedef __m256i tally; // 16 bits for each code, in no particular order

TARGET WH_INLINE tally tally_of(uint32_t strays) { return _mm256_set1_epi16((short)strays); }

TARGET WH_INLINE bool count_strays(tally *left, const uint32_t *line, uint32_t centre, uint32_t query) {
  __m256i wanted = _mm256_set1_epi32((int)query), apart = wanted ^ _mm256_set1_epi32((int)centre), bytes[2];
  WH_UNROLL for (size_t half = 0; half < 2; half++)
    bytes[half] = count_bytes(~apart & (_mm256_loadu_si256((const void *)(line + 8 * half)) ^ wanted), 0);
  __m256i pairs = _mm256_hadd_epi16(bytes[0], bytes[1]); // no byte carries into its neighbour
  *left = _mm256_subs_epu16(*left, _mm256_maddubs_epi16(pairs, _mm256_set1_epi8(1)));
  return any_set(*left);
}

#include "sieve.h"

TARGET WH_INLINE __m256i count_differing(const uint32_t *half, size_t step, const uint32_t *code, const uint32_t *mask,
                                         bool masked, size_t words) {
#define DIFFERING(word)                                                                                          \
  ((_mm256_loadu_si256((const void *)(half + (word) * step)) ^ _mm256_set1_epi32((int)code[word])) &             \
   _mm256_set1_epi32(masked ? (int)mask[word] : -1))
  __m256i sum = _mm256_setzero_si256(), rest = _mm256_setzero_si256();
  size_t word = 0;
  _Pragma("GCC unroll 2") for (; word + 8 <= words; word += 8) {
    bits ones = DIFFERING(word);
    bits twos = add_bits(&ones, DIFFERING(word + 1), DIFFERING(word + 2));
    __m256i more_twos = add_bits(&ones, DIFFERING(word + 3), DIFFERING(word + 4));
    __m256i fours = add_bits(&twos, more_twos, add_bits(&ones, DIFFERING(word + 5), DIFFERING(word + 6)));
    __m256i bytes = _mm256_add_epi8(_mm256_add_epi8(count_bytes(ones, 0), count_bytes(DIFFERING(word + 7), 0)),
                                    _mm256_add_epi8(count_bytes(twos, 1), count_bytes(fours, 2)));
    sum = _mm256_add_epi32(sum, sum_bytes_by_lane(bytes));
  }
  if (word == words) return sum;
  _Pragma("GCC unroll 4") for (; word < words; word++) rest = _mm256_add_epi8(rest, count_bytes(DIFFERING(word), 0));
  return _mm256_add_epi32(sum, sum_bytes_by_lane(rest));
#undef DIFFERING
}

TARGET WH_INLINE size_t scan_loop(const uint32_t *restrict code, const uint32_t *restrict weights, bool weighted,
                                  size_t words, wh_scan scan, uint32_t *restrict hits) {
  const __m256i too_far = _mm256_set1_epi32((int)scan.limit + 1);
  size_t step = scan.blocks.word_step;
  uint32_t *next = hits;
  for (size_t i = 0; i < scan.count; i++) {
    const uint32_t *block = wh_fetch(&scan, i, words);
    uint32_t distances[WH_LANES];
    unsigned lanes = 0;
    WH_UNROLL for (unsigned first = 0; first < WH_LANES; first += 8) {
      __m256i sum = count_differing(block + first, step, code, weights, weighted, words);
      for (size_t digit = 1; digit < (weighted ? WH_WEIGHT_DIGITS : 1); digit++)
        sum = _mm256_add_epi32(_mm256_add_epi32(sum, sum),
                               count_differing(block + first, step, code, weights + digit * words, true, words));
      _mm256_storeu_si256((void *)(distances + first), sum);
      lanes |= (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(too_far, sum))) << first;
    }
    next = wh_append_hits(next, distances, lanes, i);
  }
  return (size_t)(next - hits);
}

TARGET static size_t scan_blocks(const wh_query *query, const wh_scan *scan, uint32_t *hits) {
  WH_SPECIALISE(scan_loop, query, scan, hits)
}

TARGET static float dot(const float *query, const int8_t *values, size_t count) {
  __m256 sums[4] = {0};
  size_t i = 0;
  for (; i + 32 <= count; i += 32) {
    WH_UNROLL for (size_t part = 0; part < 4; part++) {
      __m256i wide = _mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)(values + i + 8 * part)));
      sums[part] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(wide), _mm256_loadu_ps(query + i + 8 * part), sums[part]);
    }
  }
  __m256 all = sums[0] + sums[1] + sums[2] + sums[3];
  __m128 half = _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
  return (half[0] + half[1]) + (half[2] + half[3]) + wh_dot_from(i, query, values, count);
}

static bool runs_here(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

const wh_kernel wh_avx2 = {"avx2", runs_here, scan_blocks, sift, sum_planes, mark_sums, search_sheet, dot};
#endif
