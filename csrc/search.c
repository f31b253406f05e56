// The search: which blocks each query reads, in what order, and on which thread.
//
// A query first gets a tight limit cheaply, from its nearest clusters or from a sample. It then sweeps the
// index in memory order. By the triangle inequality, a code at `radius` from a centre that is `gap` from the
// query is at least gap - radius from the query, so the sweep skips each block where that is over the limit.
// Blocks that are nearly ruled out are read only until they are: see sieve.h.
// A flat index has no centres. Its sweep skips planes instead: see planes.h.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "planes.h"

enum {
  MOST_IN_GROUP = 64,       // queries that share one sweep
  GROUP_RESULTS = 1 << 17,  // bounds a group's memory when k is large
  STRETCH_BYTES = 1 << 18,  // of blocks: a group takes turns over this much, and a thread takes at least this much
  FEWEST_TO_COPY = 12,      // queries that make a tile worth copying into sheets
  SHEETS = 13,              // copied at a time: a fifth of a full slab
  MOST_TO_SIFT = 2,         // queries; more share each block in cache, where a sieve costs more than it saves
  SIEVE_SHARE = 4,          // a sieve must rule a block out with one expected stray in this many
  CACHE_BYTES = 4 << 20,    // a larger index is taken to come from memory
  SEED_SHARE = 128,         // an exact search starts with the nearest clusters that hold one code in this many
  FILTERED_SEED_SHARE = 8,  // or up to one in this many, while a filter leaves too few there to set a limit
  VISIT_SHARE = 3,          // a shortlist visits at least one code in this many (free text lies between clusters),
  VISITS_PER_RESULT = 16,   // and at least this many allowed codes for each result
  SKIP = 1 << 20            // a gap that rules out a whole cluster
};

// What is asked.
typedef struct {
  const wildhash_index *index;
  wh_segment stored, added;
  const uint8_t *queries;
  const uint32_t *weights; // for a shortlist's one query
  uint32_t farthest;       // the largest distance there can be
  size_t query_count, k, row_size;
  int32_t *distances;
  int64_t *ids;
  size_t group_size;
  unsigned sweep_threads;
  atomic_size_t found;
  atomic_bool out_of_memory;
} request;

// One query's progress.
typedef struct {
  wh_query query;
  wh_best best;
  wh_terms terms;   // for a flat index
  uint32_t *gaps;   // by cluster; a flat index keeps its terms' lists here
  bool gambled;     // some codes were left out on a guess, which was wrong if fewer than k are found
} probe;

typedef struct {
  request *request;
  probe *probes;
  size_t count;
  wh_segment *segment;
  size_t stretch; // the blocks, or slabs, in one item of work
  size_t lines;   // to read of each slab
} sweep;

static size_t block_size(const wildhash_index *index) { return index->words * WH_LANES * 4; }

static void start_reading(wh_reader *reader, wh_segment *segment, probe *probe, bool cold, bool limit_tight) {
  size_t batch = limit_tight ? WH_SCAN_BLOCKS : probe->best.k / 8 + 2;
  wh_reader_start(reader, segment, &probe->query, &probe->best, cold, batch);
}

static void measure_gaps(const wildhash_index *index, probe *probe) {
  uint32_t list[WH_SCAN_BLOCKS];
  wh_blocks centres = wh_side_by_side(index->centres, index->words);
  for (size_t first = 0, blocks = index->header.clusters / WH_LANES; first < blocks; first += WH_SCAN_BLOCKS) {
    wh_scan scan = {centres, list, wh_min(blocks - first, WH_SCAN_BLOCKS), WH_NO_LIMIT, false};
    for (size_t i = 0; i < scan.count; i++) list[i] = (uint32_t)(first + i);
    wh_current_kernel()->scan(&probe->query, &scan, probe->gaps + first * WH_LANES);
  }
  for (size_t cluster = 0; cluster < index->header.clusters; cluster++)
    probe->gaps[cluster] = wh_hit_distance(probe->gaps[cluster]);
}

// A counting sort. `tally` has room for every gap, and one more.
static void order_by_gap(const uint32_t *gaps, size_t clusters, uint32_t farthest, uint32_t *tally, uint32_t *order) {
  memset(tally, 0, ((size_t)farthest + 2) * sizeof *tally);
  for (size_t cluster = 0; cluster < clusters; cluster++) tally[gaps[cluster] + 1]++;
  for (size_t gap = 1; gap <= farthest; gap++) tally[gap] += tally[gap - 1];
  for (size_t cluster = 0; cluster < clusters; cluster++) order[tally[gaps[cluster]]++] = (uint32_t)cluster;
}

