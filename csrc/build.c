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

void wh_store(uint32_t *blocks, size_t first, const uint8_t *codes, size_t code_size, const uint32_t *rows,
              size_t count) {
  size_t words = wh_words(code_size);
  for (size_t i = 0; i < count; i++) {
    if (rows && i + ROWS_AHEAD < count && rows[i + ROWS_AHEAD] != UINT32_MAX)
      __builtin_prefetch(codes + rows[i + ROWS_AHEAD] * code_size);
    if (rows && rows[i] == UINT32_MAX) continue;
    const uint8_t *code = codes + (rows ? rows[i] : i) * code_size;
    uint32_t *lane = blocks + (first + i) / WH_LANES * words * WH_LANES + (first + i) % WH_LANES;
    for (size_t word = 0; word < words; word++) lane[word * WH_LANES] = word_of(code, code_size, word);
  }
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
      wh_scan scan = {job.centres, list, batch, wh_hit_distance(nearest[i]) - 1, false};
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
