/* Finds contended cache lines among the hierarchy's contacts, and records who uses each and what
 * memory it is. */
#include <stdlib.h>

#include "allocate.h"
#include "contention.h"
#include "heap.h"
#include "model/hierarchy.h"

enum {
    /* Lines are listed at their first transfer, and past this many only once they prove hot. */
    FREELY_LISTED = 1 << 13,
    MAX_LISTED = 1 << 15,
    MAX_USES = 1 << 19,
    HOT_TRANSFERS = 32,
    LARGEST_FRAME = 1 << 26,
    LARGEST_TOP_FRAME = 1 << 14, /* whose lower end is not known */
};

enum home_kind { ELSEWHERE, ON_HEAP, ON_STACK };

struct home {
    uint64_t start, size; /* on a stack, `start` is the stack pointer before the frame's call */
    uint32_t kind;        /* enum home_kind */
    uint32_t context;     /* that made the block, or owns the frame */
    uint32_t python_line; /* that made the block */
    uint32_t thread;      /* that owns the stack */
    uint32_t is_shared;   /* between processes */
};

/* One instruction's accesses to one line, in one thread, calling context and Python line. */
struct use {
    byte_set read_bytes, written_bytes;
    uint64_t address; /* the first that it touched */
    uint64_t reads, writes, transfers;
    uint32_t listing, thread, place, context, python_line, space;
    struct home home;
};

struct listed_line {
    uint64_t false_transfers, true_transfers;
};

/* Where some code of an object lay in a space, from which the place of its variables follows. */
struct load {
    uint64_t pc;
    uint32_t offset, object, space, unused;
};

struct member {
    struct worker worker;
    int32_t pid, tid;
    struct cs_thread *thread;       /* while it lives */
    struct heap_requests *requests; /* likewise */
};

#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define APPEND(list, ...)                                                                          \
    do {                                                                                           \
        CS_GROW((list).items, (list).capacity, (list).count + 1);                                  \
        (list).items[(list).count++] = __VA_ARGS__;                                                \
    } while (0)

struct sharing {
    struct call_tracker tracker;
    struct cs_contacts contacts[CS_MAX_ROUNDS];
    unsigned rounds_done;
    unsigned line_shift;
    uint64_t clock;
    struct contention contention;
    struct heap heap;
    struct contexts contexts;
    LIST(struct member *) members; /* in the order that they started */
    LIST(struct use) uses;
    LIST(struct load) loads;
    struct pair_table use_numbers, load_numbers;
    uint32_t listed_count;
    struct listed_line listed[MAX_LISTED + 1];
};

static struct member *member_of(const struct sharing *sharing, const struct cs_thread *thread) {
    return tracked(&sharing->tracker, thread)->own;
}

static void note_load(struct call_tracker *tracker, const struct cs_thread *thread,
                      const struct cs_path *path, uint32_t id) {
    (void)id;
    struct sharing *sharing = (struct sharing *)tracker;
    uint64_t owner = (uint64_t)thread->space->id << 32 | path->object;
    uint64_t base = path->pc - path->object_offset;
    if (!path->object || pairs_find(&sharing->load_numbers, owner, base)->value)
        return;
    APPEND(sharing->loads,
           (struct load){path->pc, path->object_offset, path->object, thread->space->id, 0});
    cs_pairs_put(&sharing->load_numbers, owner, base, sharing->loads.count);
}

static bool find_frame(struct sharing *sharing, const struct shadow_stack *shadow, uint64_t address,
                       bool in_top, struct home *home) {
    for (size_t depth = in_top ? shadow->depth : 2; depth < shadow->depth + in_top; depth++) {
        uint64_t high = shadow->frames[depth - 1].stack_pointer;
        uint64_t low = in_top ? high - LARGEST_TOP_FRAME : shadow->frames[depth].stack_pointer;
        if (low <= address && address < high && high - low < LARGEST_FRAME) {
            home->start = high;
            home->context = cs_context_of(&sharing->contexts, shadow, depth);
            return true;
        }
    }
    return false;
}

static bool find_stack(struct sharing *sharing, const struct cs_space *space, uint64_t address,
                       bool in_top, struct home *home) {
    for (size_t i = 0; i < sharing->members.count; i++) {
        const struct cs_thread *thread = sharing->members.items[i]->thread;
        if (thread && thread->space == space &&
            find_frame(sharing, &tracked(&sharing->tracker, thread)->native, address, in_top,
                       home)) {
            home->kind = ON_STACK;
            home->thread = i;
            return true;
        }
    }
    return false;
}

/* Stacks come first, since they may lie in heap blocks. */
static struct home find_home(struct sharing *sharing, const struct cs_space *space,
                             uint64_t address) {
    const struct cs_mapping *mapping = cs_space_find(space, address);
    struct home home = {.is_shared = mapping && mapping->object};
    if (find_stack(sharing, space, address, false, &home) ||
        find_stack(sharing, space, address, true, &home))
        return home;
    const struct heap_block *block = cs_heap_find(&sharing->heap, space->id, address);
    if (block && block->serial)
        return (struct home){.start = block->start,
                             .size = block->size,
                             .kind = ON_HEAP,
                             .context = block->origin.context,
                             .python_line = block->origin.python_line,
                             .is_shared = home.is_shared};
    return home;
}