// About how many codes of a cluster are allowed, judged from one id in each block.
static size_t allowed_in(const request *request, size_t cluster) {
  size_t first = request->index->starts[cluster], end = request->index->starts[cluster + 1], blocks = 0;
  if (!request->stored.allowed) return (end - first) * WH_LANES;
  for (size_t block = first; block < end; block++)
    blocks += wh_allows(&request->stored, wh_id_at(&request->stored, block * WH_LANES + block % WH_LANES));
  return blocks * WH_LANES;
}

// Reads the nearest clusters, and leaves in `gaps` what the sweep needs to know of the others.
static void read_nearest_clusters(request *request, probe *probe, bool may_gamble, uint32_t *scratch) {
  const wildhash_index *index = request->index;
  size_t clusters = index->header.clusters, count = index->header.count, k = request->k, rank = 0;
  uint32_t *order = scratch;
  measure_gaps(index, probe);
  order_by_gap(probe->gaps, clusters, request->farthest, scratch + clusters, order);

  wh_reader reader;
  start_reading(&reader, &request->stored, probe, true, false);
  for (size_t read = 0, passed = 0; rank < clusters; rank++) {
    bool starved = passed < 2 * (uint64_t)k && read < count / FILTERED_SEED_SHARE;
    if (read >= 2 * (uint64_t)k + count / SEED_SHARE && !starved) break;
    passed += allowed_in(request, order[rank]);
    const uint32_t *span = index->starts + order[rank];
    wh_read(&reader, span[0], span[1]);
    read += (size_t)(span[1] - span[0]) * WH_LANES;
    probe->gaps[order[rank]] = SKIP;
  }
  wh_flush(&reader);
  if (!request->weights) return;

  // The radii say nothing of weighted distances, so a shortlist reads a cluster whole or not at all.
  uint64_t allowed = 0, slots = 0;
  for (size_t i = 0; i < clusters; i++) {
    size_t cluster = order[i];
    bool enough = may_gamble && allowed >= (uint64_t)k * VISITS_PER_RESULT && slots >= count / VISIT_SHARE;
    if (i >= rank) probe->gaps[cluster] = enough ? SKIP : 0;
    probe->gambled = enough;
    if (enough) continue;
    allowed += allowed_in(request, cluster);
    slots += (uint64_t)(index->starts[cluster + 1] - index->starts[cluster]) * WH_LANES;
  }
}

static size_t cluster_holding(const wildhash_index *index, size_t block) {
  size_t low = 0, high = index->header.clusters;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    if (index->starts[middle] <= block) low = middle;
    else high = middle;
  }
  return low;
}

// A sieve pays only where it soon rules a block out: where a small share of the strays to be expected are too many.
static bool sieve_pays(int64_t radius, int64_t least_radius, int64_t gap, int64_t bits) {
  return SIEVE_SHARE * (radius - least_radius) * bits < 2 * radius * (bits - gap);
}

// Reads those blocks from `first` up to `end` that the bound does not rule out. `sifter` may be null.
static void read_within_bound(wh_reader *reader, wh_reader *sifter, const wildhash_index *index, const uint32_t *gaps,
                              size_t cluster, size_t first, size_t end) {
  for (; first < end; first = index->starts[++cluster]) {
    size_t stop = wh_min(end, index->starts[cluster + 1]), kept = 0;
    int32_t least_radius = (int32_t)gaps[cluster] - (int32_t)reader->best->limit;
    if (index->radii[first] < least_radius) continue;
    for (size_t block = first; block < stop; block++) kept += index->radii[block] >= least_radius;
    if (sifter && sieve_pays(index->radii[first + kept / 2], least_radius, gaps[cluster], 32 * (int64_t)index->words))
      wh_sift(sifter, first, first + kept, cluster, gaps[cluster]);
    else wh_read(reader, first, first + kept);
  }
}

static void sweep_some_blocks(void *context, size_t item) {
  const sweep *sweep = context;
  const wildhash_index *index = sweep->segment->file;
  size_t first = item * sweep->stretch, end = wh_min(first + sweep->stretch, sweep->segment->blocks);
  size_t cluster = index ? cluster_holding(index, first) : 0;
  bool sifting = index && !sweep->request->weights && sweep->count <= MOST_TO_SIFT;
  for (probe *probe = sweep->probes; probe < sweep->probes + sweep->count; probe++) {
    wh_reader reader, sifter;
    bool limit_tight = probe->best.limit < sweep->request->farthest;
    start_reading(&reader, sweep->segment, probe, probe == sweep->probes, limit_tight);
    start_reading(&sifter, sweep->segment, probe, false, limit_tight);
    if (index) read_within_bound(&reader, sifting ? &sifter : NULL, index, probe->gaps, cluster, first, end);
    else wh_read(&reader, first, end);
    wh_flush(&sifter);
    wh_flush(&reader);
  }
}

