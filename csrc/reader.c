#include "reader.h"

enum {
  FILTER_SAMPLES = 512, // bytes of a filter that are looked at to judge how much it allows
  SIFTED_BLOCKS = 16,   // that are scanned together, soon enough to be in the first cache still
  FEW = 32              // under one id in this many, most blocks hold nothing allowed
};

void wh_apply_filter(wh_segment *segment, const uint8_t *allowed, size_t size) {
  if (!allowed) return;
  size_t span = wh_parts(segment->end_id, 8), samples = 0, set = 0;
  for (size_t i = segment->first_id / 8; i < span; i += (span - segment->first_id / 8) / FILTER_SAMPLES | 1, samples++)
    set += i < size ? wh_popcount(allowed[i]) : 0;
  segment->few_allowed = set * FEW < samples * 8;
  segment->allowed = allowed;
  if (size < span) segment->end_id = (uint32_t)(8 * size);
}

void wh_reader_start(wh_reader *reader, wh_segment *segment, const wh_query *query, wh_best *best, bool cold,
                     size_t batch) {
  reader->segment = segment;
  reader->query = query;
  reader->best = best;
  reader->cold = cold;
  reader->queued = reader->suspected = 0;
  reader->batch = wh_min(batch, WH_SCAN_BLOCKS);
}

static void offer_hits(const wh_reader *reader, const uint32_t *hits, size_t count) {
  const wh_segment segment = *reader->segment;
  uint64_t keys[WH_SCAN_BLOCKS * WH_LANES];
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t place = wh_hit_place(hits[i]);
    uint32_t id = wh_id_at(&segment, (size_t)reader->queue[place / WH_LANES] * WH_LANES + place % WH_LANES);
    keys[kept] = wh_key(wh_hit_distance(hits[i]), id);
    kept += wh_allows(&segment, id);
  }
  if (kept) wh_best_offer(reader->best, keys, kept);
}

static void scan_queue(wh_reader *reader) {
  size_t count = reader->queued;
  if (!count) return;
  // The best guess at what is read next is what follows in memory.
  for (size_t i = count; reader->cold && i < count + WH_LOOKAHEAD; i++)
    reader->queue[i] = (uint32_t)wh_min(reader->queue[i - 1] + 1, reader->segment->blocks - 1);
  _Alignas(64) uint32_t hits[WH_SCAN_BLOCKS * WH_LANES];
  wh_scan scan = {reader->segment->codes, reader->queue, count, reader->best->limit, reader->cold};
  size_t found = wh_current_kernel()->scan(reader->query, &scan, hits);
  if (found) offer_hits(reader, hits, found);
  reader->queued = 0;
  reader->batch = wh_min(2 * reader->batch, WH_SCAN_BLOCKS);
}

static bool allows_any(const wh_segment *segment, size_t block) {
  bool any = false;
  for (size_t lane = 0; lane < WH_LANES; lane++) any |= wh_allows(segment, wh_id_at(segment, block * WH_LANES + lane));
  return any;
}

void wh_read(wh_reader *reader, size_t first, size_t end) {
  wh_segment *segment = reader->segment;
  if (first < end && segment->file && !wh_intact(segment->file, first, end)) segment->damaged = true;
  while (first < end) {
    size_t count = wh_min(end - first, reader->batch - reader->queued), queued = reader->queued;
    if (segment->few_allowed) {
      for (size_t block = first; block < first + count; block++) {
        reader->queue[queued] = (uint32_t)block;
        queued += allows_any(segment, block);
      }
    } else {
      for (uint32_t i = 0; i < count; i++) reader->queue[queued++] = (uint32_t)first + i;
    }
    reader->queued = queued;
    first += count;
    if (queued == reader->batch) scan_queue(reader);
  }
}

static void sift_suspects(wh_reader *reader) {
  const wh_segment *segment = reader->segment;
  wh_sieve sieve = {segment->codes.start, segment->file->centres, segment->codes.word_step};
  uint64_t doubted[WH_SIEVE_BLOCKS / 64] = {0};
  for (size_t i = 0; i < reader->suspected; i += 64)
    doubted[i / 64] = UINT64_MAX >> (64 - wh_min(reader->suspected - i, 64));
  wh_current_kernel()->sift(reader->query, sieve, reader->suspects, doubted);
  reader->suspected = 0;
  for (size_t i = 0; i < WH_SIEVE_BLOCKS; i += 64) {
    for (uint64_t some = doubted[i / 64]; some; some &= some - 1) {
      reader->queue[reader->queued++] = reader->suspects[i + (size_t)__builtin_ctzll(some)].block;
      if (reader->queued == SIFTED_BLOCKS) scan_queue(reader);
    }
  }
}

void wh_sift(wh_reader *reader, size_t first, size_t end, size_t cluster, uint32_t gap) {
  wh_segment *segment = reader->segment;
  const wildhash_index *index = segment->file;
  if (!wh_intact(index, first, end)) segment->damaged = true;
  int32_t reach = (int32_t)reader->best->limit - (int32_t)gap;
  uint32_t centre = (uint32_t)wh_place_of(cluster, index->words);
  const uint32_t *column = segment->codes.start;
  const uint16_t *radii = index->radii;
  while (first < end) {
    size_t count = reader->suspected, stop = wh_min(end, first + WH_SIEVE_BLOCKS - count);
    for (; first < stop; first++) {
      if (segment->few_allowed && !allows_any(segment, first)) continue;
      __builtin_prefetch(column + first * WH_LANES);
      int32_t slack = reach + radii[first];
      uint32_t too_many = slack < 0 ? 0 : (uint32_t)slack / 2 + 1;
      reader->suspects[count++] = (wh_suspect){(uint32_t)first, centre, too_many};
    }
    reader->suspected = count;
    if (count == WH_SIEVE_BLOCKS) sift_suspects(reader);
  }
}

void wh_flush(wh_reader *reader) {
  if (reader->suspected) sift_suspects(reader);
  scan_queue(reader);
}
