// An open index file.
#ifndef WILDHASH_FILE_H
#define WILDHASH_FILE_H

#include <stdatomic.h>

#include "binding.h"
#include "kernel.h"

enum { WH_MAX_CODE_SIZE = 8000 }; // keeps every distance within 16 bits

struct wildhash_index {
  wh_header header;
  size_t words;       // in a code
  size_t page_blocks; // under one checksum
  wh_slabs slab;      // if there are no clusters

  const uint32_t *centres; // in blocks
  const uint32_t *starts;  // each cluster's first block, then the number of blocks
  const uint16_t *radii;   // how far each block's codes lie from their centre at most; falls within a cluster
  const uint8_t *checksums;
  const uint32_t *ids;     // of each slot; NULL if a slot's number is its id
  const uint32_t *codes;   // in columns if there are clusters, or else in slabs

  atomic_bool *page_tested; // NULL if every page was tested on opening
  const uint8_t *bytes;
  size_t size;
  bool mapped, copied;
};

static inline size_t wh_words(size_t code_size) { return (code_size + 3) / 4; }
static inline size_t wh_min(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t wh_max(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t wh_parts(size_t total, size_t part) { return total / part + (total % part != 0); }
static inline size_t wh_digits(size_t number) { return number ? 1 + wh_digits(number / 2) : 0; }

// Whether the blocks from `first` up to `end` match their checksums.
bool wh_intact(const wildhash_index *index, size_t first, size_t end);

#endif
