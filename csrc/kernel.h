// What each instruction set implements. portable.c states the algorithm.
//
// Clustered codes are stored in blocks of 16, so that a search can skip nearly all of them. A block has a cache
// line for each 32-bit word of its codes. A vector lane then follows one code, and nothing is summed across lanes.
// Codes that must all be searched are stored in planes: see planes.h.
#ifndef WILDHASH_KERNEL_H
#define WILDHASH_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  WH_LANES = 16,        // codes in a block
  WH_WEIGHT_DIGITS = 4, // bits in a weight
  WH_SCAN_BLOCKS = 256, // the most blocks in one scan
  WH_LOOKAHEAD = 8,     // blocks between a prefetch and its use: about one trip to memory
  WH_NO_LIMIT = 0xFFFF  // every distance is below this
};

typedef struct {
  const uint32_t *code;
  // NULL for Hamming distance. Otherwise a differing bit costs its weight, and these are WH_WEIGHT_DIGITS masks
  // the size of a code, each holding one binary digit of every weight, the highest digit first.
  const uint32_t *weights;
  size_t words;
} wh_query;

// Where blocks lie. Those that are read whole have their lines side by side. A file's are in columns, one for each
// word, so that a search can leave the later words unread: see sieve.h.
typedef struct {
  const uint32_t *start;
  size_t block_step, word_step;
} wh_blocks;

static inline wh_blocks wh_side_by_side(const uint32_t *start, size_t words) {
  return (wh_blocks){start, words * WH_LANES, WH_LANES};
}
static inline wh_blocks wh_in_columns(const uint32_t *start, size_t blocks) {
  return (wh_blocks){start, WH_LANES, blocks * WH_LANES};
}

// Where a slot's first word is, in blocks that lie side by side.
static inline size_t wh_place_of(size_t slot, size_t words) {
  return slot / WH_LANES * words * WH_LANES + slot % WH_LANES;
}

typedef struct {
  wh_blocks blocks;
  const uint32_t *list; // which blocks to read
  size_t count;
  uint32_t limit;       // the largest distance that is a hit
  bool cold;            // the blocks are not in cache, and `list` names WH_LOOKAHEAD more to prefetch
} wh_scan;

// A hit is a distance in the top 16 bits, over a place: 16 times the position in the list, plus the lane.
static inline uint32_t wh_hit_distance(uint32_t hit) { return hit >> 16; }
static inline uint32_t wh_hit_place(uint32_t hit) { return hit & 0xFFFF; }

enum { WH_SIEVE_BLOCKS = 512 }; // sifted together: enough that the last words, which few need, arrive in time

// A block that may hold a hit.
typedef struct {
  uint32_t block;
  uint32_t centre;   // where its centre's first word is, among the centres' words
  uint32_t too_many; // strays. It fits 16 bits, as a limit and a radius each do
} wh_suspect;

typedef struct {
  const uint32_t *columns, *centres;
  size_t word_step;
} wh_sieve;

enum {
  WH_LINE = 64,                          // bytes of a plane that are summed together: a cache line
  WH_LINE_CODES = 8 * WH_LINE,
  WH_TERM_DIGITS = WH_WEIGHT_DIGITS + 1, // of what a plane's bit is worth
  WH_TERM_GROUP = 16,                    // planes that are added together
  WH_COUNT_DIGITS = 8                    // of a count of planes that is held in registers
};

// A sum over planes that rises, or falls, by one with each step of distance. Offsets are in bytes, within a slab.
typedef struct {
  const uint32_t *planes;        // those worth 1, then those worth 2, 4 and so on, each in whole groups
  uint32_t ends[WH_TERM_DIGITS]; // of those lists
  size_t stride;                 // from one plane to the next
  size_t zeros, zeros_digits;    // the planes of the count of zeros, lowest digit first. A blank one follows
  size_t zeros_shift;            // a zero is worth 1 << zeros_shift
  size_t digits;                 // of a sum; at least WH_COUNT_DIGITS from the highest list on
  uint32_t at_no_distance, largest;
  bool mirrored;                 // the sum falls with distance
} wh_terms;

// Where planes are expected to be.
typedef enum { WH_CACHE, WH_MEMORY } wh_source;

