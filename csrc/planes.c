#include "planes.h"

#include <string.h>

enum {
  WORDS_IN_LINE = WH_LINE / 8,
  LINES_AT_A_TIME = 8,
  FEWEST_DIGITS = WH_COUNT_DIGITS + 1,
  PLANES_AHEAD = 6 // between a prefetch and its use, while a tile is copied
};

size_t wh_terms_room(const wildhash_index *index, bool weighted) {
  return (weighted ? WH_TERM_DIGITS : 1) * (wildhash_bits(index) + WH_TERM_GROUP);
}

static uint32_t bit_of(const uint32_t *words, size_t bit) { return words[bit / 32] >> bit % 32 & 1; }

static uint32_t weight_of(const wh_query *query, size_t bit) {
  uint32_t weight = !query->weights;
  for (size_t digit = 0; query->weights && digit < WH_WEIGHT_DIGITS; digit++)
    weight = 2 * weight + bit_of(query->weights + digit * query->words, bit);
  return weight;
}

// A code's one costs the bit's weight where the query has a zero, and saves it where the query has a one. Adding the
// same power of two to every bit, and to every zero, makes all the terms positive and changes each sum alike.
wh_terms wh_terms_of(const wildhash_index *index, const wh_query *query, size_t lines, uint32_t *room) {
  size_t bits = wildhash_bits(index), stride = lines * WH_LINE, count = 0;
  uint32_t shift = query->weights ? WH_WEIGHT_DIGITS : 0, all = 0, ones = 0;
  for (size_t bit = 0; bit < bits; bit++) {
    all += weight_of(query, bit);
    ones += weight_of(query, bit) * bit_of(query->code, bit);
  }
  wh_terms terms = {.planes = room, .stride = stride, .zeros = bits * stride, .zeros_digits = wh_digits(bits),
                    .zeros_shift = shift, .mirrored = ones < all - ones};
  terms.at_no_distance = (uint32_t)(bits << shift) + (terms.mirrored ? ones : -ones);
  terms.largest = terms.at_no_distance + (terms.mirrored ? 0 : all);
  terms.digits = wh_max(wh_digits(terms.largest + 1), WH_COUNT_DIGITS + (query->weights ? WH_WEIGHT_DIGITS : 1));

  uint32_t blank = (uint32_t)(terms.zeros + terms.zeros_digits * stride);
  for (size_t digit = 0; digit < WH_TERM_DIGITS; digit++) {
    for (size_t bit = 0; bit < bits && (query->weights || digit == 1); bit++) {
      uint32_t weight = weight_of(query, bit), saves = bit_of(query->code, bit) ^ terms.mirrored;
      room[count] = (uint32_t)(bit * stride);
      count += ((1u << shift) + weight - 2 * saves * weight) >> digit & 1;
    }
    while (count % WH_TERM_GROUP) room[count++] = blank;
    terms.ends[digit] = (uint32_t)count;
  }
  return terms;
}

// The sum that parts the codes within `limit` from those beyond it.
static uint32_t edge_of(const wh_terms *terms, uint32_t limit) {
  if (terms->mirrored) return terms->at_no_distance - (uint32_t)wh_min(limit, terms->at_no_distance);
  return (uint32_t)wh_min(terms->at_no_distance + limit, terms->largest) + 1;
}

static uint32_t distance_at(const wh_terms *terms, const uint64_t *word, unsigned bit) {
  uint32_t sum = 0;
  for (size_t digit = terms->digits; digit-- > FEWEST_DIGITS;) sum = 2 * sum + (word[digit * WORDS_IN_LINE] >> bit & 1);
  WH_UNROLL for (size_t digit = FEWEST_DIGITS; digit--;) sum = 2 * sum + (word[digit * WORDS_IN_LINE] >> bit & 1);
  return terms->mirrored ? terms->at_no_distance - sum : sum - terms->at_no_distance;
}

// The filter for the 64 slots from `slot` on, where that is one load. Otherwise each id is looked up.
static uint64_t may_be_allowed(const wh_segment *segment, size_t slot) {
  uint64_t word = slot < segment->file->header.count ? UINT64_MAX : 0;
  if (segment->allowed && !segment->ids && slot + 64 <= segment->end_id) memcpy(&word, segment->allowed + slot / 8, 8);
  return word;
}

