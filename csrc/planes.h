// Searches a flat index, and reads half of it to do so.
//
// A flat index is stored by bit. A plane holds one bit of every code in a slab, so one vector instruction works on
// hundreds of codes. Further planes hold the binary digits of how many zeros each code has. Then
//
//     distance = (the query's ones) - bits + zeros + 2 * (the code's ones where the query has zeros)
//
// and the same holds, mirrored, for the places where the query has ones. A query reads whichever are fewer.
#ifndef WILDHASH_PLANES_H
#define WILDHASH_PLANES_H

#include "reader.h"

// How many numbers of `room` wh_terms_of needs.
size_t wh_terms_room(const wildhash_index *index, bool weighted);

// The planes that a query sums, where each is `lines` long.
wh_terms wh_terms_of(const wildhash_index *index, const wh_query *query, size_t lines, uint32_t *room);

// Some lines of each plane of one slab.
typedef struct {
  const uint8_t *planes;
  size_t first, count; // lines, numbered through the whole index
  wh_source source;
} wh_tile;

// `count` lines of a slab, from its line `first` on.
wh_tile wh_tile_at(wh_segment *segment, size_t slab, size_t first, size_t count, wh_source source);

// Offers a tile's allowed codes to `best`. `sums` has room for `terms->digits` lines for each line of the tile.
void wh_read_tile(const wh_segment *segment, wh_tile tile, const wh_terms *terms, wh_best *best, void *sums);

// A tile that many queries will read is worth copying into sheets. A sheet is one line of every plane, side by side,
// so it stays in the first cache while the queries take turns. It ends in blank lines, which start as zeros.
size_t wh_sheet_size(const wildhash_index *index);
void wh_copy_to_sheets(const wildhash_index *index, wh_tile tile, uint8_t *sheets);

// As wh_read_tile, for the sheet of the index's line `line`.
void wh_read_sheet(const wh_segment *segment, const uint8_t *sheet, size_t line, const wh_terms *terms, wh_best *best,
                   void *sums);

#endif