typedef struct {
  const char *name;
  bool (*runs_here)(void);
  // Writes the hits in order of place and returns how many. `hits` has room for every code scanned.
  size_t (*scan)(const wh_query *query, const wh_scan *scan, uint32_t *hits);
  // `doubted` has a bit for each suspect. Clears the bits of those that are ruled out before their last word.
  void (*sift)(const wh_query *query, wh_sieve sieve, const wh_suspect *suspects, uint64_t *doubted);
  // For each of `lines` lines of a slab's planes, writes a line for each digit of its codes' sums, lowest first.
  void (*sum_planes)(const wh_terms *terms, const uint8_t *slab, size_t lines, wh_source source, void *sums);
  // Sets a bit in `marks` for each of those sums that is below `edge` or, if mirrored, is not. Returns a bit for each
  // line that has a mark.
  unsigned (*mark_sums)(const wh_terms *terms, const void *sums, size_t lines, uint32_t edge, uint64_t *marks);
  // Both of those, for the one line of a sheet (see planes.h) and a query without weights.
  bool (*search_sheet)(const wh_terms *terms, const uint8_t *sheet, uint32_t edge, void *sums, uint64_t *marks);
  float (*dot)(const float *query, const int8_t *values, size_t count);
} wh_kernel;

extern const wh_kernel wh_avx512, wh_avx2, wh_neon, wh_portable;

const wh_kernel *wh_current_kernel(void);

#define WH_INLINE static inline __attribute__((always_inline))
#define WH_BITS(size) __attribute__((vector_size(size), aligned(4), may_alias))
#define WH_UNROLL _Pragma("GCC unroll 16")

// The body of a kernel's `scan`. It inlines `loop` once for each common width, with and without weights,
// so that the words are unrolled and the query stays in registers.
#define WH_SPECIALISE(loop, query, scan, hits)                                                                   \
  switch (query->words) {                                                                                        \
  case 4: return WH_WEIGHTED_OR_NOT(loop, query, 4, scan, hits);                                                 \
  case 8: return WH_WEIGHTED_OR_NOT(loop, query, 8, scan, hits);                                                 \
  case 16: return WH_WEIGHTED_OR_NOT(loop, query, 16, scan, hits);                                               \
  default: return WH_WEIGHTED_OR_NOT(loop, query, query->words, scan, hits);                                     \
  }
#define WH_WEIGHTED_OR_NOT(loop, query, words, scan, hits)                                                       \
  (query->weights ? loop(query->code, query->weights, true, words, *scan, hits)                                  \
                  : loop(query->code, NULL, false, words, *scan, hits))

// The i-th block of a scan. Clusters are read in short runs, which a hardware prefetcher cannot foresee.
WH_INLINE const uint32_t *wh_fetch(const wh_scan *scan, size_t i, size_t words) {
  if (scan->cold) {
    const uint32_t *later = scan->blocks.start + scan->list[i + WH_LOOKAHEAD] * scan->blocks.block_step;
    WH_UNROLL for (size_t word = 0; word < words; word++) {
      __builtin_prefetch(later);
      later += scan->blocks.word_step;
      __asm__("" : "+r"(later));  // One pointer that steps: left alone, gcc works out each address afresh.
    }
  }
  return scan->blocks.start + scan->list[i] * scan->blocks.block_step;
}

// Appends a hit for each lane of the i-th block whose bit is set in `lanes`.
WH_INLINE uint32_t *wh_append_hits(uint32_t *hits, const uint32_t *distances, unsigned lanes, size_t i) {
  for (; lanes; lanes &= lanes - 1) {
    unsigned lane = (unsigned)__builtin_ctz(lanes);
    *hits++ = distances[lane] << 16 | (uint32_t)(i * WH_LANES + lane);
  }
  return hits;
}

WH_INLINE uint32_t wh_popcount(uint32_t x) {
  x -= x >> 1 & 0x55555555;
  x = (x & 0x33333333) + (x >> 2 & 0x33333333);
  x = (x + (x >> 4)) & 0x0F0F0F0F;
  x += x >> 8;
  return (x + (x >> 16)) & 0x3F;
}

// The part of a dot product that is too short for a vector.
WH_INLINE float wh_dot_from(size_t i, const float *query, const int8_t *values, size_t count) {
  float sum = 0;
  for (; i < count; i++) sum += query[i] * values[i];
  return sum;
}

#endif