// Sweeps a clustered file, or the additions to any file.
static void sweep_blocks(request *request, probe *probes, size_t count, wh_segment *segment) {
  size_t size = block_size(request->index), stretch = wh_parts(STRETCH_BYTES, size);
  unsigned threads = wh_threads_for((uint64_t)segment->blocks * size, request->sweep_threads);
  // Long stretches keep the prefetchers going. Several for each thread even out the load.
  if (count == 1) stretch = threads == 1 ? segment->blocks + 1 : wh_max(stretch, segment->blocks / (16 * threads));
  sweep sweep = {request, probes, count, segment, stretch, 0};
  wh_parallel(threads, wh_parts(segment->blocks, stretch), sweep_some_blocks, &sweep);
}

static void read_in_place(const sweep *sweep, size_t slab, uint8_t *sums) {
  wh_source source = sweep->lines > 1 && sweep->request->index->size > CACHE_BYTES ? WH_MEMORY : WH_CACHE;
  wh_tile tile = wh_tile_at(sweep->segment, slab, 0, sweep->lines, source);
  for (size_t i = 0; i < sweep->count; i++) {
    wh_read_tile(sweep->segment, tile, &sweep->probes[i].terms, &sweep->probes[i].best, sums);
    if (i > 0) tile.source = WH_CACHE; // two queries have read most planes
  }
}

static void read_through_sheets(const sweep *sweep, size_t slab, uint8_t *sums, uint8_t *sheets) {
  const wildhash_index *index = sweep->request->index;
  for (size_t first = 0; first < sweep->lines; first += SHEETS) {
    wh_tile tile = wh_tile_at(sweep->segment, slab, first, wh_min(SHEETS, sweep->lines - first), WH_MEMORY);
    wh_copy_to_sheets(index, tile, sheets);
    for (size_t line = 0; line < tile.count; line++) {
      const uint8_t *sheet = sheets + line * wh_sheet_size(index);
      for (probe *probe = sweep->probes; probe < sweep->probes + sweep->count; probe++)
        wh_read_sheet(sweep->segment, sheet, tile.first + line, &probe->terms, &probe->best, sums);
    }
  }
}

static void sweep_some_slabs(void *context, size_t item) {
  const sweep *sweep = context;
  const wildhash_index *index = sweep->request->index;
  bool copying = sweep->count >= FEWEST_TO_COPY;
  size_t digits = 0;
  for (size_t i = 0; i < sweep->count; i++) digits = wh_max(digits, sweep->probes[i].terms.digits);
  size_t sums_size = (copying ? 1 : sweep->lines) * digits * WH_LINE;
  size_t sheets_size = copying ? wh_min(SHEETS, sweep->lines) * wh_sheet_size(index) : 0;
  uint8_t *memory = malloc(sums_size + sheets_size + WH_LINE);
  if (!memory) {
    sweep->request->out_of_memory = true;
    return;
  }
  uint8_t *sums = memory + -(uintptr_t)memory % WH_LINE, *sheets = memset(sums + sums_size, 0, sheets_size);
  for (size_t slab = item * sweep->stretch; slab < wh_min((item + 1) * sweep->stretch, index->slab.count); slab++) {
    if (copying) read_through_sheets(sweep, slab, sums, sheets);
    else read_in_place(sweep, slab, sums);
  }
  free(memory);
}

// Sweeps the first `lines` lines of each slab of a flat file.
static void sweep_slabs(request *request, probe *probes, size_t count, size_t lines) {
  wh_slabs slab = request->index->slab;
  uint64_t bytes_read = (uint64_t)slab.count * slab.size / slab.lines * lines / 2;
  unsigned threads = wh_threads_for(bytes_read * count, request->sweep_threads);
  sweep sweep = {request, probes, count, &request->stored, slab.count / (16 * threads) + 1, lines};
  wh_parallel(threads, wh_parts(slab.count, sweep.stretch), sweep_some_slabs, &sweep);
}

// Most of the cost of a large k is in results that are later beaten. So the first line of each slab guesses each
// final limit, with a margin of three standard deviations.
static void guess_limits(request *request, probe *probes, size_t count) {
  size_t k = request->k, lines = request->index->slab.lines, expected = k / lines + 1, deviation = 0;
  while (deviation * deviation < expected) deviation++;
  if (expected < 4 || expected + 3 * deviation > k / 3) return;
  for (size_t i = 0; i < count; i++) wh_best_reset(&probes[i].best, expected + 3 * deviation, request->farthest);
  sweep_slabs(request, probes, count, 1);
  for (size_t i = 0; i < count; i++) {
    probes[i].gambled = probes[i].best.limit < request->farthest;
    wh_best_reset(&probes[i].best, k, probes[i].best.limit);
  }
}

