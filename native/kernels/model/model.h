/* The state of a hierarchy, and the calls between its parts. */
#pragma once
#include "backlog.h"
#include "gatherer.h"
#include "timing/outcomes.h"
#include "touches.h"

/* Threads alive at once beyond this many share cores. A core's number must fit in WRITER. */
enum { MAX_CORES = 255 };
enum { WRITTEN_LINE_BITS = 8 };

/* For each line, a superset of the cores that hold it, so that a request need not ask them all.
 * Bits are only ever set; the table is made afresh from the caches when it grows crowded. */
struct directory {
    /* By a hash of the line, a field with bit (number % 64) for each core. A word holds as many
     * fields as the cores' numbers allow. NULL while a core is alone. */
    uint64_t *visitors;
    size_t size;
    _Atomic size_t wear; /* Only whoever serves the backlog adds to it. */
    unsigned field_bits; /* a power of two */
    /* A line that many cores write in turn would soon have all its bits. So for the latest such
     * lines, these are just the cores that have asked for it since it was last written. */
    struct written_line {
        uint64_t name, visitors[(MAX_CORES + 1) / 64];
    } written[1 << WRITTEN_LINE_BITS];
};

enum { USUAL_LINE_SHIFT = 6, NOTED_LL_USES = 4096 };

/* The state of a cs_thread. */
struct modelled_thread {
    struct cs_thread *thread;
    struct modelled_thread *next, **link; /* among all */
    struct modelled_thread *next_on_core;
    struct core *core; /* NULL until it runs */

    /* The first stage's. */
    struct front *code; /* likewise */
    bool is_timed;
};

/* One build of the passes. */
struct passes {
    /* Appends the lookups of the records that begin in a slice to the gatherer's, and orders them
     * looked up whenever those are full. Returns the record after them. */
    const uint64_t *(*gather)(struct gatherer *, const struct cs_slice *);
    void (*fetch)(struct gatherer *, uint64_t key, size_t time, origin place);
    void (*look_up)(struct hierarchy *);
    void (*serve)(struct hierarchy *, struct request_batch *);
};
extern const struct passes cs_passes_portable, cs_passes_avx2, cs_passes_avx512;

struct hierarchy {
    struct cs_analysis analysis;
    struct cs_machine machine;
    const struct passes *passes;
    bool has_default_geometry; /* see struct setting */
    unsigned capacity;         /* of each front */
    struct cs_contacts *contacts; /* by round; NULL unless it is watched */
    struct gatherer *gatherers[CS_MAX_FIRST_STAGES];
    unsigned stage_count; /* of those, in lanes of their own; with none, the first runs in this */

    _Alignas(64) bool defers_requests; /* see backlog.h */
    bool is_detailed;
    uint64_t rounds_done; /* since the stages were given lanes */
    struct modelled_thread *threads;
    struct sets ll;
    struct core *cores[MAX_CORES + 1]; /* by number */
    struct modelled_thread *threads_on[MAX_CORES + 1];
    unsigned core_count, highest_core; /* the second is a number that any has had */
    struct core *spare_core; /* Emptying one costs less than the page faults of a new one. */
    struct directory directory;
    uint64_t bounces; /* The analysis has them as its contention, from the end of each turn. */
    unsigned rounds_watched;
    bool has_moved_lines;
    uint64_t *moved_lines; /* with `contacts`: a bit by a hash of each line that was transferred */
    struct touches touches;
    uint8_t outcome_of[COUNTERS]; /* what each counter tells the timing model */
    uint64_t before_bulk[COUNTERS];
    struct batch batch;
    struct backlog backlog;
    /* The names that the last level was asked for, so that it is soon emptied after a short run. */
    size_t ll_uses;
    uint64_t first_ll_uses[NOTED_LL_USES];
};

enum { MOVED_LINE_BITS = 22 };

/* hierarchy.c. `is_unfinished`: the next batch may go on with the last lookup's instruction. */
void cs_run_batch(struct hierarchy *model, bool is_unfinished);

INLINE struct modelled_thread *state_of(const struct hierarchy *model,
                                        const struct cs_thread *thread) {
    return thread->state[model->analysis.analysis_index];
}

INLINE struct gatherer *gatherer_of(const struct hierarchy *model, const struct cs_thread *thread) {
    return model->gatherers[model->stage_count > 1 ? thread->index % model->stage_count : 0];
}

