// A libFuzzer target for the index file. Each input is tried as it is, and again with its checksums made
// right, because a fuzzer would never get past them to the checks and the search that lie behind.
#include <stdlib.h>
#include <string.h>

#include "file.h"

enum { QUERIES = 2, K = 40, LARGEST_FILE = 1 << 20 };

static void search(const uint8_t *file, size_t size) {
  wildhash_index *index;
  if (wildhash_open_memory(file, size, &index) != WILDHASH_OK) return;
  size_t bits = wildhash_bits(index), found;
  uint8_t *queries = malloc(QUERIES * bits / 8);
  float *logits = malloc(bits * sizeof *logits);
  for (size_t i = 0; i < QUERIES * bits / 8; i++) queries[i] = file[size - 1 - i % size];
  for (size_t i = 0; i < bits; i++) logits[i] = (int8_t)file[size - 1 - i % size];

  int32_t distances[QUERIES * K];
  int64_t ids[QUERIES * K];
  const wildhash_options choices[] = {{NULL, 0, 1}, {queries, bits / 8, 1}};
  for (size_t rank = 0; wildhash_use_kernel(wildhash_kernels(rank)) == WILDHASH_OK; rank++) {
    for (const wildhash_options *options = choices; options < choices + 2; options++) {
      if (wildhash_search(index, queries, QUERIES, K, options, distances, ids, &found) != WILDHASH_OK) abort();
      for (size_t i = 0; i < found; i++)
        if (ids[i] < 0 || ids[i] >= index->header.next_id) abort();
      if (wildhash_shortlist(index, logits, 3, options, ids, &found) != WILDHASH_OK) abort();
    }
  }
  free(queries);
  free(logits);
  wildhash_close(index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  search(data, size);

  wh_header header;
  if (size < sizeof header) return 0;
  memcpy(&header, data, sizeof header);
  if (header.code_size > LARGEST_FILE || header.blocks > LARGEST_FILE || header.clusters > LARGEST_FILE) return 0;
  if (!header.clusters) header.blocks = wh_slabs_of(&header).blocks;
  uint64_t claimed = wh_layout_of(&header).size;
  if (claimed > LARGEST_FILE) return 0;
  uint8_t *forged = calloc(claimed, 1);
  memcpy(forged, data, wh_min(size, claimed));
  wh_seal(forged, &header);
  search(forged, claimed);
  free(forged);
  return 0;
}
