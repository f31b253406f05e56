// Scores a shortlist against stored int8 embeddings.
#include <string.h>

#include "file.h"
#include "pool.h"

enum {
  ROWS_AT_A_TIME = 256,
  ROWS_AHEAD = 6, // rows lie far apart, so each is a trip to memory unless it was asked for early
  CACHE_LINE = 64
};

typedef struct {
  const float *query;
  const int8_t *rows;
  const int64_t *ids;
  size_t dimensions, row_size, count;
  float *scores;
} reranking;

static void score_rows(void *context, size_t item) {
  const reranking job = *(reranking *)context;
  const wh_kernel *kernel = wh_current_kernel();
  for (size_t i = item * ROWS_AT_A_TIME, end = wh_min(i + ROWS_AT_A_TIME, job.count); i < end; i++) {
    const int8_t *later = job.rows + (size_t)job.ids[wh_min(i + ROWS_AHEAD, end - 1)] * job.row_size;
    for (size_t offset = 0; offset < job.dimensions; offset += CACHE_LINE) __builtin_prefetch(later + offset);
    __builtin_prefetch(later + job.dimensions);

    const int8_t *row = job.rows + (size_t)job.ids[i] * job.row_size;
    float scale;
    memcpy(&scale, row + job.dimensions, sizeof scale);
    job.scores[i] = scale * kernel->dot(job.query, row, job.dimensions);
  }
}

wildhash_status wildhash_rerank(const float *query, size_t dimensions, const void *rows, size_t row_count,
                                size_t row_size, const int64_t *ids, size_t id_count, unsigned threads,
                                float *scores) {
  if (!id_count) return WILDHASH_OK;
  if (!query || !rows || !ids || !scores || row_size < sizeof(float) || row_size - sizeof(float) < dimensions)
    return WILDHASH_BAD_ARGUMENT;
  for (size_t i = 0; i < id_count; i++)
    if ((uint64_t)ids[i] >= row_count) return WILDHASH_BAD_ARGUMENT;
  reranking job = {query, rows, ids, dimensions, row_size, id_count, scores};
  // Scattered bytes take about twice as long to read as a stream of them.
  wh_parallel(wh_threads_for(2 * (uint64_t)id_count * dimensions, threads), wh_parts(id_count, ROWS_AT_A_TIME),
              score_rows, &job);
  return WILDHASH_OK;
}
