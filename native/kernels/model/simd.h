/* The few operations that differ with the vector width. Each has its meaning in the portable
 * version. Counts of words are multiples of 8. */
#pragma once
#include <endian.h>
#include <string.h>
#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include "plan.h"

typedef uint32_t static_counts __attribute__((vector_size(4 * STATIC_COUNTERS)));

#if VECTOR_BITS
#include "simd_x86.h"
#else

INLINE uint64_t bit_field(uint64_t word, unsigned first, unsigned count) {
    return word >> first & ((1ull << count) - 1);
}

/* Whether a set holds `name`, and if so in which `way`. */
INLINE bool find_way(const uint64_t *set, unsigned stride, uint64_t name, unsigned *way) {
    for (*way = 0; *way < stride; ++*way)
        if (same_name(set[*way], name))
            return true;
    return false;
}

/* The first way with the least stamp. */
INLINE unsigned oldest_way(const stamp *stamps, unsigned stride) {
    uint32_t least = UINT32_MAX;
    for (unsigned way = 0; way < stride; way++)
        least = (stamps[way] << 8 | way) < least ? stamps[way] << 8 | way : least;
    return least & 0xff;
}

/* Puts `entry` first in a set, and moves those before `way` down into its place. */
INLINE void shift_in(uint64_t *set, unsigned stride, unsigned way, uint64_t entry) {
    (void)stride;
    for (unsigned i = 0; i <= way; i++) {
        uint64_t displaced = set[i];
        set[i] = entry;
        entry = displaced;
    }
}

/* Sets the marks of those of up to 64 keys that equal `key` under `mask`. */
INLINE void mark_matches(const uint64_t *keys, unsigned count, uint64_t key, uint64_t mask,
                         uint8_t *marks, uint8_t mark) {
    for (unsigned i = 0; i < count; i++)
        marks[i] = (keys[i] ^ key) & mask ? marks[i] : mark;
}

/* A bit for each of 64 bytes that equals `value`. */
#if defined(__aarch64__) && defined(__AARCH64EL__)
/* The compiler makes NEON of the other loops by itself. */
INLINE uint64_t equal_bytes(const uint8_t *bytes, uint8_t value) {
    uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)), bits[4];
    for (unsigned i = 0; i < 4; i++)
        bits[i] = vceqq_u8(vld1q_u8(bytes + 16 * i), vdupq_n_u8(value)) & weights;
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(bits[0], bits[1]), vpaddq_u8(bits[2], bits[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}
#else
INLINE uint64_t equal_bytes(const uint8_t *bytes, uint8_t value) {
    uint64_t found = 0, ones = 0x0101010101010101, lows = 0x7f * ones;
    for (unsigned i = 0; i < 64; i += 8) {
        uint64_t eight;
        memcpy(&eight, bytes + i, sizeof eight);
        eight = le64toh(eight) ^ value * ones;
        uint64_t zeros = ~(((eight & lows) + lows) | eight | lows) >> 7;
        found |= zeros * 0x0102040810204080 >> 56 << i;
    }
    return found;
}
#endif

/* Writes the origins of a plan's data lanes, and rubbish in the unused ones. */
INLINE void make_origins(const struct plan_details *details, origin record, origin *origins) {
    for (unsigned lane = 0; lane < DATA_LANES; lane++)
        origins[lane] = record + details->data_instructions[lane];
}

INLINE void add_counts(static_counts *sums, const uint8_t counts[STATIC_COUNTERS]) {
    typedef uint8_t bytes __attribute__((vector_size(STATIC_COUNTERS), may_alias));
    *sums += __builtin_convertvector(*(const bytes *)counts, static_counts);
}

/* Writes the keys of a plan's data lanes, and perhaps rubbish in the unused ones. Returns true if
 * an access has no room in its line, and may do so for an unused lane too. */
INLINE bool make_data_keys(const struct plan *plan, const uint64_t *slots, unsigned line_shift,
                           uint64_t *keys) {
    int spare = plan->rooms[0] - 1;
    for (unsigned lane = 0; lane < plan->data_count; lane++) {
        uint64_t address = slots[lane] + plan->displacements[lane];
        keys[lane] = address_in(address) | flags_of(plan, lane);
        spare |= plan->rooms[lane] - 1 - (int)bit_field(address, 0, line_shift);
    }
    return spare < 0;
}

#endif
