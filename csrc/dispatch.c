// Chooses a kernel at run time, so that one build serves every processor of its architecture.
#include <stdatomic.h>
#include <string.h>

#include "kernel.h"
#include "wildhash.h"

static const wh_kernel *const fastest_first[] = {
#if defined(__x86_64__)
    &wh_avx512, &wh_avx2,
#elif defined(__aarch64__)
    &wh_neon,
#endif
    &wh_portable, NULL};

static const wh_kernel *_Atomic current;

static const wh_kernel *usable(size_t rank) {
  const wh_kernel *const *kernel = fastest_first;
  while (*kernel && (!(*kernel)->runs_here() || rank-- > 0)) kernel++;
  return *kernel;
}

const wh_kernel *wh_current_kernel(void) {
  if (!current) current = usable(0);
  return current;
}

const char *wildhash_kernels(size_t rank) { return usable(rank) ? usable(rank)->name : NULL; }

const char *wildhash_kernel(void) { return wh_current_kernel()->name; }

wildhash_status wildhash_use_kernel(const char *name) {
  for (size_t rank = 0; name && usable(rank); rank++) {
    if (strcmp(usable(rank)->name, name) == 0) {
      current = usable(rank);
      return WILDHASH_OK;
    }
  }
  return WILDHASH_BAD_ARGUMENT;
}
