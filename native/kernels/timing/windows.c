#include "windows.h"

enum {
    WARM_UP_WORDS = 384,  /* enough to fill a reorder buffer, and to find the streams */
    WHOLE_SLOTS = 1024,   /* Groups double each time the age doubles from here, */
    LATE_WHOLE_SLOTS = 2, /* or from here, up to `first_group`. */
    LARGE_GROUP = 128,     /* From this size on they double when the age grows fourfold. */
    LARGEST_GROUP = 1024,
    EARLY_THREADS = 8,
    LATE_DENSITY = 4, /* A new thread has so many times the windows of one as old as the run. */
};

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* The least power of two above `number`. */
static uint64_t power_above(uint64_t number) {
    return number ? 2ull << (63 - __builtin_clzll(number)) : 1;
}

/* A power of two that changes only at a multiple of itself. */
static unsigned group_by_age(uint64_t slot) {
    uint64_t size = power_above(slot / WHOLE_SLOTS);
    if (size <= LARGE_GROUP)
        return size;
    return least((uint64_t)LARGE_GROUP << __builtin_ctzll(size / LARGE_GROUP) / 2, LARGEST_GROUP);
}

/* A run of many threads or processes costs little more than one long one. */
unsigned cs_first_group(uint32_t thread_index, uint64_t earlier_words) {
    uint64_t by_index = power_above(thread_index / EARLY_THREADS);
    uint64_t by_age = group_by_age(earlier_words / CS_WINDOW_WORDS / LATE_DENSITY);
    return least(by_index > by_age ? by_index : by_age, LARGE_GROUP);
}

static unsigned group_size(const struct cs_schedule *schedule, uint64_t slot) {
    uint64_t own = group_by_age(slot);
    uint64_t late = least(power_above(slot / LATE_WHOLE_SLOTS), schedule->first_group);
    return schedule->times_everything ? 1 : own > late ? own : late;
}

/* The window of the group that has `slot`. A hash keeps it from following a loop's period,
 * and from being the same in each of many like processes. */
static uint64_t window_of(const struct cs_schedule *schedule, uint64_t slot, unsigned size) {
    uint64_t first = slot & -(uint64_t)size, hash = (first + schedule->salt) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9;
    return first + (hash >> 32 & (size - 1));
}

struct cs_stretch cs_stretch_at(const struct cs_schedule *schedule, uint64_t position) {
    uint64_t age = position + schedule->age_offset, slot = age / CS_WINDOW_WORDS;
    unsigned size = group_size(schedule, slot);
    uint64_t window = window_of(schedule, slot, size);
    if (window == slot)
        return (struct cs_stretch){(slot + 1) * CS_WINDOW_WORDS - age, true, size};
    if (window < slot) {
        uint64_t next = (slot | (size - 1)) + 1;
        window = window_of(schedule, next, group_size(schedule, next));
    }
    uint64_t distance = window * CS_WINDOW_WORDS - age;
    if (distance <= WARM_UP_WORDS)
        return (struct cs_stretch){distance, true, 0};
    return (struct cs_stretch){distance - WARM_UP_WORDS, false, 0};
}
