// The k best results so far. Distances are small integers, so a histogram gives the k-th without a heap.
#ifndef WILDHASH_BEST_H
#define WILDHASH_BEST_H

#include <stdatomic.h>
#include <stdbool.h>

#include "pool.h"

// A key is a distance over an id. The smaller key is the better result, so ties break by id.
static inline uint64_t wh_key(uint32_t distance, uint32_t id) { return (uint64_t)distance << 32 | id; }
static inline uint32_t wh_key_distance(uint64_t key) { return (uint32_t)(key >> 32); }

typedef struct {
  _Atomic uint32_t limit; // nothing farther can be among the best
  pthread_mutex_t mutex;  // guards the rest
  uint64_t ceiling;       // no larger key can be among the best
  uint64_t *keys, *spare; // `keys` may still hold some above the ceiling
  size_t count, capacity;
  uint32_t *histogram;    // of the keys' distances, up to the limit
  size_t within;          // the histogram's sum
  size_t k;
} wh_best;

// Makes room for k results no farther than `farthest`. False if memory runs out.
bool wh_best_create(wh_best *best, size_t k, uint32_t farthest);
void wh_best_destroy(wh_best *best);

// Starts afresh, with a k and a limit no larger than those it was created with.
void wh_best_reset(wh_best *best, size_t k, uint32_t limit);

// Several threads may offer keys at once.
void wh_best_offer(wh_best *best, const uint64_t *keys, size_t count);

// Leaves at most k `keys`, in order.
void wh_best_sort(wh_best *best);

#endif
