// The schedule orders all work by when it is due. Seeded delays are what reorder it.

#include <err.h>
#include <stdlib.h>
#include <time.h>

#include "nic.h"

enum {
	// Work due this soon runs at once, so short delays shuffle it and cost no time.
	HORIZON = 50 * MICROSECOND,
	STRAGGLER_ODDS = 64,
	STRAGGLER_DELAY = 400 * MICROSECOND,
	// Commands and new work get a turn after this long.
	BURST = 200 * MICROSECOND,
};

int64_t now;

static struct work **heap;
static size_t count, room;

void read_clock(void) {
	struct timespec clock;
	clock_gettime(CLOCK_MONOTONIC, &clock);
	now = clock.tv_sec * SECOND + clock.tv_nsec;
}

uint32_t random_below(uint32_t limit) {
	static uint64_t draws;
	if (!settings.seed) return 0;
	uint64_t x = settings.seed + ++draws * 0x9e3779b97f4a7c15; // SplitMix64
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return (x ^ x >> 31) % limit;
}

int64_t jitter(void) { return random_below(random_below(STRAGGLER_ODDS) ? HORIZON : STRAGGLER_DELAY); }

static bool before(const struct work *a, const struct work *b) {
	return a->due != b->due ? a->due < b->due : a->turn < b->turn;
}

void schedule(struct work *work, enum stage stage, int64_t delay) {
	static uint64_t turns;
	work->stage = stage;
	work->due = now + delay;
	work->turn = turns++;
	if (count == room && !(heap = reallocarray(heap, room = 2 * room + 64, sizeof *heap))) err(1, "realloc");
	size_t at = count++;
	for (; at > 0 && before(work, heap[(at - 1) / 2]); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
	heap[at] = work;
}

static struct work *take_first(void) {
	struct work *first = heap[0], *last = heap[--count];
	size_t at = 0;
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		if (child + 1 < count && before(heap[child + 1], heap[child])) child++;
		if (!before(heap[child], last)) break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return first;
}

// run_schedule returns how long the NIC may sleep, which is -1 for ever.
int64_t run_schedule(void) {
	for (int64_t start = now; count > 0; read_clock()) {
		if (heap[0]->due > now + HORIZON) return heap[0]->due - now;
		if (now - start > BURST) return 0;
		advance(take_first());
	}
	return -1;
}
