// The part of a kernel that sums planes, written once for every instruction set. planes.h says what is summed.
//
// A kernel defines these and then includes this file:
//   TARGET     the attribute that enables its instructions
//   bits       its vector type, which may lie at any address
//   add_bits   a full adder on every bit: adds a and b to `sum`, and returns the carries
//   any_set    whether a vector has a bit set

enum {
  VECTORS = WH_LINE / sizeof(bits), // in a line
  MOST_AT_ONCE = 1 << WH_COUNT_DIGITS,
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
// Three planes of four are added apart from `count`, which halves the chain of adders that wait for one another.
TARGET WH_INLINE bits add_4(bits *count, column column, const uint32_t *planes) {
  bits ones = take(column, planes[0]), twos = add_bits(&ones, take(column, planes[1]), take(column, planes[2]));
  return add_bits(count + 1, twos, add_bits(count, take(column, planes[3]), ones));
}
#define ADD_TWICE(name, add_half, half, digit)                                                                   \
  TARGET WH_INLINE bits name(bits *count, column column, const uint32_t *planes) {                               \
    bits first = add_half(count, column, planes);                                                                \
    return add_bits(count + digit, first, add_half(count, column, planes + half));                               \
  }
ADD_TWICE(add_8, add_4, 4, 2)
ADD_TWICE(add_16, add_8, 8, 3)

// Writes to `sum` the `digits` digits at `before` plus some planes. The lowest digits stay in registers, and carry out
// at most once.
TARGET WH_INLINE void add_planes(bits *sum, const bits *before, size_t digits, column column, const uint32_t *planes,
                                 size_t size) {
  bits count[WH_COUNT_DIGITS], carry = {0};
  WH_UNROLL for (size_t digit = 0; digit < WH_COUNT_DIGITS; digit++) count[digit] = before[digit * VECTORS];
  for (const uint32_t *end = planes + size; planes < end; planes += WH_TERM_GROUP) {
    bits over = add_16(count, column, planes);
    WH_UNROLL for (size_t digit = 4; digit < WH_COUNT_DIGITS; digit++) over = add_carry(count + digit, over);
    carry |= over;
  }
  WH_UNROLL for (size_t digit = 0; digit < WH_COUNT_DIGITS; digit++) sum[digit * VECTORS] = count[digit];
  for (size_t digit = WH_COUNT_DIGITS; digit < digits; digit++) {
    bits high = before[digit * VECTORS];
    carry = add_carry(&high, carry);
    sum[digit * VECTORS] = high;
  }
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
  size_t ahead = source == WH_MEMORY ? LINES_AHEAD : 1;
  const uint32_t *planes = terms.planes, *end = planes + terms.ends[WH_TERM_DIGITS - 1];
  for (size_t digit = 0, size; digit < WH_TERM_DIGITS; digit++) {
    for (; (size = (size_t)(terms.planes + terms.ends[digit] - planes)); planes += size) {
      if (size > at_once) size = at_once;
      for (size_t line = 0; line < lines; line++) {
        bits *sum = (bits *)sums + (line * terms.digits + digit) * VECTORS;
        const uint8_t *at = slab + line * WH_LINE;
        size_t i = 0;
        if (line + ahead < lines) {
          add_planes(sum, sum, terms.digits - digit, (column){at, at + ahead * WH_LINE, true}, planes, size);
          i++;
        } else if (source == WH_MEMORY && planes + size < end) {
          for (size_t next = size; next < size + WH_TERM_GROUP; next++)
            __builtin_prefetch(slab + (line + ahead - lines) % lines * WH_LINE + planes[next]);
        }
        _Pragma("GCC unroll 1") for (; i < VECTORS; i++)
          add_planes(sum + i, sum + i, terms.digits - digit, (column){at + i * sizeof(bits), NULL, false}, planes, size);
      }
    }
  }
}

// A sum is at least `edge` if subtracting that from it carries out of the top digit.
TARGET WH_INLINE bool mark_line(const wh_terms *terms, const bits *sum, uint32_t edge, bits *marks) {
  bits carries[VECTORS], all = {0};
  WH_UNROLL for (size_t i = 0; i < VECTORS; i++) carries[i] = ~(bits){0};
  for (const bits *end = sum + terms->digits * VECTORS; sum < end; edge /= 2) {
    bits inverse = (bits){0} + ((int)(edge & 1) - 1);
    WH_UNROLL for (size_t i = 0; i < VECTORS; i++, sum++)
      carries[i] = (*sum & inverse) | ((*sum | inverse) & carries[i]);
  }
  bits flip = (bits){0} + (terms->mirrored - 1);
  WH_UNROLL for (size_t i = 0; i < VECTORS; i++) all |= marks[i] = carries[i] ^ flip;
  return any_set(all);
}

TARGET static unsigned mark_sums(const wh_terms *terms, const void *sums, size_t lines, uint32_t edge,
                                 uint64_t *marks) {
  unsigned marked = 0;
  for (size_t line = 0; line < lines; line++) {
    const bits *sum = (const bits *)sums + line * terms->digits * VECTORS;
    marked |= (unsigned)mark_line(terms, sum, edge, (bits *)marks + line * VECTORS) << line;
  }
  return marked;
}

TARGET static bool search_sheet(const wh_terms *terms, const uint8_t *sheet, uint32_t edge, void *sums,
                                uint64_t *marks) {
  _Pragma("GCC unroll 1") for (size_t i = 0; i < VECTORS; i++) {
    const bits *before = (const bits *)(sheet + terms->zeros) + i;
    bits *sum = (bits *)sums + i;
    *sum = *before; // every plane is worth two
    size_t done = 0, all = terms->ends[1];
    do {
      size_t size = all - done < MOST_AT_ONCE ? all - done : MOST_AT_ONCE;
      add_planes(sum + VECTORS, before + VECTORS, terms->digits - 1, (column){sheet + i * sizeof(bits), NULL, false},
                 terms->planes + done, size);
      before = sum;
      done += size;
    } while (done < all);
  }
  return mark_line(terms, sums, edge, (bits *)marks);
}
