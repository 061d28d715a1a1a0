/* MESI between the cores' private caches, with a directory that knows exactly who holds a line.
 *
 * A read snoops a core only if that is the line's sole holder (Exclusive or Modified), and leaves
 * it a clean copy. A write snoops every holder, and takes the copies away. L1I, which runs
 * ahead in the first stage, goes on using its stale copy, though no snoop finds that again. */
#include <stdlib.h>

#include "allocate.h"
#include "model.h"

enum { LEAST_DIRECTORY = 1 << 12, LARGEST_DIRECTORY = 1 << 21 };
enum { WEAR_OF_SEARCH = 4 }; /* of a core in vain, where setting a bit wears the directory by 1 */
/* On a core's bounce clock, which counts data lookups, but only so many for each of its turns. */
enum { BOUNCE_WINDOW = 6144, MOST_FOR_TURN = BOUNCE_WINDOW / 3 };

void cs_directory_drop(struct directory *directory) {
    free(directory->visitors);
    *directory = (struct directory){0};
}

bool cs_directory_is_crowded(const struct directory *directory) {
    return directory->wear > directory->size / 2;
}

/* The first bit of the line's field in its word. */
static unsigned field_of(const struct directory *directory, uint64_t name) {
    return hash_for_directory(name) >> 58 & -directory->field_bits;
}

static void list_lines(struct directory *directory, const struct sets *sets, unsigned number) {
    for (size_t slot = 0; slot < slot_count(sets); slot++)
        if (sets->entries[slot])
            *visitors_of(directory, sets->entries[slot]) |=
                1ull << (field_of(directory, sets->entries[slot]) + number % 64);
}

/* When one core remains, the directory is kept until it fills, since other threads often start
 * again. */
void cs_directory_update(struct hierarchy *model) {
    struct directory *directory = &model->directory;
    const struct core *any = model->batch.core;
    bool fits_field = any->number % 64 < directory->field_bits;
    if (directory->visitors && (cs_directory_is_crowded(directory) || !fits_field))
        cs_directory_drop(directory);
    if (directory->visitors || model->core_count < 2)
        return;
    directory->field_bits = 4;
    for (unsigned number = 1; number <= MAX_CORES; number++)
        while (model->cores[number] && number % 64 >= directory->field_bits)
            directory->field_bits *= 2;
    size_t lines =
        slot_count(&any->data->cache) + slot_count(&any->l1i) + slot_count(&any->l2);
    directory->size = LEAST_DIRECTORY;
    while (directory->size < 4 * lines * model->core_count && directory->size < LARGEST_DIRECTORY)
        directory->size *= 2;
    directory->visitors = cs_allocate(directory->size * sizeof *directory->visitors);
    for (unsigned number = 1; number <= MAX_CORES; number++) {
        const struct core *core = model->cores[number];
        if (core) {
            list_lines(directory, &core->data->cache, number);
            list_lines(directory, &core->l1i, number);
            list_lines(directory, &core->l2, number);
        }
    }
}

struct holder {
    struct core *core;
    uint64_t *entries[IN_LL]; /* by level; NULL where it lacks the line */
};

static struct holder find_entries(struct core *core, uint64_t name) {
    return (struct holder){core,
                           {cs_sets_find(&core->data->cache, name), cs_sets_find(&core->l1i, name),
                            cs_sets_find(&core->l2, name)}};
}

static bool holds(const struct core *core, uint64_t name) {
    return cs_sets_find(&core->l2, name) || cs_sets_find(&core->data->cache, name) ||
           cs_sets_find(&core->l1i, name);
}

static void wear(struct directory *directory, size_t amount) {
    atomic_store_explicit(&directory->wear, directory->wear + amount, memory_order_relaxed);
}

static bool has_visited(const struct written_line *line, unsigned number) {
    return line->visitors[number / 64] >> number % 64 & 1;
}

/* The other cores that hold a line: all for a write, which takes it from them, and two at most for
 * a read. Also notes that the requester now holds it. */
