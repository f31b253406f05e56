// The part of a kernel that sums planes, written once for every instruction set. planes.h says what is summed.
//
// A kernel defines these and then includes this file:
//   TARGET     the attribute that enables its instructions
//   bits       its vector type, which may lie at any address
//   add_bits   a full adder on every bit: adds a and b to `sum`, and returns the carries
//   any_set    whether a vector has a bit set

enum {
  VECTORS = WH_LINE / sizeof(bits), // in a line
  MOST_AT_ONCE = (1 << WH_COUNT_DIGITS) - WH_TERM_GROUP,
  LINES_AHEAD = 4                   // between a prefetch from memory and its use
};

// Where to read each plane, and where to prefetch it, if anywhere.
typedef struct {
  const uint8_t *at, *later;
  bool prefetch;
} column;

TARGET WH_INLINE bits take(column column, uint32_t plane) {
  if (column.prefetch) __builtin_prefetch(column.later + plane);
  return *(const bits *)(column.at + plane);
}

TARGET WH_INLINE bits add_carry(bits *sum, bits carry) {
  bits before = *sum;
  *sum = before ^ carry;
  return before & carry;
}

// Harley and Seal's tree: n planes go into the lowest log2(n) digits of `count`, and one carry comes out.
TARGET WH_INLINE bits add_2(bits *count, column column, const uint32_t *planes) {
  return add_bits(count, take(column, planes[0]), take(column, planes[1]));
}
#define ADD_TWICE(name, add_half, half, digit)                                                                   \
  TARGET WH_INLINE bits name(bits *count, column column, const uint32_t *planes) {                               \
    bits first = add_half(count, column, planes);                                                                \
    return add_bits(count + digit, first, add_half(count, column, planes + half));                               \
  }
ADD_TWICE(add_4, add_2, 2, 1)
ADD_TWICE(add_8, add_4, 4, 2)
ADD_TWICE(add_16, add_8, 8, 3)

// Counts the planes in registers, then adds the count to the `digits` digits at `sum`.
TARGET WH_INLINE void add_planes(bits *sum, size_t digits, column column, const uint32_t *planes, size_t size) {
  bits count[WH_COUNT_DIGITS] = {0}, carry = {0};
  for (const uint32_t *end = planes + size; planes < end; planes += WH_TERM_GROUP) {
    bits over = add_16(count, column, planes);
    WH_UNROLL for (size_t digit = 4; digit < WH_COUNT_DIGITS; digit++) over = add_carry(count + digit, over);
  }
  WH_UNROLL for (size_t digit = 0; digit < WH_COUNT_DIGITS; digit++) {
    carry = add_bits(count + digit, sum[digit * VECTORS], carry);
    sum[digit * VECTORS] = count[digit];
  }
  for (size_t digit = WH_COUNT_DIGITS; digit < digits; digit++) carry = add_carry(sum + digit * VECTORS, carry);
}

TARGET WH_INLINE void start_from_zeros(const wh_terms *terms, const uint8_t *slab, size_t lines, bits *sums) {
  for (size_t digit = 0; digit < terms->digits; digit++) {
    size_t plane = digit - terms->zeros_shift; // wraps round below the shift, and so picks the blank plane too
    if (plane > terms->zeros_digits) plane = terms->zeros_digits;
    const bits *zeros = (const bits *)(slab + terms->zeros + plane * terms->stride);
    for (size_t line = 0; line < lines; line++) {
      WH_UNROLL for (size_t i = 0; i < VECTORS; i++) sums[(line * terms->digits + digit) * VECTORS + i] = *zeros++;
    }
  }
}

TARGET static void sum_planes(const wh_terms *query, const uint8_t *slab, size_t lines, wh_source source, void *sums) {
  const wh_terms terms = *query;
  start_from_zeros(&terms, slab, lines, sums);
  // Memory is fastest when a few planes at a time are read from end to end.
  size_t at_once = source == WH_MEMORY ? WH_TERM_GROUP : MOST_AT_ONCE;
  size_t ahead = source == WH_MEMORY ? LINES_AHEAD : source == WH_FAR_CACHE ? 1 : lines;
  const uint32_t *planes = terms.planes, *end = planes + terms.ends[WH_TERM_DIGITS - 1];
  for (size_t digit = 0, size; digit < WH_TERM_DIGITS; digit++) {
    for (; (size = (size_t)(terms.planes + terms.ends[digit] - planes)); planes += size) {
      if (size > at_once) size = at_once;
      for (size_t line = 0; line < lines; line++) {
        bits *sum = (bits *)sums + (line * terms.digits + digit) * VECTORS;
        const uint8_t *at = slab + line * WH_LINE;
        size_t i = 0;
        if (line + ahead < lines) {
          add_planes(sum + i++, terms.digits - digit, (column){at, at + ahead * WH_LINE, true}, planes, size);
        } else if (source == WH_MEMORY && planes + size < end) {
          for (size_t next = size; next < size + WH_TERM_GROUP; next++)
            __builtin_prefetch(slab + (line + ahead - lines) % lines * WH_LINE + planes[next]);
        }
        _Pragma("GCC unroll 1") for (; i < VECTORS; i++)
          add_planes(sum + i, terms.digits - digit, (column){at + i * sizeof(bits), NULL, false}, planes, size);
      }
    }
  }
}

// A sum is at least `edge` if subtracting that from it carries out of the top digit.
TARGET static unsigned mark_sums(const wh_terms *terms, const void *sums, size_t lines, uint32_t edge,
                                 uint64_t *marks) {
  size_t digits = terms->digits;
  bits inverse[32], flip = terms->mirrored ? (bits){0} : ~(bits){0};
  for (size_t digit = 0; digit < digits; digit++) inverse[digit] = edge >> digit & 1 ? (bits){0} : ~(bits){0};
  const bits *sum = sums;
  unsigned marked = 0;
  for (size_t line = 0; line < lines; line++) {
    bits carries[VECTORS], all = {0};
    WH_UNROLL for (size_t i = 0; i < VECTORS; i++) carries[i] = ~(bits){0};
    for (size_t digit = 0; digit < digits; digit++) {
      WH_UNROLL for (size_t i = 0; i < VECTORS; i++, sum++)
        carries[i] = (*sum & inverse[digit]) | ((*sum | inverse[digit]) & carries[i]);
    }
    WH_UNROLL for (size_t i = 0; i < VECTORS; i++) all |= ((bits *)marks)[line * VECTORS + i] = carries[i] ^ flip;
    marked |= (unsigned)any_set(all) << line;
  }
  return marked;
}
