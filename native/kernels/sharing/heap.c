/* A block of 2^level bytes or more, but not twice that, is filed under (level, start >> level).
 * No two live blocks share that cell, and a search has three cells to try in each level. Level 0
 * also takes the blocks of unknown size, and the level UNSIZED_PAGES marks their pages. */
#include "heap.h"

#include <stdlib.h>

#include "allocate.h"

enum { UNSIZED_PAGES = 64, PAGE_BYTES = 4096, LEAST_ALIGNMENT = 8, FARTHEST_GUESS = PAGE_BYTES };

void cs_heap_init(struct heap *heap) {
    *heap = (struct heap){.count = 1};
    cs_pairs_init(&heap->cells);
    cs_pairs_init(&heap->parents);
}

void cs_heap_deinit(struct heap *heap) {
    free(heap->blocks);
    cs_pairs_deinit(&heap->cells);
    cs_pairs_deinit(&heap->parents);
}

void cs_heap_fork(struct heap *heap, uint32_t parent_space, uint32_t space) {
    cs_pairs_put(&heap->parents, space, 0, parent_space);
}

static size_t cell(const struct heap *heap, uint64_t space, unsigned level, uint64_t number) {
    return pairs_find(&heap->cells, space << 8 | level, number)->value;
}

static void add(struct heap *heap, uint64_t space, struct heap_block block) {
    unsigned level = 63 - __builtin_clzll(block.size | 1);
    size_t index = cell(heap, space, level, block.start >> level);
    if (!index) {
        index = heap->count++;
        CS_GROW(heap->blocks, heap->capacity, heap->count);
        cs_pairs_put(&heap->cells, space << 8 | level, block.start >> level, index);
    }
    if (!block.size)
        cs_pairs_put(&heap->cells, space << 8 | UNSIZED_PAGES, block.start / PAGE_BYTES, 1);
    heap->levels_used |= 1ull << level;
    block.serial = ++heap->allocations;
    heap->blocks[index] = block;
}

static struct heap_block *find_in(const struct heap *heap, uint32_t space, uint64_t address) {
    struct heap_block *latest = NULL;
    for (uint64_t levels = heap->levels_used; levels; levels &= levels - 1)
        for (unsigned back = 0, level = __builtin_ctzll(levels); back < 3; back++) {
            size_t index = cell(heap, space, level, (address >> level) - back);
            struct heap_block *block = index ? &heap->blocks[index] : NULL;
            if (block && address - block->start < block->size &&
                block->serial > (latest ? latest->serial : 0))
                latest = block;
        }
    if (!cell(heap, space, UNSIZED_PAGES, address / PAGE_BYTES) &&
        !cell(heap, space, UNSIZED_PAGES, address / PAGE_BYTES - 1))
        return latest;
    uint64_t start = address & -(uint64_t)LEAST_ALIGNMENT;
    for (; address - start < FARTHEST_GUESS; start -= LEAST_ALIGNMENT) {
        size_t index = cell(heap, space, 0, start);
        if (index && !heap->blocks[index].size)
            return heap->blocks[index].serial > (latest ? latest->serial : 0) &&
                           (!latest || start >= latest->start)
                       ? &heap->blocks[index]
                       : latest;
    }
    return latest;
}

struct heap_block *cs_heap_find(const struct heap *heap, uint32_t space, uint64_t address) {
    struct heap_block *block = NULL;
    for (; space && !block; space = pairs_find(&heap->parents, space, 0)->value)
        block = find_in(heap, space, address);
    return block;
}

void cs_heap_unmap(struct heap *heap, uint32_t space, uint64_t start, uint64_t end) {
    struct heap_block *block = find_in(heap, space, start + PAGE_BYTES - 1);
    if (block && block->start >= start && block->start + block->size <= end)
        block->serial = 0;
}

static struct heap_call *call_at(struct heap_requests *requests, uint64_t stack_pointer) {
    return &requests->calls[stack_pointer * 0x9e3779b97f4a7c15 >> 58];
}

static uint64_t size_asked(enum role role, const uint64_t *arguments) {
    return role == SIZE_FIRST     ? arguments[0]
           : role == SIZE_SECOND  ? arguments[1]
           : role == SIZE_PRODUCT ? arguments[0] * arguments[1]
                                  : arguments[2];
}

/* After a tail call, the arguments on record are those of the function that made it. */
static void open_request(struct heap_requests *requests, struct contexts *contexts,
                         const struct tracked_thread *thread, enum role role) {
    const struct frame *frame = top_frame(&thread->native);
    const struct heap_call *call = call_at(requests, frame->stack_pointer);
    bool is_direct = call->stack_pointer == frame->stack_pointer && call->site == frame->site;
    requests->open = (struct heap_block){.size = is_direct ? size_asked(role, call->arguments) : 0,
                                         .origin = cs_origin_of(contexts, thread)};
    requests->stack_pointer = frame->stack_pointer;
    requests->role = role;
}

void cs_heap_follow(struct heap *heap, struct heap_requests *requests, struct contexts *contexts,
                    const struct call_tracker *tracker, const struct span *span) {
    const struct tracked_thread *thread = tracked(tracker, tracker->thread);
    const uint64_t *record = tracker->records[span[1].first - 1];
    const struct path_info *first = path_of(tracker->code, tracker->records[span->first]);
    const struct path_info *last = path_of(tracker->code, record);
    if (requests->stack_pointer < top_frame(&thread->native)->stack_pointer)
        requests->stack_pointer = 0; /* an exception has left the allocator */
    if (first->role >= SIZE_FIRST && first->is_entry && !requests->stack_pointer)
        open_request(requests, contexts, thread, first->role);
    if (last->ending < BY_CALL)
        return;
    uint64_t stack_pointer = stack_pointer_at(last, record);
    const uint64_t *values = record + last->value_slot;
    if (last->ending == BY_CALL) {
        *call_at(requests, stack_pointer) =
            (struct heap_call){stack_pointer, {values[0], values[1], values[2]}, last->last_place};
    } else if (requests->stack_pointer) {
        bool is_over = stack_pointer >= requests->stack_pointer;
        /* An address that is stored is the one that the allocator's own last callee returned. */
        if (!is_over || requests->role != SIZE_THIRD_STORED)
            requests->open.start = values[0];
        if (is_over && (int64_t)requests->open.start >= PAGE_BYTES)
            add(heap, tracker->thread->space->id, requests->open);
        if (is_over)
            requests->stack_pointer = 0;
    }
}