static unsigned find_holders(struct hierarchy *model, uint64_t name, bool writes,
                             struct core **holders) {
    const struct core *requester = model->batch.core;
    struct directory *directory = &model->directory;
    uint64_t *visitors = visitors_of(directory, name), own = 1ull << requester->number % 64;
    unsigned field = field_of(directory, name), most = writes ? MAX_CORES : 2;
    uint64_t candidates = *visitors >> field & UINT64_MAX >> (64 - directory->field_bits);
    wear(directory, !(candidates & own));
    *visitors |= own << field;
    candidates &= model->highest_core < 64 ? ~own : UINT64_MAX;

    struct written_line *line = &directory->written[name * GOLDEN >> (64 - WRITTEN_LINE_BITS)];
    bool is_listed = line->name == name;
    unsigned count = 0, in_vain = 0;
    for (; candidates && count < most; candidates &= candidates - 1)
        for (unsigned number = __builtin_ctzll(candidates);
             number <= model->highest_core && count < most; number += 64) {
            struct core *core = model->cores[number];
            if (!core || core == requester || (is_listed && !has_visited(line, number)))
                continue;
            if (holds(core, name))
                holders[count++] = core;
            else
                in_vain++;
        }
    wear(directory, in_vain * WEAR_OF_SEARCH);
    if (writes && (is_listed || in_vain > 1))
        *line = (struct written_line){.name = name};
    if (line->name == name)
        line->visitors[requester->number / 64] |= own;
    return count;
}

/* Both sides are charged to the requester's instruction, since the holder's is long past. */
static void count_snoop(struct hierarchy *model, reason why, const struct core *holder,
                        enum level level, enum snoop_result result) {
    unsigned event = level * SNOOP_RESULTS + result;
    holder->thread->counters[model->analysis.first_counter + SNOOPS_RECEIVED + event]++;
    count_served(model, SNOOPS_SENT + event, why);
    if (model->analysis.charges)
        charge_if_wanted(&model->batch, SNOOPS_RECEIVED + event, lookup_in(why));
}

/* Returns the innermost level in which the line was modified, or LEVELS. */
static enum level snoop_private_levels(struct hierarchy *model, reason why,
                                       const struct holder *holder) {
    enum level modified = LEVELS;
    for (enum level level = 0; level < (holder->core->l2.count ? IN_LL : IN_L2); level++) {
        const uint64_t *entry = holder->entries[level];
        if (entry && *entry & DIRTY && modified == LEVELS)
            modified = level;
        count_snoop(model, why, holder->core, level,
                    modified == level ? SNOOP_HITM
                    : entry           ? SNOOP_HIT
                                      : SNOOP_MISS);
    }
    return modified;
}

static void invalidate(const struct holder *holder, uint64_t name) {
    if (holder->entries[IN_L1D])
        cs_front_remove_line(holder->core->data, holder->entries[IN_L1D]);
    /* Threads that share a core may each have put it there. */
    for (uint64_t *entry = holder->entries[IN_L1I]; entry;
         entry = cs_sets_find(&holder->core->l1i, name))
        *entry = 0;
    if (holder->entries[IN_L2])
        cs_sets_remove(&holder->core->l2, holder->entries[IN_L2]);
}

static void make_clean(const struct holder *holder) {
    if (holder->entries[IN_L1D])
        cs_front_clean_line(holder->core->data, holder->entries[IN_L1D]);
    if (holder->entries[IN_L2])
        *holder->entries[IN_L2] &= ~(uint64_t)DIRTY;
}

static void note_transfer(struct batch *batch, reason why, const struct core *holder,
                          enum level modified) {
    CS_GROW(batch->transfers, batch->transfer_capacity, batch->transfer_count + 1);
    enum cs_transfer kind = modified == IN_L1D  ? CS_MODIFIED_IN_L1
                            : modified == IN_L2 ? CS_MODIFIED_IN_L2
                                                : CS_INVALIDATED_COPY;
    batch->transfers[batch->transfer_count++] =
        (struct transfer){holder->thread, lookup_in(why), kind};
}