static bool is_hot(const struct line *line) {
    return line->false_transfers + line->true_transfers >= HOT_TRANSFERS;
}

/* Returns its index + 1, or 0 if there is no room. */
static uint32_t use_of(struct sharing *sharing, const struct line *line,
                       const struct worker *worker, const struct cs_contact *contact) {
    const struct cs_thread *thread = contact->thread;
    uint32_t place = place_of(sharing->tracker.code, contact->record, contact->instruction);
    struct origin origin = cs_origin_of(&sharing->contexts, tracked(&sharing->tracker, thread));
    uint64_t user = (uint64_t)line->listing << 48 | (uint64_t)origin.python_line << 24 |
                    (worker->index & 0xffffff);
    uint64_t code = (uint64_t)origin.context << 32 | place;
    uint32_t number = pairs_find(&sharing->use_numbers, user, code)->value;
    if (number || sharing->uses.count >= (is_hot(line) ? MAX_USES : MAX_USES / 2))
        return number;
    APPEND(sharing->uses,
           (struct use){.address = contact->address,
                        .listing = line->listing,
                        .thread = worker->index,
                        .place = place,
                        .context = origin.context,
                        .python_line = origin.python_line,
                        .space = thread->space->id,
                        .home = find_home(sharing, thread->space, contact->address)});
    cs_pairs_put(&sharing->use_numbers, user, code, sharing->uses.count);
    return sharing->uses.count;
}

static void end_tenure(struct sharing *sharing, struct line *line) {
    if (!cs_tenure_end(line))
        return;
    if (line->tenure.mover)
        sharing->uses.items[line->tenure.mover - 1].transfers++;
    if (!line->listing && sharing->listed_count < (is_hot(line) ? MAX_LISTED : FREELY_LISTED))
        line->listing = ++sharing->listed_count;
    if (line->listing)
        sharing->listed[line->listing] =
            (struct listed_line){line->false_transfers, line->true_transfers};
}

/* In a line of more than 128 bytes, a member of the set stands for several. */
static byte_set bytes_of(const struct cs_contact *contact, unsigned line_shift) {
    unsigned coarseness = line_shift > 7 ? line_shift - 7 : 0;
    unsigned first = contact->address & ((1u << line_shift) - 1), last = first + contact->size - 1;
    return ((byte_set)2 << (last >> coarseness)) - ((byte_set)1 << (first >> coarseness));
}

/* `words` of the slice came before the contact. */
static void touch(struct sharing *sharing, const struct worker *worker,
                  const struct cs_contact *contact, uint64_t words) {
    bool moves = contact->transfer != CS_NO_TRANSFER;
    struct line *line = cs_contention_line(&sharing->contention, contact->line, moves);
    if (!line)
        return;
    if (!is_tenant(line, worker)) {
        end_tenure(sharing, line);
        cs_tenure_begin(line, worker, worker->awake_for + words);
    }
    struct tenure *tenure = &line->tenure;
    byte_set bytes = bytes_of(contact, sharing->line_shift);
    bool reads = contact->direction & CS_READ, writes = contact->direction & CS_WRITE;
    tenure->reads |= reads ? bytes : 0;
    tenure->writes |= writes ? bytes : 0;
    tenure->touched_at = sharing->clock + words;
    uint32_t number = line->listing ? use_of(sharing, line, worker, contact) : 0;
    if (moves && !tenure->has_moved) {
        tenure->has_moved = true;
        tenure->mover = number;
    }
    if (number) {
        struct use *use = &sharing->uses.items[number - 1];
        use->read_bytes |= reads ? bytes : 0;
        use->written_bytes |= writes ? bytes : 0;
        use->reads += reads;
        use->writes += writes;
    }
}

static const struct cs_contact *take_slice(struct sharing *sharing, const struct cs_slice *slice,
                                           const struct cs_contact *contact,
                                           const struct cs_contact *contacts_end) {
    struct call_tracker *tracker = &sharing->tracker;
    struct member *member = member_of(sharing, slice->thread);
    struct worker *worker = &member->worker;
    if (worker->waits != slice->waits)
        *worker = (struct worker){worker->index, slice->waits, sharing->clock, 0, false};
    struct tracked_thread *thread = tracked(tracker, slice->thread);
    for (const uint64_t *record = slice->begin; record < slice->end;) {
        record = cs_call_tracker_begin_batch(tracker, slice->thread, record, slice->end);
        for (size_t i = 0; i < tracker->span_count; i++) {
            const struct span *span = &tracker->spans[i];
            enter_span(tracker, thread, span);
            for (; contact < contacts_end && contact->record >= tracker->records[span->first] &&
                   contact->record < tracker->records[span[1].first];
                 contact++)
                touch(sharing, worker, contact, contact->record - slice->begin);
            cs_heap_follow(&sharing->heap, member->requests, &sharing->contexts, tracker, span);
            leave_span(tracker, thread, span);
        }
        cs_call_tracker_end_batch(tracker);
    }
    end_slice(tracker, slice);
    sharing->clock += slice->end - slice->begin;
    worker->awake_for += slice->end - slice->begin;
    return contact;
}