static void find_best(request *request, probe *probes, size_t count, bool may_gamble, uint32_t *scratch) {
  bool clustered = request->index->header.clusters;
  size_t plane_lines = count < FEWEST_TO_COPY ? request->index->slab.lines : 1;
  for (probe *probe = probes; probe < probes + count; probe++) {
    probe->gambled = false;
    wh_best_reset(&probe->best, request->k, request->farthest);
    if (clustered) read_nearest_clusters(request, probe, may_gamble, scratch);
    else probe->terms = wh_terms_of(request->index, &probe->query, plane_lines, probe->gaps);
  }
  if (!clustered && may_gamble) guess_limits(request, probes, count);
  if (clustered) sweep_blocks(request, probes, count, &request->stored);
  else sweep_slabs(request, probes, count, request->index->slab.lines);
  sweep_blocks(request, probes, count, &request->added);
  for (probe *probe = probes; probe < probes + count; probe++) {
    wh_best_sort(&probe->best);
    if (probe->gambled && probe->best.count < request->k) find_best(request, probe, 1, false, scratch);
  }
}

static void write_row(const request *request, size_t row, const uint64_t *keys, size_t count) {
  size_t size = request->row_size;
  int64_t *ids = request->ids + row * size;
  for (size_t i = 0; i < count; i++) ids[i] = (uint32_t)keys[i];
  for (size_t i = count; i < size; i++) ids[i] = -1;
  if (!request->distances) return;
  int32_t *distances = request->distances + row * size;
  for (size_t i = 0; i < count; i++) distances[i] = (int32_t)wh_key_distance(keys[i]);
  for (size_t i = count; i < size; i++) distances[i] = -1;
}

static void answer_group(void *context, size_t group) {
  request *request = context;
  size_t first = group * request->group_size, count = wh_min(request->group_size, request->query_count - first);
  size_t words = request->index->words, clusters = request->index->header.clusters;
  size_t code_size = request->index->header.code_size, ready = 0;
  // Each query's code and its gaps or terms, then room to order the clusters.
  size_t each = words + (clusters ? clusters : wh_terms_room(request->index, request->weights));
  size_t scratch_size = clusters ? clusters + request->farthest + 2 : 0;
  uint32_t *memory = malloc((count * each + scratch_size) * sizeof *memory);
  probe probes[MOST_IN_GROUP];
  for (; memory && ready < count && wh_best_create(&probes[ready].best, request->k, request->farthest); ready++) {
    uint32_t *code = memory + ready * each;
    code[words - 1] = 0;
    memcpy(code, request->queries + (first + ready) * code_size, code_size);
    probes[ready].query = (wh_query){code, request->weights, words};
    probes[ready].gaps = code + words;
  }
  if (ready == count) {
    find_best(request, probes, count, true, memory + count * each);
    for (size_t i = 0; i < count; i++) write_row(request, first + i, probes[i].best.keys, probes[i].best.count);
    request->found = probes[0].best.count;
  } else {
    request->out_of_memory = true;
  }
  while (ready) wh_best_destroy(&probes[--ready].best);
  free(memory);
}

static wildhash_status answer(request *request, const wh_additions *additions, const wildhash_options *options,
                              size_t *found) {
  const wildhash_index *index = request->index;
  const wildhash_options chosen = options ? *options : (wildhash_options){0};
  size_t added = additions ? additions->end_id - additions->first_id : 0;
  request->stored = (wh_segment){.codes = wh_in_columns(index->codes, index->header.blocks),
                                 .blocks = index->header.blocks, .ids = index->ids,
                                 .end_id = index->header.next_id, .file = index};
  wh_apply_filter(&request->stored, chosen.allowed, chosen.allowed_size);
  if (added) {
    request->added = (wh_segment){.codes = wh_side_by_side(additions->codes, index->words),
                                  .blocks = wh_parts(added, WH_LANES), .first_id = additions->first_id,
                                  .end_id = additions->end_id};
    wh_apply_filter(&request->added, chosen.allowed, chosen.allowed_size);
  }
  request->k = wh_min(request->row_size, index->header.count + added);
  if (!request->k || !request->query_count) {
    for (size_t row = 0; request->row_size && row < request->query_count; row++) write_row(request, row, NULL, 0);
    return WILDHASH_OK;
  }

  // Many queries are dealt out to the threads. A few have their sweep dealt out instead.
  uint64_t bytes = (uint64_t)(request->stored.blocks + request->added.blocks + request->k) * block_size(index);
  unsigned threads = request->query_count > 1 ? wh_threads_for(bytes * request->query_count, chosen.threads) : 1;
  // So does a large flat index, which each thread would otherwise fetch from memory for itself.
  bool many_slabs = !index->header.clusters && index->slab.count >= 8 * threads && added < index->header.count / 8;
  if (request->query_count < 4 * threads || many_slabs) threads = 1;
  request->sweep_threads = threads > 1 ? 1 : chosen.threads;
  request->group_size = wh_min(wh_parts(request->query_count, threads),
                               wh_min(MOST_IN_GROUP, wh_parts(GROUP_RESULTS, request->k)));
  wh_parallel(threads, wh_parts(request->query_count, request->group_size), answer_group, request);

  if (request->out_of_memory) return WILDHASH_NO_MEMORY;
  if (request->stored.damaged) return WILDHASH_DAMAGED;
  *found = request->found;
  return WILDHASH_OK;
}

