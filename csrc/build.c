// The inner loops of building an index. Only the Python package uses them.
#include <string.h>

#include "file.h"
#include "pool.h"

enum { CODES_AT_A_TIME = 256, ROWS_AHEAD = 16 };

// A code is padded to whole words with zeros.
static uint32_t word_of(const uint8_t *code, size_t code_size, size_t word) {
  uint32_t value = 0;
  if (4 * word + 4 <= code_size) memcpy(&value, code + 4 * word, 4);
  else memcpy(&value, code + 4 * word, code_size % 4);
  return value;
}

void wh_store(uint32_t *blocks, size_t first, const uint8_t *codes, size_t code_size, size_t count) {
  size_t words = wh_words(code_size);
  for (size_t i = 0; i < count; i++) {
    uint32_t *lane = blocks + wh_place_of(first + i, words);
    for (size_t word = 0; word < words; word++) lane[word * WH_LANES] = word_of(codes + i * code_size, code_size, word);
  }
}

void wh_store_columns(uint32_t *columns, const uint8_t *codes, size_t code_size, const uint32_t *rows, size_t slots) {
  for (size_t slot = 0; slot < slots; slot++) {
    if (slot + ROWS_AHEAD < slots && rows[slot + ROWS_AHEAD] != UINT32_MAX)
      __builtin_prefetch(codes + rows[slot + ROWS_AHEAD] * code_size);
    if (rows[slot] == UINT32_MAX) continue;
    for (size_t word = 0; word < wh_words(code_size); word++)
      columns[word * slots + slot] = word_of(codes + rows[slot] * code_size, code_size, word);
  }
}

// Transposes a square of 64 by 64 bits, by swapping the corners of ever smaller squares.
static void transpose(uint64_t *rows) {
  uint64_t low = UINT32_MAX;
  WH_UNROLL for (unsigned side = 32; side; side /= 2, low ^= low << side) {
    for (uint64_t *top = rows; top < rows + 64; top += 2 * side) {
      for (unsigned i = 0; i < side; i++) {
        uint64_t change = (top[i] >> side ^ top[i + side]) & low;
        top[i] ^= change << side;
        top[i + side] ^= change;
      }
    }
  }
}

static void copy_up_to_8(void *to, const void *from, size_t size) {
  if (size >= 8) memcpy(to, from, 8);
  else memcpy(to, from, size);
}

typedef struct {
  const wh_header *header;
  uint8_t *slabs, *codes;
  bool storing;
} transposition;

// `planes` is where 64 codes' bits lie in a slab's first plane.
static void store_64(uint8_t *planes, size_t stride, const uint8_t *codes, size_t code_size, size_t count) {
  uint64_t zeros[64] = {0};
  for (size_t byte = 0; byte < code_size; byte += 8) {
    uint64_t square[64] = {0};
    size_t bits = 8 * wh_min(code_size - byte, 8);
    for (size_t i = 0; i < count; i++) copy_up_to_8(square + i, codes + i * code_size + byte, code_size - byte);
    for (size_t i = 0; i < count; i++)
      zeros[i] += bits - wh_popcount((uint32_t)square[i]) - wh_popcount((uint32_t)(square[i] >> 32));
    transpose(square);
    for (size_t bit = 0; bit < bits; bit++, planes += stride) memcpy(planes, square + bit, 8);
  }
  transpose(zeros);
  for (size_t digit = 0; 8 * code_size >> digit; digit++, planes += stride) memcpy(planes, zeros + digit, 8);
}

static void load_64(const uint8_t *planes, size_t stride, uint8_t *codes, size_t code_size, size_t count) {
  for (size_t byte = 0; byte < code_size; byte += 8) {
    uint64_t square[64] = {0};
    size_t bits = 8 * wh_min(code_size - byte, 8);
    for (size_t bit = 0; bit < bits; bit++, planes += stride) memcpy(square + bit, planes, 8);
    transpose(square);
    for (size_t i = 0; i < count; i++) copy_up_to_8(codes + i * code_size + byte, square + i, code_size - byte);
  }
}

static void transpose_slab(void *context, size_t number) {
  const transposition job = *(transposition *)context;
  wh_slabs slab = wh_slabs_of(job.header);
  size_t stride = slab.lines * WH_LINE, code_size = job.header->code_size, count = job.header->count;
  uint8_t *planes = job.slabs + number * slab.size;
  for (size_t row = number * 8 * stride, end = wh_min(row + 8 * stride, count); row < end; row += 64, planes += 8) {
    if (job.storing) store_64(planes, stride, job.codes + row * code_size, code_size, wh_min(end - row, 64));
    else load_64(planes, stride, job.codes + row * code_size, code_size, wh_min(end - row, 64));
  }
}

