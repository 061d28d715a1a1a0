/* The heap blocks that allocators handed out, and who asked for each.
 *
 * Frees are not followed, since one made by a tail call shows no argument. A block simply gives
 * way to any later one over the same bytes. */
#pragma once
#include "contexts.h"

struct heap_block {
    uint64_t start, size; /* a size of 0 is unknown */
    uint64_t serial;
    struct origin origin; /* within the allocator */
};

struct heap {
    struct heap_block *blocks;
    size_t count, capacity;
    uint64_t allocations;
    uint64_t levels_used;      /* a bit for each */
    struct pair_table cells;   /* see heap.c */
    struct pair_table parents; /* (a forked space, 0) -> the space that it copies */
};

/* What one thread is asking of an allocator. */
struct heap_requests {
    struct heap_call {
        uint64_t stack_pointer, arguments[3];
        uint32_t site;
    } calls[64];            /* the latest, by stack pointer */
    struct heap_block open; /* `start` is what the latest function returned */
    uint64_t stack_pointer; /* of the open request; 0 if there is none */
    uint8_t role;
};

void cs_heap_init(struct heap *heap);
void cs_heap_deinit(struct heap *heap);
void cs_heap_fork(struct heap *heap, uint32_t parent_space, uint32_t space);
void cs_heap_unmap(struct heap *heap, uint32_t space, uint64_t start, uint64_t end);

/* Notes the allocations in a span of the tracker's batch, which has been entered. */
void cs_heap_follow(struct heap *heap, struct heap_requests *requests, struct contexts *contexts,
                    const struct call_tracker *tracker, const struct span *span);

/* NULL if no block is known to hold `address`. */
struct heap_block *cs_heap_find(const struct heap *heap, uint32_t space, uint64_t address);
