// Answers requests on standard input, so that the Python tests can drive a sanitised or emulated build.
// Every buffer is allocated at its exact size, so a sanitiser sees any step outside it.
#include <stdio.h>
#include <stdlib.h>

#include "wildhash.h"

enum { SEARCH, SHORTLIST, RERANK };

// Followed by the bytes of `data`, `query` and `choice`. The reply is a status, a count, and each result array.
typedef struct {
  uint64_t operation, kernel_rank, threads;
  uint64_t rows, columns; // of the result; for a rerank, of the data
  uint64_t data_size;     // an index file, or rows to rerank
  uint64_t query_size;
  uint64_t choice_size;   // a filter, or ids to rerank
  uint64_t filtered, misalignment;
} request;

static uint8_t *receive(size_t size, size_t offset) {
  uint8_t *bytes = malloc(offset + size);
  if (!bytes || fread(bytes + offset, 1, size, stdin) != size) exit(1);
  return bytes;
}

static void reply(uint64_t status, uint64_t count) { fwrite((uint64_t[]){status, count}, 8, 2, stdout); }

static void search(const request *asked, const uint8_t *file, const void *query, const uint8_t *allowed) {
  size_t results = asked->rows * asked->columns, found = 0;
  int32_t *distances = calloc(results, sizeof *distances);
  int64_t *ids = calloc(results, sizeof *ids);
  wildhash_options options = {asked->filtered ? allowed : NULL, asked->choice_size, (unsigned)asked->threads};
  wildhash_index *index;
  wildhash_status status = wildhash_open_memory(file, asked->data_size, &index);
  if (status == WILDHASH_OK && asked->operation == SEARCH)
    status = wildhash_search(index, query, asked->rows, asked->columns, &options, distances, ids, &found);
  else if (status == WILDHASH_OK)
    status = wildhash_shortlist(index, query, asked->columns, &options, ids, &found);
  reply(status, found);
  fwrite(distances, sizeof *distances, results, stdout);
  fwrite(ids, sizeof *ids, results, stdout);
  wildhash_close(index);
  free(distances);
  free(ids);
}

static void rerank(const request *asked, const uint8_t *rows, const void *query, const void *ids) {
  size_t count = asked->choice_size / 8;
  float *scores = calloc(count, sizeof *scores);
  reply(wildhash_rerank(query, asked->query_size / 4, rows, asked->rows, asked->columns, ids, count,
                        (unsigned)asked->threads, scores),
        count);
  fwrite(scores, sizeof *scores, count, stdout);
  free(scores);
}

int main(void) {
  for (size_t rank = 0; wildhash_kernels(rank); rank++) printf("%s ", wildhash_kernels(rank));
  printf("\n");
  for (request asked; fflush(stdout) == 0 && fread(&asked, sizeof asked, 1, stdin) == 1;) {
    uint8_t *data = receive(asked.data_size, asked.misalignment), *query = receive(asked.query_size, 0);
    uint8_t *choice = receive(asked.choice_size, 0);
    if (wildhash_use_kernel(wildhash_kernels(asked.kernel_rank)) != WILDHASH_OK) return 1;
    if (asked.operation == RERANK) rerank(&asked, data + asked.misalignment, query, choice);
    else search(&asked, data + asked.misalignment, query, choice);
    free(data);
    free(query);
    free(choice);
  }
  return 0;
}
