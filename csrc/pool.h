// Helper threads. They start on first need and sleep between searches.
#ifndef WILDHASH_POOL_H
#define WILDHASH_POOL_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

// How many threads a job that reads `bytes` is worth, given the caller's `most` (0 for one for each core).
unsigned wh_threads_for(uint64_t bytes, unsigned most);

// Calls work(context, item) once for each item below `count`, on this thread and up to `threads` - 1 others.
// It never waits for a helper to wake, so a busy machine costs no more than one thread would.
void wh_parallel(unsigned threads, size_t count, void (*work)(void *context, size_t item), void *context);

// Locks a mutex that is held only briefly.
void wh_lock(pthread_mutex_t *mutex);

#endif