// `marked` has a bit for each line of `marks` and `sums` that holds a code within the limit.
static void offer_marked(const wh_segment *segment, size_t first_line, unsigned marked, const uint64_t *marks,
                         const wh_terms *terms, const uint64_t *sums, wh_best *best) {
  uint64_t keys[LINES_AT_A_TIME * WH_LINE_CODES];
  uint64_t words = 0; // that have a mark
  for (; marked; marked &= marked - 1) {
    unsigned first = (unsigned)__builtin_ctz(marked) * WORDS_IN_LINE, of_line = 0;
    for (unsigned i = WORDS_IN_LINE; i--;) of_line = 2 * of_line + (marks[first + i] != 0);
    words |= (uint64_t)of_line << first;
  }
  size_t count = 0;
  for (; words; words &= words - 1) {
    size_t i = (size_t)__builtin_ctzll(words), slot = first_line * WH_LINE_CODES + 64 * i;
    const uint64_t *word = sums + i / WORDS_IN_LINE * terms->digits * WORDS_IN_LINE + i % WORDS_IN_LINE;
    for (uint64_t near = marks[i] & may_be_allowed(segment, slot); near; near &= near - 1) {
      unsigned bit = (unsigned)__builtin_ctzll(near);
      uint32_t id = wh_id_at(segment, slot + bit);
      // A forged count of zeros can give a distance below zero. It wraps round, and `best` turns it away.
      if (wh_allows(segment, id)) keys[count++] = wh_key(distance_at(terms, word, bit), id);
    }
  }
  if (count) wh_best_offer(best, keys, count);
}

wh_tile wh_tile_at(wh_segment *segment, size_t slab, size_t first, size_t count, wh_source source) {
  const wildhash_index *index = segment->file;
  if (!wh_intact(index, slab * index->page_blocks, slab * index->page_blocks + 1)) segment->damaged = true;
  const uint8_t *planes = (const uint8_t *)index->codes + slab * index->slab.size + first * WH_LINE;
  return (wh_tile){planes, slab * index->slab.lines + first, count, source};
}

void wh_read_tile(const wh_segment *segment, wh_tile tile, const wh_terms *terms, wh_best *best, void *sums) {
  wh_current_kernel()->sum_planes(terms, tile.planes, tile.count, tile.source, sums);
  for (size_t line = 0, lines; line < tile.count; line += lines) {
    // Steps start small, while the limit is loose.
    lines = wh_min(wh_min(wh_max(tile.first + line, 1), LINES_AT_A_TIME), tile.count - line);
    const uint64_t *some = (const uint64_t *)sums + line * terms->digits * WORDS_IN_LINE;
    _Alignas(WH_LINE) uint64_t marks[LINES_AT_A_TIME * WORDS_IN_LINE];
    unsigned marked = wh_current_kernel()->mark_sums(terms, some, lines, edge_of(terms, best->limit), marks);
    if (marked) offer_marked(segment, tile.first + line, marked, marks, terms, some, best);
  }
}

size_t wh_sheet_size(const wildhash_index *index) { return (index->slab.planes + FEWEST_DIGITS) * WH_LINE; }

void wh_copy_to_sheets(const wildhash_index *index, wh_tile tile, uint8_t *sheets) {
  size_t stride = index->slab.lines * WH_LINE, planes = index->slab.planes, size = wh_sheet_size(index);
  for (size_t plane = 0; plane < planes; plane++) {
    const uint8_t *later = tile.planes + wh_min(plane + PLANES_AHEAD, planes - 1) * stride;
    for (size_t line = 0; line < tile.count; line++) {
      __builtin_prefetch(later + line * WH_LINE);
      memcpy(sheets + line * size + plane * WH_LINE, tile.planes + plane * stride + line * WH_LINE, WH_LINE);
    }
  }
}

void wh_read_sheet(const wh_segment *segment, const uint8_t *sheet, size_t line, const wh_terms *terms, wh_best *best,
                   void *sums) {
  _Alignas(WH_LINE) uint64_t marks[WORDS_IN_LINE];
  if (wh_current_kernel()->search_sheet(terms, sheet, edge_of(terms, best->limit), sums, marks))
    offer_marked(segment, line, 1, marks, terms, sums, best);
}
