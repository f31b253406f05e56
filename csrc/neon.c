// The kernel for 64-bit ARM, written for the Cortex-A72. Four vectors are one word of a block.
#include "kernel.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define TARGET
typedef uint64_t bits WH_BITS(16);

WH_INLINE bits add_bits(bits *sum, bits a, bits b) {
  bits before = *sum, odd = a ^ b;
  *sum = before ^ odd;
  return vbslq_u64(odd, before, a);
}

WH_INLINE bool any_set(bits some) { return some[0] | some[1]; }

#include "adder.h"

typedef uint16x8x2_t tally;

WH_INLINE tally tally_of(uint32_t strays) {
  return (tally){{vdupq_n_u16((uint16_t)strays), vdupq_n_u16((uint16_t)strays)}};
}

WH_INLINE bool count_strays(tally *left, const uint32_t *line, uint32_t centre, uint32_t query) {
  uint32x4_t wanted = vdupq_n_u32(query), apart = wanted ^ vdupq_n_u32(centre);
  WH_UNROLL for (size_t half = 0; half < 2; half++) {
    uint8x16_t bytes[2];
    WH_UNROLL for (size_t part = 0; part < 2; part++)
      bytes[part] = vcntq_u8(vreinterpretq_u8_u32(vbicq_u32(vld1q_u32(line + 8 * half + 4 * part) ^ wanted, apart)));
    left->val[half] = vqsubq_u16(left->val[half], vpaddlq_u8(vpaddq_u8(bytes[0], bytes[1])));
  }
  return vget_lane_u64(vreinterpret_u64_u8(vqmovn_u16(left->val[0] | left->val[1])), 0) != 0;
}

#include "sieve.h"

// The A72 counts bits only within bytes, and widens on one of its two vector pipes. So counts are summed in
// bytes and widened once for eight words, when two neighbouring bytes hold at most 128 between them.
enum { WORDS_PER_WIDENING = 8 };

// For eight codes.
WH_INLINE uint16x8_t count_differing(const uint32_t *half, size_t step, const uint32_t *code, const uint32_t *mask,
                                     bool masked, size_t words) {
  uint16x8_t sum = vdupq_n_u16(0);
  _Pragma("GCC unroll 2") for (size_t first = 0; first < words; first += WORDS_PER_WIDENING) {
    size_t end = words - first < WORDS_PER_WIDENING ? words : first + WORDS_PER_WIDENING;
    uint8x16_t bytes[2] = {0};
    _Pragma("GCC unroll 8") for (size_t word = first; word < end; word++) {
      uint32x4x2_t line = vld1q_u32_x2(half);
      half += step;
      __asm__("" : "+r"(half));  // One pointer that steps: left alone, gcc works out each address afresh.
      WH_UNROLL for (size_t part = 0; part < 2; part++) {
        uint32x4_t differing = line.val[part] ^ vdupq_n_u32(code[word]);
        if (masked) differing &= vdupq_n_u32(mask[word]);
        bytes[part] += vcntq_u8(vreinterpretq_u8_u32(differing));
      }
    }
    sum += vpaddlq_u8(vpaddq_u8(bytes[0], bytes[1]));
  }
  return sum;
}

WH_INLINE size_t scan_loop(const uint32_t *restrict code, const uint32_t *restrict weights, bool weighted,
                           size_t words, wh_scan scan, uint32_t *restrict hits) {
  const uint16x8_t limit = vdupq_n_u16((uint16_t)scan.limit), lane_bits = {1, 2, 4, 8, 16, 32, 64, 128};
  size_t step = scan.blocks.word_step;
  uint32_t *next = hits;
  for (size_t i = 0; i < scan.count; i++) {
    const uint32_t *block = wh_fetch(&scan, i, words);
    uint16x8_t sums[2];
    WH_UNROLL for (size_t half = 0; half < 2; half++) {
      sums[half] = count_differing(block + 8 * half, step, code, weights, weighted, words);
      for (size_t digit = 1; digit < (weighted ? WH_WEIGHT_DIGITS : 1); digit++)
        sums[half] += sums[half] + count_differing(block + 8 * half, step, code, weights + digit * words, true, words);
    }
    // Most blocks hold no hit. Learn that from one narrowed word, as a sum across lanes is slow on the A72.
    uint8x8_t near = vmovn_u16(vcleq_u16(vminq_u16(sums[0], sums[1]), limit));
    if (__builtin_expect(vget_lane_u64(vreinterpret_u64_u8(near), 0) == 0, 1)) continue;
    uint32_t distances[WH_LANES];
    unsigned lanes = 0;
    WH_UNROLL for (unsigned half = 0; half < 2; half++) {
      vst1q_u32(distances + 8 * half, vmovl_u16(vget_low_u16(sums[half])));
      vst1q_u32(distances + 8 * half + 4, vmovl_high_u16(sums[half]));
      lanes |= (unsigned)vaddvq_u16(vcleq_u16(sums[half], limit) & lane_bits) << 8 * half;
    }
    next = wh_append_hits(next, distances, lanes, i);
  }
  return (size_t)(next - hits);
}

static size_t scan_blocks(const wh_query *query, const wh_scan *scan, uint32_t *hits) {
  WH_SPECIALISE(scan_loop, query, scan, hits)
}

static float dot(const float *query, const int8_t *values, size_t count) {
  float32x4_t sums[4] = {0};
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    int8x16_t bytes = vld1q_s8(values + i);
    int16x8_t low = vmovl_s8(vget_low_s8(bytes)), high = vmovl_high_s8(bytes);
    int32x4_t wide[4] = {vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)),
                         vmovl_high_s16(high)};
    WH_UNROLL for (size_t part = 0; part < 4; part++)
      sums[part] = vfmaq_f32(sums[part], vcvtq_f32_s32(wide[part]), vld1q_f32(query + i + 4 * part));
  }
  return vaddvq_f32(sums[0] + sums[1] + sums[2] + sums[3]) + wh_dot_from(i, query, values, count);
}

static bool runs_here(void) { return true; }

const wh_kernel wh_neon = {"neon", runs_here, scan_blocks, sift, sum_planes, mark_sums, search_sheet, dot};
#endif
