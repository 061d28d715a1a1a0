/* What the first stage makes of a thread's records (gatherer.h), for the caches to look up. */
#pragma once
#include "counters.h"
#include "view.h"

enum {
    /* Near this many lookups a batch is run, which keeps it in the host's L1 and L2. */
    DATA_LIMIT = 2560,
    DATA_ENOUGH = DATA_LIMIT * 2 / 3,
    CODE_LIMIT = 512, /* only fetches that have no shortcut are listed */
    /* With room for the longest record, and for a fill window. */
    DATA_CAPACITY = DATA_LIMIT + 640,
    CODE_CAPACITY = CODE_LIMIT + 128,
    LOOKUP_CAPACITY = DATA_CAPACITY + CODE_CAPACITY,
    RECORD_CAPACITY = 2 * DATA_LIMIT + 1,
};

enum sought { LINES, PAGES };

/* A lookup is one word, its key: an address in its line, and above that a byte of flags. The first
 * three are laid out for the test of a shortcut (front.h). */
#define WRITES (1ull << ADDRESS_BITS)
#define NO_SHORTCUT (WRITES << 1) /* in no real lookup */
#define KEY_MARK (WRITES << 2)    /* in each, so that it does not match an empty shortcut */
#define SAME_INSTRUCTION (WRITES << 3) /* as the lookup before */
#define SAME_ACCESS (WRITES << 4)
enum { KIND_AT = ADDRESS_BITS + 5, DATA_KINDS = 4 };

INLINE uint64_t key_flags(enum kind kind) {
    return KEY_MARK | (uint64_t)kind << KIND_AT | (kind == WRITE || kind == MODIFY) * WRITES;
}

INLINE enum kind kind_in_key(uint64_t key) { return key >> KIND_AT; }
INLINE uint64_t address_in(uint64_t key) { return key & (WRITES - 1); }

INLINE uint64_t line_mask(unsigned line_shift) {
    return (1ull << ADDRESS_BITS) - (1u << line_shift);
}

/* In a first-level cache or TLB. With several cores, a write that dirties a line is listed too. */
struct misses {
    size_t count;
    struct miss {
        uint64_t name;
        uint64_t victim; /* of data: what the line's slot held; of code: which slot that is */
        size_t lookup;
    } items[DATA_CAPACITY];
};

/* An index into lookups.records * PER_RECORD + an instruction. See `keeps_origins`. */
typedef uint32_t origin;
enum { PER_RECORD = 64 };

struct loose_charges {
    struct loose_charge {
        origin origin;
        uint16_t counter;
        uint32_t amount;
    } *items;
    size_t count, capacity;
};

void cs_loose_charges_grow(struct loose_charges *charges);

INLINE void add_loose_charge(struct loose_charges *charges, struct loose_charge charge) {
    if (UNLIKELY(charges->count == charges->capacity))
        cs_loose_charges_grow(charges);
    charges->items[charges->count++] = charge;
}

struct lookups {
    uint64_t *data; /* keys, with room for DATA_CAPACITY */
    unsigned data_count, code_count, record_count;
    bool keeps_origins;
    bool is_timed; /* Then it keeps origins, and the timing model is told of its outcomes. */
    uint64_t counters[GATHERED_COUNTERS];
    struct loose_charges charges; /* to those, if the analysis has charges */

    /* Code has been looked up in the first level already. */
    uint16_t code_times[CODE_CAPACITY]; /* the number of data lookups before each */
    struct misses code_misses[2];       /* by enum sought */

    const uint64_t *records[RECORD_CAPACITY];
    origin origins[LOOKUP_CAPACITY]; /* those of code from DATA_CAPACITY on */
    uint8_t reaches[DATA_CAPACITY];  /* the bytes that each lookup touches, less one */
};

INLINE void empty_lookups(struct lookups *lookups) {
    lookups->data_count = lookups->code_count = lookups->record_count = 0;
    lookups->code_misses[LINES].count = lookups->code_misses[PAGES].count = 0;
    lookups->charges.count = 0;
    __builtin_memset(lookups->counters, 0, sizeof lookups->counters);
}
