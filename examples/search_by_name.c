// Searches a folder from `wildhash export --library` by a species' name, and prints the ten best rows.
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "wildhash.h"

enum { TOP = 10, LEAST_SHORTLIST = 8192, ROW_TRAILER = 8 };

typedef struct {
  int64_t row;
  float score;
} hit;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(wildhash_status status) {
  if (status != WILDHASH_OK) fail(wildhash_message(status));
}

// NULL if the file is not there.
static const void *map(const char *path, size_t *size) {
  struct stat status;
  int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &status)) return NULL;
  void *bytes = mmap(NULL, *size = (size_t)status.st_size, PROT_READ, MAP_SHARED, file, 0);
  close(file);
  return bytes == MAP_FAILED ? NULL : bytes;
}

// A line of names.tsv begins with a name and its row in names.bin. Only ASCII letters match in either case.
static size_t find_name(const char *name) {
  FILE *names = fopen("names.tsv", "r");
  char *line = NULL;
  size_t room = 0, length = strlen(name);
  while (names && getline(&line, &room, names) > 0) {
    if (strncasecmp(line, name, length) || line[length] != '\t') continue;
    size_t row = strtoul(line + length + 1, NULL, 10);
    free(line);
    fclose(names);
    return row;
  }
  fail("that name is not in names.tsv");
  return 0;
}

static int better_first(const void *left, const void *right) {
  const hit *a = left, *b = right;
  return a->score != b->score ? (a->score < b->score ? 1 : -1) : (a->row > b->row) - (a->row < b->row);
}

int main(int argc, char **argv) {
  if (argc != 3) fail("usage: search_by_name FOLDER NAME");
  if (chdir(argv[1])) fail("cannot enter that folder");
  wildhash_index *index;
  check(wildhash_open("index.bin", &index));
  size_t count = wildhash_count(index), bits = wildhash_bits(index), stored_size = 0, names_size = 0;

  // A library of codes only has no embeddings, and its shortlist is the answer.
  const void *stored = map("embeddings.bin", &stored_size);
  size_t row_size = stored ? stored_size / count : 0, dimensions = stored ? row_size - ROW_TRAILER : 0;
  const float *names = map("names.bin", &names_size);
  size_t first = find_name(argv[2]) * (bits + dimensions);
  if (!names || (first + bits + dimensions) * sizeof *names > names_size) fail("names.bin is missing or cut short");
  const float *logits = names + first, *embedding = logits + bits;

  size_t size = 8 * (size_t)sqrt((double)count), found;
  if (size < LEAST_SHORTLIST) size = LEAST_SHORTLIST;
  int64_t *rows = malloc(size * sizeof *rows);
  float *scores = malloc(size * sizeof *scores);
  hit *hits = malloc(size * sizeof *hits);
  if (!rows || !scores || !hits) check(WILDHASH_NO_MEMORY);
  check(wildhash_shortlist(index, logits, size, NULL, rows, &found));
  if (stored) check(wildhash_rerank(embedding, dimensions, stored, count, row_size, rows, found, 0, scores));
  for (size_t i = 0; i < found; i++) hits[i] = (hit){rows[i], stored ? scores[i] : -(float)i};
  qsort(hits, found, sizeof *hits, better_first);
  for (size_t i = 0; i < found && i < TOP; i++) printf("%lld\n", (long long)hits[i].row);

  free(hits);
  free(scores);
  free(rows);
  wildhash_close(index);
  return 0;
}