static void transpose_slabs(transposition job) {
  wh_parallel(wh_threads_for((uint64_t)job.header->count * job.header->code_size, 0), wh_slabs_of(job.header).count,
              transpose_slab, &job);
}

void wh_store_planes(const wh_header *header, uint8_t *slabs, const uint8_t *codes) {
  transpose_slabs((transposition){header, slabs, (uint8_t *)codes, true});
}

void wh_load_planes(const wh_header *header, const uint8_t *slabs, uint8_t *codes) {
  transpose_slabs((transposition){header, (uint8_t *)slabs, codes, false});
}

typedef struct {
  const uint32_t *centres;
  size_t centre_blocks;
  const uint8_t *codes;
  size_t code_size, count;
  uint16_t *clusters;
} assignment;

// The codes take turns over a few centres at a time, while those are in the first cache.
static void assign_codes(void *context, size_t item) {
  const assignment job = *(assignment *)context;
  const wh_kernel *kernel = wh_current_kernel();
  size_t first = item * CODES_AT_A_TIME, count = wh_min(CODES_AT_A_TIME, job.count - first);
  uint32_t code[WH_MAX_CODE_SIZE / 4], nearest[CODES_AT_A_TIME], list[WH_SCAN_BLOCKS];
  _Alignas(64) uint32_t hits[WH_SCAN_BLOCKS * WH_LANES];
  wh_query query = {code, NULL, wh_words(job.code_size)};
  memset(nearest, 0xFF, sizeof nearest);
  for (size_t done = 0, batch; done < job.centre_blocks; done += batch) {
    batch = wh_min(wh_min(7 * done + 1, 64), job.centre_blocks - done);
    for (size_t i = 0; i < batch; i++) list[i] = (uint32_t)(done + i);
    for (size_t i = 0; i < count; i++) {
      if (wh_hit_distance(nearest[i]) == 0) continue;
      code[query.words - 1] = 0;
      memcpy(code, job.codes + (first + i) * job.code_size, job.code_size);
      wh_scan scan = {wh_side_by_side(job.centres, query.words), list, batch, wh_hit_distance(nearest[i]) - 1, false};
      for (size_t found = kernel->scan(&query, &scan, hits); found--;)
        nearest[i] = (uint32_t)wh_min(nearest[i], hits[found] + done * WH_LANES);
    }
  }
  for (size_t i = 0; i < count; i++) job.clusters[first + i] = (uint16_t)wh_hit_place(nearest[i]);
}

void wh_assign(const uint32_t *centres, size_t centre_count, const uint8_t *codes, size_t code_size, size_t count,
               uint16_t *clusters) {
  assignment job = {centres, centre_count / WH_LANES, codes, code_size, count, clusters};
  wh_parallel(wh_threads_for((uint64_t)count * centre_count * code_size, 0), wh_parts(count, CODES_AT_A_TIME),
              assign_codes, &job);
}

void wh_radii(const uint8_t *centres, const uint8_t *codes, size_t code_size, size_t count, const uint16_t *clusters,
              uint16_t *radii) {
  for (size_t i = 0; i < count; i++) {
    const uint8_t *code = codes + i * code_size, *centre = centres + clusters[i] * code_size;
    uint32_t radius = 0;
    for (size_t word = 0; word < wh_words(code_size); word++)
      radius += wh_popcount(word_of(code, code_size, word) ^ word_of(centre, code_size, word));
    radii[i] = (uint16_t)radius;
  }
}

void wh_vote(const uint8_t *codes, size_t code_size, size_t count, const uint16_t *clusters, int32_t *votes) {
  int32_t ballots[256][8];
  for (int byte = 0; byte < 256; byte++)
    for (int bit = 0; bit < 8; bit++) ballots[byte][bit] = byte & 0x80 >> bit ? 1 : -1;
  for (size_t i = 0; i < count; i++) {
    int32_t *row = votes + clusters[i] * code_size * 8;
    for (size_t byte = 0; byte < code_size; byte++) {
      const int32_t *ballot = ballots[codes[i * code_size + byte]];
      for (size_t bit = 0; bit < 8; bit++) row[8 * byte + bit] += ballot[bit];
    }
  }
}
