// What the Python package calls beyond wildhash.h, to build an index and to search its unsaved additions.
// None of it is a stable interface. cffi reads this file, so it holds declarations only.
#ifndef WILDHASH_BINDING_H
#define WILDHASH_BINDING_H

#include "wildhash.h"

// The first 128 bytes of an index file. docs/index.md describes the format.
typedef struct {
  uint8_t magic[8];
  uint32_t version;
  uint32_t code_size;
  uint32_t count;
  uint32_t next_id;
  uint32_t blocks;
  uint32_t clusters;
  uint32_t has_ids;
  uint32_t clustered_at;
  uint32_t tag_size;
  uint8_t tag[32];
  uint8_t reserved[36];
  uint64_t directory_checksum;
  uint64_t header_checksum;
} wh_header;

// Where each section of a file starts, and where the file ends.
typedef struct {
  uint64_t centres, starts, radii, checksums, ids, codes, size;
} wh_layout;

// Blocks of codes whose ids run from first_id up to end_id.
typedef struct {
  const uint32_t *codes;
  uint32_t first_id, end_id;
} wh_additions;

// A flat index is `count` slabs of `size` bytes. Each plane of a slab is `lines` cache lines long.
typedef struct {
  size_t count, planes, lines, size;
  uint32_t blocks; // the slots in all the slabs, divided by 16
} wh_slabs;

wh_slabs wh_slabs_of(const wh_header *header);
const wh_header *wh_header_of(const wildhash_index *index);
const uint8_t *wh_bytes_of(const wildhash_index *index);
wh_layout wh_layout_of(const wh_header *header);

// Completes a file whose sections are filled: writes its checksums, then its header.
void wh_seal(uint8_t *file, wh_header *header);

// Sets a header's magic, version and own checksum.
void wh_seal_header(wh_header *header);

// wildhash_search and wildhash_shortlist, over `additions` too unless that is NULL.
wildhash_status wh_search(const wildhash_index *index, const wh_additions *additions, const uint8_t *queries,
                          size_t query_count, size_t k, const wildhash_options *options, int32_t *distances,
                          int64_t *ids, size_t *found);
wildhash_status wh_shortlist(const wildhash_index *index, const wh_additions *additions, const float *logits,
                             size_t n, const wildhash_options *options, int64_t *ids, size_t *found);

// Writes `count` codes into blocks, from slot `first` on.
void wh_store(uint32_t *blocks, size_t first, const uint8_t *codes, size_t code_size, size_t count);

// Writes codes[rows[slot]] into each slot of a file's columns. A row of UINT32_MAX leaves its slot as it is.
void wh_store_columns(uint32_t *columns, const uint8_t *codes, size_t code_size, const uint32_t *rows, size_t slots);

// Writes a flat index's codes into its slabs, which start as zeros, and reads them back.
void wh_store_planes(const wh_header *header, uint8_t *slabs, const uint8_t *codes);
void wh_load_planes(const wh_header *header, const uint8_t *slabs, uint8_t *codes);

// The nearest centre to each code. `centres` is in blocks, all of them full.
void wh_assign(const uint32_t *centres, size_t centre_count, const uint8_t *codes, size_t code_size, size_t count,
               uint16_t *clusters);

// The distance from each code to its cluster's centre. Here `centres` is in rows, like `codes`.
void wh_radii(const uint8_t *centres, const uint8_t *codes, size_t code_size, size_t count, const uint16_t *clusters,
              uint16_t *radii);

// For each bit of each code, adds 1 if it is set, or else -1, to its cluster's row of `votes`.
void wh_vote(const uint8_t *codes, size_t code_size, size_t count, const uint16_t *clusters, int32_t *votes);

#endif
