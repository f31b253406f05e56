// The index file: its layout, its checksums, and opening it.
#define _GNU_SOURCE
#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the file is read in place, and is little-endian");
_Static_assert(sizeof(wh_header) == 128, "the header has no padding");

static const uint8_t MAGIC[8] = {'W', 'I', 'L', 'D', 'H', 'A', 'S', 'H'};

enum {
  VERSION = 1,
  PAGE_BLOCKS = 256,           // clustered blocks under one checksum
  MOST_LINES = 65,             // in a plane: a page of memory, or the prefetcher would read its neighbours too
  TEST_ON_OPENING = 64 << 20,  // bytes; a few milliseconds' work
  MAX_CLUSTERS = 1 << 16
};

// Reversible in either argument, so a change confined to one word always changes the checksum.
static uint64_t mix(uint64_t state, uint64_t word) {
  state = (state ^ word) * 0x9E3779B97F4A7C15;
  return state << 31 | state >> 33;
}

static uint64_t load64(const void *bytes) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

// `size` is a multiple of 64. Eight chains run side by side to hide the multiplier's latency.
static uint64_t checksum(uint64_t seed, const void *data, size_t size) {
  uint64_t chains[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  for (const uint8_t *line = data; size; line += 64, size -= 64) {
    WH_UNROLL for (size_t i = 0; i < 8; i++) chains[i] = mix(chains[i], load64(line + 8 * i));
  }
  for (size_t i = 0; i < 8; i++) seed = mix(seed, chains[i]);
  return seed;
}

static uint64_t header_checksum(wh_header header) {
  header.header_checksum = 0;
  return checksum(0, &header, sizeof header);
}

static uint64_t directory_checksum(const uint8_t *file, const wh_layout *layout) {
  return checksum(0, file + layout->centres, (size_t)(layout->ids - layout->centres));
}

// A plane for each bit, one for each digit of the count of zeros, and a blank one.
static size_t plane_count(const wh_header *header) {
  size_t bits = 8 * (size_t)header->code_size;
  return bits + wh_digits(bits) + 1;
}

// Slabs are of one size. An odd number of lines spreads a slab's planes over every cache set.
wh_slabs wh_slabs_of(const wh_header *header) {
  size_t all = wh_parts(header->count, WH_LINE_CODES), lines = all ? wh_parts(all, wh_parts(all, MOST_LINES)) | 1 : 1;
  size_t count = wh_parts(all, lines);
  return (wh_slabs){count, plane_count(header), lines, plane_count(header) * lines * WH_LINE,
                    (uint32_t)(count * lines * (WH_LINE_CODES / WH_LANES))};
}

static size_t block_size(const wh_header *header) {
  return header->clusters ? wh_words(header->code_size) * 4 * WH_LANES : plane_count(header) * (WH_LANES / 8);
}

static size_t page_blocks(const wh_header *header) {
  return header->clusters ? PAGE_BLOCKS : wh_slabs_of(header).lines * (WH_LINE_CODES / WH_LANES);
}

static size_t page_count(const wh_header *header) { return wh_parts(header->blocks, page_blocks(header)); }

static uint64_t page_checksum(const wildhash_index *index, size_t page) {
  size_t first = page * index->page_blocks, blocks = wh_min(index->page_blocks, index->header.blocks - first);
  uint64_t sum = index->ids ? checksum(0, index->ids + first * WH_LANES, blocks * WH_LINE) : 0;
  size_t slab = index->slab.size;
  if (!index->header.clusters) return checksum(sum, (const uint8_t *)index->codes + page * slab, slab);
  for (size_t word = 0; word < index->words; word++)
    sum = checksum(sum, index->codes + (word * index->header.blocks + first) * WH_LANES, blocks * WH_LINE);
  return sum;
}

static uint64_t after(uint64_t start, uint64_t size) { return start + (size + 63) / 64 * 64; }

wh_layout wh_layout_of(const wh_header *header) {
  uint64_t padded_size = wh_words(header->code_size) * 4, clusters = header->clusters, blocks = header->blocks;
  wh_layout layout = {.centres = sizeof *header};
  layout.starts = after(layout.centres, clusters * padded_size);
  layout.radii = after(layout.starts, clusters ? (clusters + 1) * 4 : 0);
  layout.checksums = after(layout.radii, clusters ? blocks * 2 : 0);
  layout.ids = after(layout.checksums, page_count(header) * 8);
  layout.codes = after(layout.ids, header->has_ids ? blocks * WH_LANES * 4 : 0);
  layout.size = after(layout.codes, blocks * block_size(header));
  return layout;
}

static wildhash_index view(const uint8_t *file, const wh_header *header, const wh_layout *layout) {
  return (wildhash_index){.header = *header,
                          .words = wh_words(header->code_size),
                          .page_blocks = page_blocks(header),
                          .slab = wh_slabs_of(header),
                          .centres = (const void *)(file + layout->centres),
                          .starts = (const void *)(file + layout->starts),
                          .radii = (const void *)(file + layout->radii),
                          .checksums = file + layout->checksums,
                          .ids = header->has_ids ? (const void *)(file + layout->ids) : NULL,
                          .codes = (const void *)(file + layout->codes),
                          .bytes = file,
                          .size = (size_t)layout->size};
}

void wh_seal_header(wh_header *header) {
  memcpy(header->magic, MAGIC, sizeof MAGIC);
  header->version = VERSION;
  header->header_checksum = header_checksum(*header);
}

void wh_seal(uint8_t *file, wh_header *header) {
  wh_layout layout = wh_layout_of(header);
  wildhash_index index = view(file, header, &layout);
  for (size_t page = 0; page < page_count(header); page++) {
    uint64_t sum = page_checksum(&index, page);
    memcpy(file + layout.checksums + 8 * page, &sum, sizeof sum);
  }
  header->directory_checksum = directory_checksum(file, &layout);
  wh_seal_header(header);
  memcpy(file, header, sizeof *header);
}

static bool page_intact(const wildhash_index *index, size_t page) {
  return page_checksum(index, page) == load64(index->checksums + 8 * page);
}

bool wh_intact(const wildhash_index *index, size_t first, size_t end) {
  if (!index->page_tested) return true;
  for (size_t page = first / index->page_blocks; page * index->page_blocks < end; page++) {
    if (index->page_tested[page]) continue;
    if (!page_intact(index, page)) return false;
    index->page_tested[page] = true;
  }
  return true;
}

wildhash_status wildhash_verify(const wildhash_index *index) {
  return wh_intact(index, 0, index->header.blocks) ? WILDHASH_OK : WILDHASH_DAMAGED;
}

// A checksum finds accidents. These two checks keep a search in bounds even in a file made to pass one.
static bool header_consistent(const wh_header *header) {
  if (header->code_size < 1 || header->code_size > WH_MAX_CODE_SIZE) return false;
  if (header->tag_size > sizeof header->tag) return false;
  if (header->clusters > MAX_CLUSTERS || header->clusters % WH_LANES) return false;
  if (header->count > header->next_id || wh_parts(header->count, WH_LANES) > header->blocks) return false;
  if (header->clusters) return header->has_ids;
  if (header->count > UINT32_MAX - MOST_LINES * WH_LINE_CODES) return false; // an empty slot's number must not wrap
  return header->blocks == wh_slabs_of(header).blocks && (header->has_ids || header->count == header->next_id);
}

static bool clusters_consistent(const wildhash_index *index) {
  size_t clusters = index->header.clusters;
  for (size_t cluster = 0; cluster < clusters; cluster++)
    if (index->starts[cluster] > index->starts[cluster + 1]) return false;
  return !clusters || (index->starts[0] == 0 && index->starts[clusters] == index->header.blocks);
}

static wildhash_status parse(const uint8_t *file, size_t size, wildhash_index *index) {
  wh_header header;
  if (size && memcmp(file, MAGIC, wh_min(size, sizeof MAGIC)) != 0) return WILDHASH_NOT_AN_INDEX;
  if (size < sizeof header) return WILDHASH_DAMAGED;
  memcpy(&header, file, sizeof header);
  if (header.version != VERSION) return WILDHASH_OTHER_VERSION;
  if (header.header_checksum != header_checksum(header) || !header_consistent(&header)) return WILDHASH_DAMAGED;
  wh_layout layout = wh_layout_of(&header);
  if (layout.size != size || header.directory_checksum != directory_checksum(file, &layout)) return WILDHASH_DAMAGED;
  *index = view(file, &header, &layout);
  if (!clusters_consistent(index)) return WILDHASH_DAMAGED;
  if (size > TEST_ON_OPENING) {
    index->page_tested = calloc(page_count(&header) + 1, sizeof *index->page_tested);
    return index->page_tested ? WILDHASH_OK : WILDHASH_NO_MEMORY;
  }
  for (size_t page = 0; page < page_count(&header); page++)
    if (!page_intact(index, page)) return WILDHASH_DAMAGED;
  return WILDHASH_OK;
}

wildhash_status wildhash_open_memory(const void *bytes, size_t size, wildhash_index **index) {
  if (!index) return WILDHASH_BAD_ARGUMENT;
  *index = NULL;
  if (!bytes && size) return WILDHASH_BAD_ARGUMENT;
  bool misaligned = size && (uintptr_t)bytes % 4;
  void *copy = misaligned ? malloc(size) : NULL;
  wildhash_index *opened = malloc(sizeof *opened);
  wildhash_status status = WILDHASH_NO_MEMORY;
  if (opened && (copy || !misaligned)) status = parse(copy ? memcpy(copy, bytes, size) : bytes, size, opened);
  if (status != WILDHASH_OK) {
    free(copy);
    free(opened);
    return status;
  }
  opened->copied = misaligned;
  *index = opened;
  return WILDHASH_OK;
}

// Returns MAP_FAILED with errno set, or NULL for an empty file.
static void *map_file(const char *path, size_t *size) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a named pipe must not hang the caller
  if (file < 0) return MAP_FAILED;
  struct stat about;
  void *bytes = MAP_FAILED;
  if (fstat(file, &about) == 0) {
    *size = (size_t)about.st_size;
    if (S_ISDIR(about.st_mode)) errno = EISDIR;
    else bytes = *size ? mmap(NULL, *size, PROT_READ, MAP_SHARED, file, 0) : NULL;
  }
  int cause = errno;
  close(file);
  errno = cause;
  return bytes;
}

