// Prints the codes of an index that are nearest to one written in hexadecimal.
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wildhash.h"

enum { K = 5 };

static int parse_code(const char *hex, uint8_t *code, size_t size) {
  if (strlen(hex) != 2 * size) return 0;
  for (size_t i = 0; i < size; i++, hex += 2) {
    if (!isxdigit((unsigned char)hex[0]) || !isxdigit((unsigned char)hex[1])) return 0;
    code[i] = (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
  }
  return 1;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: example INDEX_FILE HEX_CODE\n");
    return 2;
  }

  wildhash_index *index;
  wildhash_status status = wildhash_open(argv[1], &index);
  if (status != WILDHASH_OK) {
    fprintf(stderr, "%s: %s\n", argv[1], status == WILDHASH_UNREADABLE ? strerror(errno) : wildhash_message(status));
    return 1;
  }
  printf("%zu codes of %zu bits, kernel %s\n", wildhash_count(index), wildhash_bits(index), wildhash_kernel());

  size_t size = wildhash_bits(index) / 8, found = 0;
  uint8_t *query = malloc(size);
  int32_t distances[K];
  int64_t ids[K];
  if (!query || !parse_code(argv[2], query, size)) {
    fprintf(stderr, "the code must be %zu hexadecimal digits\n", 2 * size);
    status = WILDHASH_BAD_ARGUMENT;
  } else if ((status = wildhash_search(index, query, 1, K, NULL, distances, ids, &found)) != WILDHASH_OK) {
    fprintf(stderr, "%s: %s\n", argv[1], wildhash_message(status));
  }
  for (size_t i = 0; i < found; i++) printf("id %lld at distance %d\n", (long long)ids[i], (int)distances[i]);

  free(query);
  wildhash_close(index);
  return status != WILDHASH_OK;
}