void cs_change_core(struct hierarchy *model, struct core *core) {
    uint64_t lookups = core->time - core->turn_began;
    core->bounce_clock += lookups < MOST_FOR_TURN ? lookups : MOST_FOR_TURN;
    core->turn_began = core->time;
    model->analysis.contention = model->bounces;
    model->batch.core = core;
}

/* The line leaves another core's L1D. It bounces if this core takes it so three times running. */
static void check_for_bounce(struct hierarchy *model, uint64_t name) {
    struct core *core = model->batch.core;
    uint64_t time = core->bounce_clock;
    model->bounces += was_noted_lately(core->taken, name, time, BOUNCE_WINDOW, true) &&
                      was_noted_lately(core->retaken, name, time, BOUNCE_WINDOW, true);
}

unsigned cs_snoop(struct hierarchy *model, uint64_t name, reason why, uint64_t *entry,
                  bool was_there) {
    bool writes = kind_in(why) == WRITE || kind_in(why) == MODIFY || kind_in(why) == UPGRADE;
    struct core *holders[MAX_CORES];
    unsigned count = find_holders(model, name, writes, holders);
    if (count && kind_in(why) == UPGRADE)
        was_there = cs_sets_find(&model->ll, name);

    const struct core *writer = entry ? model->cores[(*entry & WRITER) >> WRITER_SHIFT] : NULL;
    if (writer == model->batch.core)
        writer = NULL;
    if (writer)
        *entry &= ~(uint64_t)WRITER;
    if (writer && !count)
        count_snoop(model, why, writer, IN_LL, SNOOP_HITM);
    if (count > 1 && !writes)
        return 0;

    enum level modified = LEVELS;
    for (unsigned i = 0; i < count; i++) {
        const struct holder found = find_entries(holders[i], name), *holder = &found;
        modified = snoop_private_levels(model, why, holder);
        bool only_in_ll = modified == LEVELS && holder->core == writer;
        count_snoop(model, why, holder->core, IN_LL,
                    only_in_ll  ? SNOOP_HITM
                    : was_there ? SNOOP_HIT
                                : SNOOP_MISS);
        if (holder->entries[IN_L1D] && (writes || modified == IN_L1D))
            check_for_bounce(model, name);
        if (writes) {
            invalidate(holder, name);
        } else if (modified != LEVELS) {
            make_clean(holder);
            *entry |= DIRTY;
        }
        if (model->contacts && (writes || (modified != LEVELS && kind_in(why) == READ)))
            note_transfer(&model->batch, why, holder->core, modified);
    }
    return count != 1 ? 0 : modified == LEVELS ? FROM_CLEAN_COPY : FROM_MODIFIED_COPY;
}

static void write_out_level(struct hierarchy *model, const struct sets *sets) {
    for (size_t slot = 0; slot < slot_count(sets); slot++) {
        uint64_t held = sets->entries[slot];
        uint64_t *entry = held & DIRTY ? cs_sets_find(&model->ll, held & NAME) : NULL;
        if (entry)
            *entry |= DIRTY;
    }
}

static void forget_writer(const struct sets *ll, size_t first_set, unsigned number) {
    for (size_t set = first_set; set < ll->count; set += WRITTEN_SETS)
        for (uint64_t *entry = ll->entries + set * ll->stride, *end = entry + ll->ways; entry < end;
             entry++)
            *entry &= (*entry & WRITER) >> WRITER_SHIFT == number ? ~(uint64_t)WRITER : UINT64_MAX;
}

/* No instruction causes this, so it counts as nothing and displaces nothing. */
void cs_write_out(struct hierarchy *model, const struct core *core) {
    write_out_level(model, &core->data->cache);
    write_out_level(model, &core->l2);
    for (size_t word = 0; word < WRITTEN_SETS / 64; word++)
        for (uint64_t bits = core->written_sets[word]; bits; bits &= bits - 1)
            forget_writer(&model->ll, 64 * word + __builtin_ctzll(bits), core->number);
}
