// The kernel in plain C. Its loops run across a block's lanes, so a compiler can vectorise them.
#include "kernel.h"

#define TARGET
typedef uint64_t bits WH_BITS(16);

WH_INLINE bits add_bits(bits *sum, bits a, bits b) {
  bits odd = a ^ b, carries = (a & b) | (odd & *sum);
  *sum ^= odd;
  return carries;
}

WH_INLINE bool any_set(bits some) { return some[0] | some[1]; }

#include "adder.h"

typedef struct {
  int32_t lanes[WH_LANES];
} tally;

WH_INLINE tally tally_of(uint32_t strays) {
  tally all;
  for (size_t lane = 0; lane < WH_LANES; lane++) all.lanes[lane] = (int32_t)strays;
  return all;
}

WH_INLINE bool count_strays(tally *left, const uint32_t *line, uint32_t centre, uint32_t query) {
  int32_t any = 0;
  _Pragma("GCC unroll 1") for (size_t lane = 0; lane < WH_LANES; lane++) {
    left->lanes[lane] -= (int32_t)wh_popcount((line[lane] ^ query) & ~(centre ^ query));
    any |= left->lanes[lane] > 0;
  }
  return any;
}

#include "sieve.h"

static size_t scan_blocks(const wh_query *query, const wh_scan *scan, uint32_t *hits) {
  uint32_t *next = hits;
  size_t words = query->words;
  for (size_t i = 0; i < scan->count; i++) {
    const uint32_t *block = wh_fetch(scan, i, words);
    uint32_t distances[WH_LANES] = {0};
    for (size_t digit = 0; digit < (query->weights ? WH_WEIGHT_DIGITS : 1); digit++) {
      for (size_t lane = 0; lane < WH_LANES; lane++) distances[lane] *= 2;
      for (size_t word = 0; word < words; word++) {
        uint32_t mask = query->weights ? query->weights[digit * words + word] : UINT32_MAX;
        _Pragma("GCC unroll 1") // GCC would unroll this loop instead of vectorising it
        for (size_t lane = 0; lane < WH_LANES; lane++)
          distances[lane] += wh_popcount((block[word * scan->blocks.word_step + lane] ^ query->code[word]) & mask);
      }
    }
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < WH_LANES; lane++) lanes |= (unsigned)(distances[lane] <= scan->limit) << lane;
    next = wh_append_hits(next, distances, lanes, i);
  }
  return (size_t)(next - hits);
}

static float dot(const float *query, const int8_t *values, size_t count) {
  float sums[WH_LANES] = {0};
  size_t i = 0;
  for (; i + WH_LANES <= count; i += WH_LANES)
    for (size_t lane = 0; lane < WH_LANES; lane++) sums[lane] += query[i + lane] * values[i + lane];
  float sum = wh_dot_from(i, query, values, count);
  for (size_t lane = 0; lane < WH_LANES; lane++) sum += sums[lane];
  return sum;
}

static bool runs_here(void) { return true; }

const wh_kernel wh_portable = {"portable", runs_here, scan_blocks, sift, sum_planes, mark_sums, search_sheet, dot};
