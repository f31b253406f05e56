// The part of a kernel that rules out blocks from their first words, written once for every instruction set.
//
// A code is its centre with `radius` bits flipped. A flip where the centre differs from the query brings the code one
// nearer, and a flip elsewhere is a stray, which takes it one farther:
//
//     distance = gap - radius + 2 * strays
//
// So a limit gives each block a number of strays that is too many, and once each of its codes has shown that many, the
// rest of the block is never read.
//
// A kernel defines these and then includes this file:
//   tally         for each code of a block, how many more strays would be too many
//   tally_of      a tally with the same number for every code
//   count_strays  takes those in one word of a block from a tally, and says whether any code has some left

// One word of those among 64 suspects that have a bit in `doubted`. Returns the bits of those still in doubt.
TARGET WH_INLINE uint64_t sift_word(wh_sieve sieve, uint32_t query, size_t word, const wh_suspect *suspects,
                                    tally *tallies, uint64_t doubted) {
  const uint32_t *column = sieve.columns + word * sieve.word_step, *centres = sieve.centres + word * WH_LANES;
  uint64_t still = 0;
  for (; doubted; doubted &= doubted - 1) {
    unsigned i = (unsigned)__builtin_ctzll(doubted);
    const uint32_t *line = column + (size_t)suspects[i].block * WH_LANES;
    tally left = word ? tallies[i] : tally_of(suspects[i].too_many);
    uint64_t near = count_strays(&left, line, centres[suspects[i].centre], query);
    // The next word arrives while this one's pass goes on. There is no branch, as few could be foreseen.
    __builtin_prefetch(line + (sieve.word_step & -near));
    tallies[i] = left;
    still |= near << i;
  }
  return still;
}

TARGET static void sift(const wh_query *query, wh_sieve sieve, const wh_suspect *suspects, uint64_t *doubted) {
  tally tallies[WH_SIEVE_BLOCKS];
  for (size_t word = 0; word + 1 < query->words; word++) {
    for (size_t i = 0; i < WH_SIEVE_BLOCKS; i += 64) {
      uint64_t *some = doubted + i / 64;
      *some = word ? sift_word(sieve, query->code[word], word, suspects + i, tallies + i, *some)
                   : sift_word(sieve, query->code[0], 0, suspects + i, tallies + i, *some); // to inline without a test
    }
  }
}
