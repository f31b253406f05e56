// wildhash: exact nearest-neighbour search over binary codes.
//
// Open an index file written by the Python package, then search it. Every function may be called from
// several threads at once, except wildhash_close and wildhash_use_kernel.
#ifndef WILDHASH_H
#define WILDHASH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct wildhash_index wildhash_index;

typedef enum {
  WILDHASH_OK = 0,
  WILDHASH_UNREADABLE,    // errno says why
  WILDHASH_NOT_AN_INDEX,
  WILDHASH_OTHER_VERSION,
  WILDHASH_DAMAGED,       // cut short, or a checksum does not match
  WILDHASH_BAD_ARGUMENT,
  WILDHASH_NO_MEMORY
} wildhash_status;

// Pass NULL, or all zeros, for the defaults.
typedef struct {
  // Id i may be returned only if bit (i % 8) of allowed[i / 8] is set. Ids past the end may not.
  // NULL allows every id.
  const uint8_t *allowed;
  size_t allowed_size;
  // The most threads to use, the caller's included. 0 means one for each core.
  unsigned threads;
} wildhash_options;

// A status in plain words.
const char *wildhash_message(wildhash_status status);

// Maps an index file. The checksums of a file of up to 64 MiB are all tested here. In a larger one, each
// page of codes is tested when a search first reads it, so a search can return WILDHASH_DAMAGED too.
wildhash_status wildhash_open(const char *path, wildhash_index **index);

// The same for a file's bytes, which must outlive the index. They are copied only if not 4-byte aligned.
wildhash_status wildhash_open_memory(const void *bytes, size_t size, wildhash_index **index);

// Tests every checksum that has not been tested yet.
wildhash_status wildhash_verify(const wildhash_index *index);

// Accepts NULL.
void wildhash_close(wildhash_index *index);

size_t wildhash_count(const wildhash_index *index);
size_t wildhash_bits(const wildhash_index *index);

// The bytes, at most 32, that the file was saved with.
const uint8_t *wildhash_tag(const wildhash_index *index, size_t *size);

// The k nearest codes to each query by Hamming distance, nearest first, ties by id. Exact.
// `queries` holds query_count codes of bits / 8 bytes. `distances` and `ids` hold query_count rows of k.
// Each row gets `*found` results: k, unless fewer codes are allowed. The rest of the row is set to -1.
wildhash_status wildhash_search(const wildhash_index *index, const uint8_t *queries, size_t query_count, size_t k,
                                const wildhash_options *options, int32_t *distances, int64_t *ids, size_t *found);

// The n codes that agree best with a query's logits (one for each bit, most significant bit of each byte
// first), best first. A code loses |logit| for each bit that differs from the logit's sign. A large index
// is searched in its nearest clusters only. `*found` is n, unless fewer codes are allowed.
wildhash_status wildhash_shortlist(const wildhash_index *index, const float *logits, size_t n,
                                   const wildhash_options *options, int64_t *ids, size_t *found);

// Scores the rows named by `ids` against a query. A row is `dimensions` int8 values and then a float32
// scale, and starts every `row_size` bytes. Its score is scale * dot(query, values).
wildhash_status wildhash_rerank(const float *query, size_t dimensions, const void *rows, size_t row_count,
                                size_t row_size, const int64_t *ids, size_t id_count, unsigned threads,
                                float *scores);

// The kernels that this processor can run, fastest first, then NULL: "avx512", "avx2", "neon", "portable".
const char *wildhash_kernels(size_t rank);

// The kernel in use, by default the fastest.
const char *wildhash_kernel(void);

// Switches kernel, for tests and benchmarks. WILDHASH_BAD_ARGUMENT if this processor cannot run it.
wildhash_status wildhash_use_kernel(const char *name);

#ifdef __cplusplus
}
#endif

#endif