wildhash_status wh_search(const wildhash_index *index, const wh_additions *additions, const uint8_t *queries,
                          size_t query_count, size_t k, const wildhash_options *options, int32_t *distances,
                          int64_t *ids, size_t *found) {
  if (found) *found = 0;
  if (!index || !found || (query_count && k && !(queries && distances && ids))) return WILDHASH_BAD_ARGUMENT;
  // The bits that pad a code to whole words count too: in a forged file they need not be zero.
  request request = {.index = index, .queries = queries, .farthest = (uint32_t)(32 * index->words),
                     .query_count = query_count, .row_size = k, .distances = distances, .ids = ids};
  return answer(&request, additions, options, found);
}

// Writes the logits' signs to `code` and their rounded sizes to the digits of `weights`, which start as zeros.
// Returns the sum of the weights.
static uint32_t quantise(const float *logits, size_t bits, size_t words, uint8_t *code, uint8_t *weights) {
  double largest = 0, heaviest = (double)wh_min((1 << WH_WEIGHT_DIGITS) - 1, (WH_NO_LIMIT - 1) / bits);
  for (size_t bit = 0; bit < bits; bit++)
    if (fabsf(logits[bit]) > largest) largest = fabsf(logits[bit]);
  double scale = largest > 0 ? heaviest / largest : 0;
  uint32_t total = 0;
  for (size_t bit = 0; bit < bits; bit++) {
    uint32_t weight = (uint32_t)(fabsf(logits[bit]) * scale + 0.5), shift = 7 - bit % 8;
    code[bit / 8] |= (uint8_t)((logits[bit] > 0) << shift);
    for (size_t digit = 0; digit < WH_WEIGHT_DIGITS; digit++)
      weights[digit * words * 4 + bit / 8] |= (uint8_t)((weight >> (WH_WEIGHT_DIGITS - 1 - digit) & 1) << shift);
    total += weight;
  }
  return total;
}

wildhash_status wh_shortlist(const wildhash_index *index, const wh_additions *additions, const float *logits,
                             size_t n, const wildhash_options *options, int64_t *ids, size_t *found) {
  if (found) *found = 0;
  if (!index || !found || !logits || (n && !ids)) return WILDHASH_BAD_ARGUMENT;
  size_t bits = wildhash_bits(index), words = index->words;
  for (size_t bit = 0; bit < bits; bit++)
    if (!isfinite(logits[bit])) return WILDHASH_BAD_ARGUMENT;
  uint32_t *code = calloc((1 + WH_WEIGHT_DIGITS) * words, sizeof *code);
  if (!code) return WILDHASH_NO_MEMORY;
  request request = {.index = index, .queries = (uint8_t *)code, .weights = code + words, .query_count = 1,
                     .row_size = n, .ids = ids};
  request.farthest = quantise(logits, bits, words, (uint8_t *)code, (uint8_t *)(code + words));
  wildhash_status status = answer(&request, additions, options, found);
  free(code);
  return status;
}

wildhash_status wildhash_search(const wildhash_index *index, const uint8_t *queries, size_t query_count, size_t k,
                                const wildhash_options *options, int32_t *distances, int64_t *ids, size_t *found) {
  return wh_search(index, NULL, queries, query_count, k, options, distances, ids, found);
}

wildhash_status wildhash_shortlist(const wildhash_index *index, const float *logits, size_t n,
                                   const wildhash_options *options, int64_t *ids, size_t *found) {
  return wh_shortlist(index, NULL, logits, n, options, ids, found);
}
