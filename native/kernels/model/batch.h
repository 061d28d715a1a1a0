/* A run of one thread's lookups on its way through the levels. */
#pragma once
#include "core.h"
#include "lookups.h"

/* Why a level asks the next for an entry: an enum kind, the number of data lookups before it in the
 * batch, and the lookup that caused it, which is one of data or DATA_CAPACITY + one of code. */
typedef uint64_t reason;
enum { WAS_PENDING = 1 << 8 }; /* L2 found that the line had been asked for already */

INLINE reason reason_of(enum kind kind, uint64_t time, uint64_t lookup) {
    return kind | time << 16 | lookup << 32;
}

INLINE enum kind kind_in(reason why) { return (uint8_t)why; }
INLINE size_t time_in(reason why) { return (uint32_t)why >> 16; }
INLINE size_t lookup_in(reason why) { return why >> 32; }
INLINE reason with_kind(reason why, enum kind kind) { return (why & ~0xffffull) | kind; }

/* What became of the data lookups in the caches, or in the TLBs. */
struct verdicts {
    _Alignas(64) uint8_t outcomes[DATA_CAPACITY]; /* 0 for a hit, or 1 + enum outcome */
    uint8_t worst[VIEWS]; /* so far, in an instruction that the batch before left unfinished */
    uint64_t flags;       /* of all keys that did not hit, together; 0 if all did */
};

struct transfer {
    struct cs_thread *holder;
    uint16_t lookup;
    uint8_t kind; /* enum cs_transfer */
};

struct batch {
    struct lookups lookups;
    _Alignas(64) uint64_t keys[DATA_CAPACITY]; /* its data, unless another lane has gathered them */
    struct core *core;
    uint64_t *counters;
    struct verdicts verdicts[2];  /* by enum sought */
    struct misses data_misses[2]; /* likewise, between one pass and the next */

    bool is_charged[COUNTERS];
    struct loose_charges charges;
    struct transfer *transfers;
    size_t transfer_count, transfer_capacity;
};

INLINE void charge(struct batch *batch, origin place, unsigned counter, uint32_t amount) {
    add_loose_charge(&batch->charges, (struct loose_charge){place, counter, amount});
}

INLINE void charge_if_wanted(struct batch *batch, size_t counter, size_t lookup) {
    if (UNLIKELY(batch->is_charged[counter]))
        charge(batch, batch->lookups.origins[lookup], counter, 1);
}

INLINE void count_event(struct batch *batch, size_t counter, size_t lookup) {
    batch->counters[counter]++;
    charge_if_wanted(batch, counter, lookup);
}