static void consume(struct cs_analysis *analysis, const struct cs_slice *slices, size_t count) {
    struct sharing *sharing = (struct sharing *)analysis;
    struct cs_contacts *contacts = &sharing->contacts[sharing->rounds_done++ % CS_MAX_ROUNDS];
    const struct cs_contact *contact = contacts->items;
    for (size_t i = 0; i < count; i++)
        contact = take_slice(sharing, &slices[i], contact, contacts->items + contacts->count);
    contacts->count = 0;
}

static void notify(struct cs_analysis *analysis, const struct cs_notice *notice) {
    struct sharing *sharing = (struct sharing *)analysis;
    struct cs_thread *thread = notice->thread, *parent = notice->parent;
    if (notice->kind == CS_THREAD_STARTED) {
        cs_call_tracker_notify(&sharing->tracker, notice);
        struct member *member = cs_allocate(sizeof *member);
        *member = (struct member){{.index = sharing->members.count, .awake_at = sharing->clock},
                                  thread->pid,
                                  thread->tid,
                                  thread,
                                  cs_allocate(sizeof *member->requests)};
        APPEND(sharing->members, member);
        tracked(&sharing->tracker, thread)->own = member;
        if (parent && parent->pid != thread->pid && parent->space != thread->space)
            cs_heap_fork(&sharing->heap, parent->space->id, thread->space->id);
        return;
    }
    if (notice->kind == CS_THREAD_ENDING) {
        struct member *member = member_of(sharing, thread);
        member->worker.has_ended = true;
        member->thread = NULL;
        free(member->requests);
    } else if (notice->kind == CS_SPACE_CHANGED) {
        cs_heap_unmap(&sharing->heap, notice->space->id, notice->start, notice->end);
    }
    cs_call_tracker_notify(&sharing->tracker, notice);
}

/* It must run after `hierarchy`. */
CS_EXPORT struct sharing *cs_sharing_new(const struct cs_symbol_source *symbols,
                                         const struct origin_rule *rules,
                                         struct cs_analysis *hierarchy, unsigned line_shift) {
    struct sharing *sharing = cs_allocate(sizeof *sharing);
    sharing->tracker.analysis = (struct cs_analysis){
        .consume = consume, .notify = notify, .lane = CS_LAST_LANE, .follows_earlier_lanes = true};
    sharing->tracker.on_new_path = note_load;
    sharing->line_shift = line_shift;
    cs_call_tracker_init(&sharing->tracker, symbols, rules);
    cs_contexts_init(&sharing->contexts);
    cs_contention_init(&sharing->contention);
    cs_heap_init(&sharing->heap);
    cs_pairs_init(&sharing->use_numbers);
    cs_pairs_init(&sharing->load_numbers);
    cs_hierarchy_watch(hierarchy, sharing->contacts);
    return sharing;
}

/* Call it once, after the last slice and before reading the rest. By `listing`, from 0. */
CS_EXPORT const struct listed_line *cs_sharing_finish(struct sharing *sharing, size_t *count) {
    for (size_t i = 0; i < sharing->contention.count; i++)
        end_tenure(sharing, &sharing->contention.lines[i]);
    *count = sharing->listed_count + 1;
    return sharing->listed;
}

CS_EXPORT const struct use *cs_sharing_uses(const struct sharing *sharing, size_t *count) {
    *count = sharing->uses.count;
    return sharing->uses.items;
}

CS_EXPORT const struct load *cs_sharing_loads(const struct sharing *sharing, size_t *count) {
    *count = sharing->loads.count;
    return sharing->loads.items;
}

CS_EXPORT const struct context *cs_sharing_contexts(const struct sharing *sharing, size_t *count) {
    *count = sharing->contexts.count;
    return sharing->contexts.items;
}

CS_EXPORT void cs_sharing_thread(const struct sharing *sharing, uint32_t index, int32_t ids[2]) {
    ids[0] = sharing->members.items[index]->pid;
    ids[1] = sharing->members.items[index]->tid;
}

CS_EXPORT void cs_sharing_free(struct sharing *sharing) {
    for (size_t i = 0; i < sharing->members.count; i++)
        free(sharing->members.items[i]);
    free(sharing->members.items);
    free(sharing->uses.items);
    free(sharing->loads.items);
    for (unsigned round = 0; round < CS_MAX_ROUNDS; round++)
        free(sharing->contacts[round].items);
    cs_pairs_deinit(&sharing->use_numbers);
    cs_pairs_deinit(&sharing->load_numbers);
    cs_heap_deinit(&sharing->heap);
    cs_contexts_deinit(&sharing->contexts);
    cs_contention_deinit(&sharing->contention);
    cs_call_tracker_deinit(&sharing->tracker);
    free(sharing);
}
