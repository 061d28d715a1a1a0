/* A first-level cache with its TLB, laid out for hits, which most lookups are.
 *
 * Entries stay in their slots, and a hit only stamps the slots of its line and its page with the
 * time. Tables of shortcuts lead from a virtual address straight to the slots, by the line's or the
 * page's number modulo their size. A shortcut may be dropped at any time, and must be when what it
 * promises ends. An empty one is 0.
 *
 *   cache: it promises the line, whether that is dirty, and its page; see `shortcut_for`
 *   TLB:   the number of a 4 KiB page, even within a huge one, XOR the slot of its translation */
#pragma once
#include "lookups.h"

enum { NAME_BUCKET_BITS = 11, USUAL_CAPACITY = 2048 };
enum { SHORTCUTS_PER_SLOT = 8 }; /* so that two busy lines seldom compete for a place */
/* A line's shortcut has its own slot in the lowest bits, and its page's in the highest. */
enum { LINE_SLOT_BITS = 18, PAGE_SLOT_AT = ADDRESS_BITS + 3 };

/* Only the order within a set matters, so stamps are renumbered before they outgrow 16 bits. They
 * take 32 because AMD's cores need twice as long for a narrower store. */
typedef uint32_t stamp;
enum { EMPTY_STAMP = 0, FIRST_STAMP = 512, PADDING_STAMP = UINT16_MAX };

/* The tables have room for any machine (machine/limits.py), so that one register reaches them all.
 * The odd sizes keep their busy beginnings in different sets of the host's cache. */
enum { LINE_ROOM = (1 << LINE_SLOT_BITS) + 576, PAGE_ROOM = (1 << 13) + 96 };

struct front {
    struct sets cache, tlb;
    unsigned capacity; /* a power of two: at least the cache's slots, and twice the TLB's */
    unsigned line_shift;
    unsigned now;                      /* the next stamp */
    struct view view;
    uint32_t page_names[1 << NAME_BUCKET_BITS]; /* the TLB's entries by a hash: 0 spares a search */

    /* By the TLB's slot. */
    _Alignas(64) uint64_t pages[PAGE_ROOM];
    uint64_t spans[PAGE_ROOM]; /* a bit for each 64 bytes that may have shortcuts, unless huge */
    struct range {
        uint64_t first, end;
    } small_pages[PAGE_ROOM]; /* those of a huge page that may have shortcuts */
    stamp page_stamps[PAGE_ROOM];

    /* By the cache's. */
    stamp line_stamps[LINE_ROOM];
    uint32_t page_of_line[LINE_ROOM];  /* the TLB's slot */
    uint32_t place_of_line[LINE_ROOM]; /* that of its shortcut */
    uint64_t lines[LINE_ROOM];

    uint64_t page_shortcuts[LINE_ROOM / 2], line_shortcuts[];
};

/* The last places of the two tables of shortcuts. */
INLINE size_t last_line_place(size_t capacity) { return SHORTCUTS_PER_SLOT * capacity - 1; }
INLINE size_t last_page_place(size_t capacity) { return capacity / 2 - 1; }

/* The size is part of the name, above the bits that choose a set. */
INLINE uint64_t name_page(uint64_t address, unsigned page_shift) {
    return (address >> page_shift | (uint64_t)page_shift << ADDRESS_BITS) << NAME_SHIFT;
}

INLINE unsigned shift_of_page(uint64_t name) { return name >> NAME_SHIFT >> ADDRESS_BITS; }

INLINE bool page_overlaps(uint64_t entry, uint64_t start, uint64_t end) {
    uint64_t page = entry >> NAME_SHIFT & ((1ull << ADDRESS_BITS) - 1);
    return entry && page << shift_of_page(entry) < end &&
           (page + 1) << shift_of_page(entry) > start;
}

INLINE uint32_t *name_bucket(struct front *front, uint64_t name) {
    return &front->page_names[(name >> NAME_SHIFT) * GOLDEN >> (64 - NAME_BUCKET_BITS)];
}

/* Between its slots, a shortcut is the negative of its key, so that the two add up to nothing. One
 * for a clean line adds WRITES, which a write's key then carries into NO_SHORTCUT. */
INLINE uint64_t shortcut_for(uint64_t key, bool is_dirty, size_t line_slot, size_t page_slot) {
    const uint64_t between_slots = (1ull << PAGE_SLOT_AT) - (1 << LINE_SLOT_BITS);
    uint64_t of_read = key & between_slots & ~WRITES;
    return ((!is_dirty * WRITES - of_read) & between_slots) | line_slot | page_slot << PAGE_SLOT_AT;
}

/* The bits of that sum that must be 0. Those below belong to the place, and take up a carry. */
#define MISMATCH ((WRITES - (2 << LINE_SLOT_BITS)) | NO_SHORTCUT | KEY_MARK)

INLINE size_t line_slot_in(uint64_t shortcut) { return shortcut % (1 << LINE_SLOT_BITS); }
INLINE size_t page_slot_in(uint64_t shortcut) { return shortcut >> PAGE_SLOT_AT; }

INLINE void drop_line(struct front *front, size_t slot) {
    front->line_shortcuts[front->place_of_line[slot]] = 0;
}

void cs_front_drop_huge_page(struct front *front, size_t slot);

/* Drops the shortcuts to a slot of the TLB, and those of its page's lines. */
INLINE void drop_page(struct front *front, size_t slot, size_t capacity, unsigned line_shift) {
    if (UNLIKELY(shift_of_page(front->pages[slot]) == HUGE_PAGE_SHIFT)) {
        cs_front_drop_huge_page(front, slot);
        return;
    }
    uint64_t page = front->pages[slot] >> NAME_SHIFT;
    front->page_shortcuts[page & last_page_place(capacity)] = 0;
    uint64_t *of_page =
        &front->line_shortcuts[page << (PAGE_SHIFT - line_shift) & last_line_place(capacity)];
    for (uint64_t spans = front->spans[slot]; spans; spans &= spans - 1)
        for (unsigned byte = 0; byte < 64; byte += 1 << line_shift)
            of_page[(64 * __builtin_ctzll(spans) + byte) >> line_shift] = 0;
    front->spans[slot] = 0;
}

/* Those for data and for code have the same. */
unsigned cs_front_capacity(const struct cs_machine *machine);
struct front *cs_front_new(const struct cs_machine *machine, struct cs_shape_of_sets cache,
                           struct cs_shape_of_sets tlb);
void cs_front_empty(struct front *front);
void cs_front_free(struct front *front);
void cs_front_renumber(struct front *front);

/* Makes sure that there are stamps for `count` more lookups. */
INLINE void make_time(struct front *front, unsigned count) {
    if (UNLIKELY(front->now + count >= PADDING_STAMP))
        cs_front_renumber(front);
}

/* These take one of the cache's entries. */
void cs_front_remove_line(struct front *front, uint64_t *entry);
void cs_front_clean_line(struct front *front, uint64_t *entry);
/* Drops the translations of a range, and the shortcuts that its change may have made untrue. */
void cs_front_forget(struct front *front, uint64_t start, uint64_t end);