/* threads.c. A thread gets its core when it first runs. `gatherer` may keep its L1I as a spare. */
void cs_start_thread(struct hierarchy *model, struct cs_thread *thread);
void cs_place_thread(struct hierarchy *model, struct modelled_thread *state);
void cs_end_thread(struct hierarchy *model, struct modelled_thread *state,
                   struct gatherer *gatherer);

/* outcomes.c */
void cs_name_outcomes(uint8_t by_counter[COUNTERS]);
void cs_note_fresh_page(struct hierarchy *model, uint32_t first_line, bool is_huge);
void cs_hand_over_outcomes(struct hierarchy *model, struct request_batch *served);
/* The lines of a long string instruction could be too many to list. So for its record, the change
 * in the counters between these two gives the outcomes in bulk. */
void cs_begin_bulk(struct hierarchy *model);
void cs_end_bulk(struct hierarchy *model, const uint64_t *record, unsigned instruction);

INLINE struct cs_charges *outcomes_of(const struct hierarchy *model) {
    return &model->analysis.outcomes->of_caches.filling;
}

/* expand.c: each appends lookups. All but the first may have them run too. */
void cs_expand_lanes(struct gatherer *gatherer, const struct plan *plan, const uint64_t *slots);
void cs_expand_record(struct gatherer *gatherer, const struct cs_path *path,
                      const uint64_t *record);
void cs_expand_long_string(struct hierarchy *model, const struct cs_path *path, unsigned index,
                           const uint64_t *record);

INLINE bool is_long_string(const struct cs_path *path, unsigned index, const uint64_t *record) {
    const struct cs_instruction *instruction = &path->instructions[index];
    const struct cs_operand *first = &path->accesses[instruction->first_access].operand;
    return instruction->facts.access_count && first->shape == CS_STRING &&
           cs_active_elements(path, index, record) * first->size >= CS_LONG_STRING_BYTES;
}

/* backlog.c. It must be cleared before anything else uses the levels behind the first, and before
 * the batch's core or the setting changes. */
struct request_batch *cs_backlog_open(struct hierarchy *model); /* for the batch's requests */
void cs_backlog_add(struct hierarchy *model);                   /* once they are listed there */
void cs_backlog_begin_timing(struct hierarchy *model, const uint64_t *record);
void cs_backlog_end_round(struct hierarchy *model);
bool cs_backlog_help(struct cs_analysis *analysis);
void cs_backlog_clear(struct hierarchy *model);

/* coherence.c */
void cs_change_core(struct hierarchy *model, struct core *core); /* for a turn of its own */
void cs_directory_update(struct hierarchy *model); /* before a thread's batches */
bool cs_directory_is_crowded(const struct directory *directory);
void cs_directory_drop(struct directory *directory);
/* Lets the other cores answer a request, other than a write-back, whose line has the last level's
 * entry `*entry` (NULL if none). `was_there` says whether it had before this request. Returns 0,
 * FROM_CLEAN_COPY or FROM_MODIFIED_COPY. */
unsigned cs_snoop(struct hierarchy *model, uint64_t name, reason why, uint64_t *entry,
                  bool was_there);
void cs_write_out(struct hierarchy *model, const struct core *core); /* before it is freed */

/* Eight neighbouring lines stay neighbours, for the sake of the host's cache. */
INLINE uint64_t hash_for_directory(uint64_t name) { return (name >> NAME_SHIFT >> 3) * GOLDEN; }

INLINE uint64_t *visitors_of(const struct directory *directory, uint64_t name) {
    size_t place = (hash_for_directory(name) >> 32 << 3) + (name >> NAME_SHIFT) % 8;
    return &directory->visitors[place & (directory->size - 1)];
}

/* account.c: after a batch's lookups. */
void cs_account(struct hierarchy *model, bool is_unfinished);
/* Moves `from` to the end of `charges`, in trace order. */
void cs_hand_over_charges(const struct lookups *lookups, struct loose_charges *from,
                          struct cs_charges *charges);

/* For an event behind the first level. */
INLINE void count_served(struct hierarchy *model, size_t counter, reason why) {
    model->backlog.counters[counter]++;
    if (model->analysis.charges)
        charge_if_wanted(&model->batch, counter, lookup_in(why));
}
