/* All that is static about a path, in the form that a batch takes. */
#pragma once
#include "lookups.h"

enum { DATA_LANES = 8, CODE_LANES = 2 };

/* What a typical record needs of it, in one line of the host's cache. A path has further plans if
 * it has more lookups than one has lanes for. */
struct plan {
    _Alignas(64) int32_t displacements[DATA_LANES];
    uint8_t flags[DATA_LANES]; /* of the keys */
    /* An access keeps to one line if it begins before this offset. All are 0 in the plan of a path
     * that is irregular, or not planned yet, so a typical record needs no other test for those. */
    uint8_t rooms[DATA_LANES];
    uint8_t counts[STATIC_COUNTERS]; /* of the whole path, in its first plan */
    union {
        /* The key of its first line of code: of the last byte if it has a second line. */
        uint64_t code;
        struct {
            uint8_t key_bytes[7];
            uint8_t data_count;
        };
    };
};
_Static_assert(sizeof(struct plan) == 64 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "");

/* In `code`, if another plan follows. A typical record needs no test for that either. */
#define GOES_ON NO_SHORTCUT

struct plan_details {
    _Alignas(32) uint8_t data_instructions[DATA_LANES];
    uint8_t reaches[DATA_LANES]; /* each access's size - 1 */
    uint8_t code_count, code_instructions[CODE_LANES];
    uint8_t code_times[CODE_LANES]; /* the number of data lanes before each */
    uint32_t next;                  /* an index into the plans */
    struct cs_path *path; /* if it is irregular: lanes cannot say what it does, and expand.c must */
};

/* The plans of one cs_code: each path's first by its id, and from CS_MAX_PATHS on the others. */
struct plans {
    struct plan items[2 * CS_MAX_PATHS];
    struct plan_details details[2 * CS_MAX_PATHS];
    uint32_t further_count;
    size_t populated[2]; /* bytes of the first plans, and of their details */
    struct cs_path **irregular;
    size_t irregular_count, irregular_capacity;
};

INLINE const struct plan_details *details_of(const struct plans *plans, const struct plan *plan) {
    return &plans->details[plan - plans->items];
}

INLINE bool goes_on(const struct plan *plan) { return plan->code & GOES_ON; }

INLINE const struct plan *next_plan(const struct plans *plans, const struct plan *plan) {
    return &plans->items[details_of(plans, plan)->next];
}

INLINE uint64_t code_key(uint64_t address) { return KEY_MARK | address_in(address); }

INLINE uint64_t code_key_of(const struct plan *plan, unsigned lane) {
    return code_key(plan->code + lane);
}

INLINE uint64_t flags_of(const struct plan *plan, unsigned lane) {
    return (uint64_t)plan->flags[lane] << ADDRESS_BITS;
}

void cs_plans_free(struct plans *plans);
void cs_plan_path(struct plans *plans, const struct cs_code *code, uint32_t id,
                  const struct cs_machine *machine);

/* Adds what one run of an instruction counts whatever its addresses. */
void cs_plan_tally(const struct cs_machine *machine, const struct cs_path *path,
                   unsigned instruction, uint64_t times, uint64_t counters[STATIC_COUNTERS]);

static inline enum kind kind_of(const struct cs_access *access) {
    unsigned direction = access->operand.direction;
    return direction == CS_HINT    ? HINT
           : direction == CS_READ  ? READ
           : direction == CS_WRITE ? WRITE
                                   : MODIFY;
}

static inline bool is_ignored(const struct cs_machine *machine, const struct cs_access *access) {
    return kind_of(access) == HINT && !machine->follows_hints;
}
