#include "best.h"

#include <stdlib.h>
#include <string.h>

#include "file.h"

enum { SLACK = 512 }; // keys of room beyond 3k, so that a small k is seldom tidied

bool wh_best_create(wh_best *best, size_t k, uint32_t farthest) {
  if (k > SIZE_MAX / 64) return false;
  best->capacity = 3 * k + SLACK;
  // One allocation: the histogram, then the two arrays of keys.
  size_t histogram_size = ((size_t)farthest / 2 + 1) * 8;
  best->histogram = malloc(histogram_size + 2 * best->capacity * sizeof(uint64_t));
  if (!best->histogram) return false;
  best->keys = (void *)((char *)best->histogram + histogram_size);
  best->spare = best->keys + best->capacity;
  pthread_mutex_init(&best->mutex, NULL);
  return true;
}

void wh_best_destroy(wh_best *best) {
  pthread_mutex_destroy(&best->mutex);
  free(best->histogram);
}

void wh_best_reset(wh_best *best, size_t k, uint32_t limit) {
  best->k = k;
  best->limit = limit;
  best->ceiling = wh_key(limit, UINT32_MAX);
  best->count = best->within = 0;
  memset(best->histogram, 0, ((size_t)limit + 1) * sizeof *best->histogram);
}

static void drop_beaten(wh_best *best) {
  uint64_t *keys = best->keys, ceiling = best->ceiling;
  size_t kept = 0;
  for (size_t i = 0, count = best->count; i < count; i++) {
    uint64_t key = keys[i];
    keys[kept] = key;
    kept += key <= ceiling;
  }
  best->count = kept;
}

// A radix sort on the bytes that vary. A flat scan on one thread offers ids in order, which spares their bytes.
static void sort_keys(wh_best *best) {
  size_t count = best->count;
  uint64_t varying = 0;
  bool ids_ascend = true;
  for (size_t i = 1; i < count; i++) {
    varying |= best->keys[i - 1] ^ best->keys[i];
    ids_ascend &= (uint32_t)best->keys[i - 1] < (uint32_t)best->keys[i];
  }
  for (unsigned shift = ids_ascend ? 32 : 0; shift < 48; shift += 8) {
    if (!(varying >> shift & 0xFF)) continue;
    uint64_t *from = best->keys, *to = best->spare;
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; i++) starts[(from[i] >> shift & 0xFF) + 1]++;
    for (size_t byte = 1; byte < 256; byte++) starts[byte] += starts[byte - 1];
    for (size_t i = 0; i < count; i++) to[starts[from[i] >> shift & 0xFF]++] = from[i];
    best->keys = to;
    best->spare = from;
  }
}

void wh_best_sort(wh_best *best) {
  drop_beaten(best);
  sort_keys(best);
  if (best->count <= best->k) return;
  // What is cut off tied with the k-th on distance, and lost on id.
  best->histogram[best->limit] -= (uint32_t)(best->count - best->k);
  best->count = best->within = best->k;
  best->ceiling = best->keys[best->k - 1];
}

// There is no branch on the key: whether it is kept is as good as random.
static void append(wh_best *best, const uint64_t *keys, size_t count) {
  uint64_t *first = best->keys + best->count, *next = first, ceiling = best->ceiling;
  for (size_t i = 0; i < count; i++) {
    uint64_t key = keys[i];
    *next = key;
    next += key <= ceiling;
  }
  uint32_t *histogram = best->histogram;
  for (const uint64_t *key = first; key < next; key++) histogram[wh_key_distance(*key)]++;
  best->count += (size_t)(next - first);
  best->within += (size_t)(next - first);
}

static void tighten(wh_best *best) {
  uint32_t limit = best->limit;
  while (best->within - best->histogram[limit] >= best->k) best->within -= best->histogram[limit--];
  if (limit == best->limit) return;
  best->ceiling = wh_key(limit, UINT32_MAX);
  atomic_store_explicit(&best->limit, limit, memory_order_relaxed);
}

void wh_best_offer(wh_best *best, const uint64_t *keys, size_t count) {
  wh_lock(&best->mutex);
  while (count) {
    if (best->count == best->capacity) {
      bool many_ties = best->within > 2 * best->k + SLACK / 2;
      if (many_ties) wh_best_sort(best);
      else drop_beaten(best);
    }
    size_t taken = wh_min(count, best->capacity - best->count);
    append(best, keys, taken);
    tighten(best);
    keys += taken;
    count -= taken;
  }
  pthread_mutex_unlock(&best->mutex);
}
