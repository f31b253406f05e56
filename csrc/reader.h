// Reads chosen blocks for one query: queues them, runs the kernel, filters its hits, and offers them.
#ifndef WILDHASH_READER_H
#define WILDHASH_READER_H

#include "best.h"
#include "file.h"

// Blocks of codes, and which of their ids a search may return.
typedef struct {
  wh_blocks codes;
  size_t blocks;
  const uint32_t *ids;        // of each slot; if NULL they count up from first_id
  uint32_t first_id, end_id;  // empty slots have ids from end_id up
  const uint8_t *allowed;     // NULL, or a bit for each id below end_id
  bool few_allowed;           // so it pays to look at a block's ids before its codes
  const wildhash_index *file; // whose checksums cover the blocks, if any
  atomic_bool damaged;
} wh_segment;

typedef struct {
  wh_segment *segment;
  const wh_query *query;
  wh_best *best;
  bool cold;
  size_t queued, batch;
  uint32_t queue[WH_SCAN_BLOCKS + WH_LOOKAHEAD];
  size_t suspected;
  wh_suspect suspects[WH_SIEVE_BLOCKS];
} wh_reader;

void wh_apply_filter(wh_segment *segment, const uint8_t *allowed, size_t size);

static inline uint32_t wh_id_at(const wh_segment *segment, size_t slot) {
  return segment->ids ? segment->ids[slot] : segment->first_id + (uint32_t)slot;
}

static inline bool wh_allows(const wh_segment *segment, uint32_t id) {
  return id < segment->end_id && (!segment->allowed || segment->allowed[id / 8] >> id % 8 & 1);
}

// The first `batch` blocks are scanned together, and batches then double. Start small while the limit is loose.
void wh_reader_start(wh_reader *reader, wh_segment *segment, const wh_query *query, wh_best *best, bool cold,
                     size_t batch);

// Queues the blocks from `first` up to `end`.
void wh_read(wh_reader *reader, size_t first, size_t end);

// The same for blocks of one cluster, `gap` from the query, of which it reads no more than it takes to rule them out.
void wh_sift(wh_reader *reader, size_t first, size_t end, size_t cluster, uint32_t gap);

// Scans what is queued.
void wh_flush(wh_reader *reader);

#endif