wildhash_status wildhash_open(const char *path, wildhash_index **index) {
  if (!index) return WILDHASH_BAD_ARGUMENT;
  *index = NULL;
  if (!path) return WILDHASH_BAD_ARGUMENT;
  size_t size = 0;
  void *bytes = map_file(path, &size);
  if (bytes == MAP_FAILED) return WILDHASH_UNREADABLE;
  wildhash_status status = wildhash_open_memory(bytes, size, index);
  if (status == WILDHASH_OK) (*index)->mapped = true;
  else if (bytes) munmap(bytes, size);
  return status;
}

void wildhash_close(wildhash_index *index) {
  if (!index) return;
  if (index->mapped) munmap((void *)index->bytes, index->size);
  if (index->copied) free((void *)index->bytes);
  free(index->page_tested);
  free(index);
}

size_t wildhash_count(const wildhash_index *index) { return index->header.count; }
size_t wildhash_bits(const wildhash_index *index) { return 8 * (size_t)index->header.code_size; }
const wh_header *wh_header_of(const wildhash_index *index) { return &index->header; }
const uint8_t *wh_bytes_of(const wildhash_index *index) { return index->bytes; }

const uint8_t *wildhash_tag(const wildhash_index *index, size_t *size) {
  *size = index->header.tag_size;
  return index->header.tag;
}

const char *wildhash_message(wildhash_status status) {
  switch (status) {
  case WILDHASH_OK: return "success";
  case WILDHASH_UNREADABLE: return "the file cannot be read";
  case WILDHASH_NOT_AN_INDEX: return "the file is not a wildhash index";
  case WILDHASH_OTHER_VERSION: return "the file is in another version of the index format";
  case WILDHASH_DAMAGED: return "the file is cut short or damaged";
  case WILDHASH_BAD_ARGUMENT: return "an argument is missing, out of range or not finite";
  case WILDHASH_NO_MEMORY: return "there is not enough memory";
  }
  return "unknown status";
}
