/* Branch prediction as an analysis (docs/model.md states the rules). Each thread has its own
 * predictor. A first pass sorts a batch's branches by kind, without a branch of its own that
 * depends on them; then each kind goes through its part of the predictor. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "allocate.h"
#include "timing/outcomes.h"
#include "vectors.h"

struct cs_predictor {
    uint32_t entry_bits, short_history, long_history, target_bits, return_stack;
    uint32_t widest_vectors; /* as in cs_machine */
};

/* Mispredictions. */
enum counter { NOT_TAKEN, TAKEN, JUMP, CALL, RETURN, COUNTERS };

enum { THRESHOLD = 6, WEIGHT_LIMIT = 15, BITS_PER_TARGET = 16, OUTCOMES_FOR_TARGETS = 12 };
enum { WORD_LIMIT = 2048, BRANCH_LIMIT = (WORD_LIMIT + 16) * CS_MAX_CONDITIONALS };

/* How a path ends, in one word: the number of conditionals up to there, the offset of the word that
 * has its target, flags, and a hash of the address after it. The first pass adds the record's
 * position in its batch to the first two. */
typedef uint64_t ending;
enum { OFFSET_AT = 16, IS_CALL = 1 << 28, IS_REGULAR = 1 << 29, IS_PLANNED = 1 << 30 };

INLINE size_t conditionals_in(ending word) { return (uint16_t)word; }
INLINE size_t offset_in(ending word) { return (uint32_t)word % IS_CALL >> OFFSET_AT; }
INLINE uint32_t next_pc_in(ending word) { return word >> 32; }

struct conditional {
    uint16_t place; /* of its first weight: a hash of its address */
    int8_t sign;    /* 1 if it was taken, else -1 */
    uint8_t instruction;
};

struct plan {
    _Alignas(32) struct conditional conditionals[CS_MAX_CONDITIONALS];
    ending ending; /* IS_REGULAR: planned, and not dynamic */
    uint32_t step; /* what a record adds to the position */
    uint8_t is_indirect, moves_stack, last_instruction, is_system_call;
};

/* Those of one cs_code. */
struct plans {
    struct plan by_path[CS_MAX_PATHS];
    size_t populated; /* bytes of that */
};

struct predictor {
    uint64_t history, target_history;
    size_t top;
    int8_t *weights; /* three tables */
    struct target {
        uint32_t tag, hash;
    } *targets;             /* by site and history */
    uint32_t *last_targets; /* by site */
    uint32_t *returns;      /* a ring, and a bin after it */
    size_t table_bytes;
    struct predictor *next, **link;
};

/* A batch's branches of one kind. All but the count is kept only for charges and outcomes. */
struct verdicts {
    size_t count;
    bool is_wrong[BRANCH_LIMIT];
    uint16_t origins[BRANCH_LIMIT]; /* the offset of each one's record */
};

struct branches {
    struct cs_analysis analysis;
    struct cs_predictor shape;
    struct predictor *predictors;
    void (*choose_weights)(struct branches *, struct predictor *);
    int8_t trained[2][2 * WEIGHT_LIMIT + 2]; /* what each weight becomes, by the outcome */

    /* The batch. */
    bool keeps_origins;
    _Alignas(64) struct conditional conditionals[BRANCH_LIMIT];
    uint8_t outcomes[BRANCH_LIMIT];
    _Alignas(64) uint16_t later_places[BRANCH_LIMIT][2]; /* of each one's other two weights */
    uint32_t histories[BRANCH_LIMIT]; /* the outcomes before each conditional, and after the last */
    ending indirects[WORD_LIMIT + 1], stack_moves[WORD_LIMIT + 1];
    struct verdicts of_conditionals, of_indirects, of_stack_moves;
};

INLINE uint32_t hash_of(uint64_t address) { return address * GOLDEN >> 32; }

SEPARATE void make_plan(const struct branches *model, const struct cs_code *code, uint64_t header,
                        struct plan *plan) {
    struct cs_path path;
    code->describe(code, cs_record_path(header), &path);
    struct plans *plans = code->state[model->analysis.analysis_index];
    cs_populate_ahead(plans->by_path, cs_record_path(header) * sizeof *plan, &plans->populated);
    unsigned count = 0;
    for (unsigned index = 0; index < path.instruction_count; index++) {
        const struct cs_instruction *instruction = &path.instructions[index];
        enum cs_branch branch = instruction->facts.branch;
        if (branch == CS_CONDITIONAL)
            plan->conditionals[count++] =
                (struct conditional){hash_of(instruction->pc) >> (32 - model->shape.entry_bits),
                                     instruction->taken ? 1 : -1, index};
        bool is_call = branch == CS_DIRECT_CALL || branch == CS_INDIRECT_CALL;
        plan->last_instruction = index;
        plan->is_indirect = branch == CS_INDIRECT_JUMP || branch == CS_INDIRECT_CALL;
        plan->moves_stack = is_call || branch == CS_RETURN;
        plan->ending =
            (ending)hash_of(instruction->pc + instruction->facts.length) << 32 | is_call * IS_CALL;
    }
    plan->ending |= IS_PLANNED | path.target_slot << OFFSET_AT | count;
    plan->is_system_call = path.is_system_call;
    plan->step = cs_record_words(header) << OFFSET_AT | count;
}

SEPARATE void take_unusual(struct branches *model, struct cs_thread *thread, struct plan *plan,
                           const uint64_t *record) {
    struct cs_analysis *path_counter = model->analysis.path_counter;
    if (!(plan->ending & IS_PLANNED))
        make_plan(model, thread->code, *record, plan);
    if (plan->is_system_call && model->analysis.outcomes)
        cs_charges_add(&model->analysis.outcomes->system_calls.filling,
                       (struct cs_charge){.record = record});
    if (!cs_record_is_dynamic(*record))
        plan->ending |= IS_REGULAR;
    else if (path_counter)
        path_counter->consume_dynamic(path_counter, thread, record);
}

/* Writes to every list, and steps past what the record has. Returns the record after the batch. */
INLINE const uint64_t *gather_with(struct branches *model, struct cs_thread *thread,
                                   const uint64_t *record, const uint64_t *end, bool counts_paths,
                                   bool keeps_origins) {
    struct cs_analysis *path_counter = model->analysis.path_counter;
    struct plans *plans = thread->code->state[model->analysis.analysis_index];
    uint64_t *passes = counts_paths ? path_counter->passes_of(path_counter, thread) : NULL;
    size_t indirects = 0, stack_moves = 0;
    uint32_t position = 0;
    uint32_t next_header = *record;
    for (end = end - record > WORD_LIMIT ? record + WORD_LIMIT : end; record < end;) {
        uint32_t header = next_header;
        const uint64_t *next = read_ahead(record, &next_header);
        struct plan *plan = &plans->by_path[cs_record_path(header)];
        if (UNLIKELY(!(plan->ending & IS_REGULAR)))
            take_unusual(model, thread, plan, record);
        ending word = plan->ending + position;
        size_t conditionals = conditionals_in(position), at = offset_in(position);
        memcpy(&model->conditionals[conditionals], plan->conditionals, sizeof plan->conditionals);
        model->indirects[indirects] = model->stack_moves[stack_moves] = word;
        if (keeps_origins) {
            for (unsigned i = 0; i < CS_MAX_CONDITIONALS; i++)
                model->of_conditionals.origins[conditionals + i] = at;
            model->of_indirects.origins[indirects] = model->of_stack_moves.origins[stack_moves] =
                at;
        }
        if (counts_paths)
            passes[cs_record_path(header)]++;
        position += plan->step;
        indirects += plan->is_indirect;
        stack_moves += plan->moves_stack;
        record = next;
    }
    model->of_conditionals.count = conditionals_in(position);
    model->of_indirects.count = indirects;
    model->of_stack_moves.count = stack_moves;
    return record;
}

SEPARATE const uint64_t *gather(struct branches *model, struct cs_thread *thread,
                                const uint64_t *first, const uint64_t *end) {
    if (model->analysis.path_counter && !model->keeps_origins)
        return gather_with(model, thread, first, end, true, false);
    if (model->analysis.path_counter)
        return gather_with(model, thread, first, end, true, true);
    return gather_with(model, thread, first, end, false, model->keeps_origins);
}

/* Eight bytes of 0 or 1 as bits, the first highest. */
INLINE uint64_t eight_outcomes(const uint8_t *outcomes) {
    uint64_t bytes;
    memcpy(&bytes, outcomes, sizeof bytes);
    return le64toh(bytes) * 0x8040201008040201 >> 56;
}

/* Histories follow from the outcomes alone, so eight conditionals are taken at a time. A history is
 * hashed in halves, since few hosts multiply vectors of 64 bits. */
INLINE void choose_weights_with_any_vectors(struct branches *model, struct predictor *predictor) {
    typedef uint32_t lanes __attribute__((vector_size(32)));
    size_t count = model->of_conditionals.count;
    for (size_t i = 0; i < ((count + 31) & ~31); i++) {
        uint32_t word;
        memcpy(&word, &model->conditionals[i], sizeof word);
        model->outcomes[i] = ~word >> (8 * offsetof(struct conditional, sign) + 1) & 1;
    }

    const lanes earlier = {0, 1, 2, 3, 4, 5, 6, 7};
    unsigned shift = 32 - model->shape.entry_bits;
    uint64_t short_mask = UINT64_MAX >> (64 - model->shape.short_history);
    uint64_t long_mask = UINT64_MAX >> (64 - model->shape.long_history);
    uint64_t history = predictor->history;
    for (size_t first = 0;; first += 8) {
        lanes sites;
        memcpy(&sites, &model->conditionals[first], sizeof sites);
        sites &= 0xffff;
        uint32_t eight = eight_outcomes(&model->outcomes[first]), recent = history;
        lanes low = recent << earlier | eight >> (8 - earlier);
        lanes high = (uint32_t)(history >> 32) << earlier | (recent >> 24) >> (8 - earlier);
#define PLACES(mask)                                                                               \
    (sites ^ ((low & (uint32_t)(mask)) * (uint32_t)(GOLDEN >> 32) +                                \
              (high & (uint32_t)((mask) >> 32)) * (uint32_t)GOLDEN) >> shift)
        lanes places = PLACES(short_mask) | PLACES(long_mask) << 16;
#undef PLACES
        memcpy(model->later_places[first], &places, sizeof places);
        memcpy(&model->histories[first], &low, sizeof low);
        if (count - first < 8) {
            predictor->history = history << (count - first) | eight >> (8 - (count - first));
            return;
        }
        history = history << 8 | eight;
    }
}

static void choose_weights(struct branches *model, struct predictor *predictor) {
    choose_weights_with_any_vectors(model, predictor);
}

#ifdef __x86_64__
static __attribute__((target("avx2"))) void choose_weights_avx2(struct branches *model,
                                                                struct predictor *predictor) {
    choose_weights_with_any_vectors(model, predictor);
}
#endif

/* A hashed perceptron: a branch is predicted taken if its three weights add up to more than 0. */
SEPARATE void predict_conditionals(struct branches *model, struct predictor *predictor,
                                   uint64_t *counters) {
    size_t count = model->of_conditionals.count, entries = 1 << model->shape.entry_bits;
    model->choose_weights(model, predictor);
    if (model->keeps_origins)
        memset(model->of_conditionals.is_wrong, 0, count);

    int8_t *first = predictor->weights, *second = first + entries, *third = second + entries;
    uint64_t mistakes = 0; /* those on taken branches in the upper half */
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i++) {
        size_t a = model->conditionals[i].place;
        size_t b = model->later_places[i][0], c = model->later_places[i][1];
        ptrdiff_t x = first[a], y = second[b], z = third[c], sum = x + y + z;
        if (LIKELY(sum * model->conditionals[i].sign > THRESHOLD))
            continue;
        OPAQUE(a);
        OPAQUE(b);
        OPAQUE(c);
        size_t taken = model->outcomes[i], is_wrong = (sum > 0) != taken;
        const int8_t *trained = &model->trained[taken][WEIGHT_LIMIT];
        first[a] = trained[x];
        second[b] = trained[y];
        third[c] = trained[z];
        model->of_conditionals.is_wrong[i] = is_wrong;
        mistakes += (uint64_t)is_wrong << 32 * taken;
    }
    counters[NOT_TAKEN] += (uint32_t)mistakes;
    counters[TAKEN] += mistakes >> 32;
}

SEPARATE void predict_targets(struct branches *model, const uint64_t *words,
                              struct predictor *predictor, uint64_t *counters) {
    unsigned shift = 32 - model->shape.target_bits;
    uint64_t target_history = predictor->target_history;
    struct target *targets = predictor->targets;
    uint32_t *last_targets = predictor->last_targets;
    size_t count = model->of_indirects.count;
    if (model->keeps_origins)
        memset(model->of_indirects.is_wrong, 0, count);
    for (size_t i = 0; i < count; i++) {
        ending word = model->indirects[i];
        uint32_t actual = hash_of(words[offset_in(word)]);
        uint32_t outcomes = model->histories[conditionals_in(word)];
        target_history <<= BITS_PER_TARGET;
        uint32_t tag =
            next_pc_in(word) ^ hash_of(target_history | outcomes % (1 << OUTCOMES_FOR_TARGETS));
        uint32_t *last = &last_targets[next_pc_in(word) >> shift];
        struct target *entry = &targets[tag >> shift];
        uint32_t predicted = *last ^ ((*last ^ entry->hash) & -(uint32_t)(entry->tag == tag));
        if (UNLIKELY(predicted != actual)) {
            *entry = (struct target){tag, actual};
            model->of_indirects.is_wrong[i] = true;
            counters[word & IS_CALL ? CALL : JUMP]++;
        }
        *last = actual;
        target_history |= actual >> (32 - BITS_PER_TARGET);
    }
    predictor->target_history = target_history;
}

/* Calls and returns come in no order that the host could predict, so both take the same steps. */
SEPARATE void predict_returns(struct branches *model, const uint64_t *words,
                              struct predictor *predictor, uint64_t *counters) {
    size_t top = predictor->top, depth = model->shape.return_stack;
    size_t count = model->of_stack_moves.count;
    uint32_t *returns = predictor->returns;
    if (model->keeps_origins)
        memset(model->of_stack_moves.is_wrong, 0, count);
    for (size_t i = 0; i < count; i++) {
        ending word = model->stack_moves[i];
        size_t is_call = word / IS_CALL % 2;
        uint32_t error = (returns[top] ^ hash_of(words[offset_in(word)])) & (is_call - 1);
        OPAQUE(error);
        if (UNLIKELY(error)) {
            model->of_stack_moves.is_wrong[i] = true;
            counters[RETURN]++;
        }
        top += 2 * is_call - 1;
        if (UNLIKELY(top >= depth))
            top = is_call ? 0 : depth - 1;
        returns[depth ^ ((depth ^ top) & -is_call)] = next_pc_in(word);
    }
    predictor->top = top;
}

/* Moves `*index` on to the next misprediction, and returns its record's offset, or SIZE_MAX. */
INLINE size_t find_wrong(const struct verdicts *verdicts, size_t *index) {
    const bool *found = memchr(verdicts->is_wrong + *index, true, verdicts->count - *index);
    if (!found)
        return SIZE_MAX;
    *index = found - verdicts->is_wrong;
    return verdicts->origins[*index];
}

/* Merges the three kinds into trace order. */
static void hand_over_charges(const struct branches *model, const struct plans *plans,
                              const uint64_t *words) {
    size_t c = 0, way = find_wrong(&model->of_conditionals, &c);
    size_t i = 0, indirect = find_wrong(&model->of_indirects, &i);
    size_t s = 0, stack_move = find_wrong(&model->of_stack_moves, &s);
    for (;;) {
        size_t at = indirect < stack_move ? indirect : stack_move;
        at = way < at ? way : at;
        if (at == SIZE_MAX)
            return;
        const struct plan *plan = &plans->by_path[cs_record_path(words[at])];
        struct cs_charge charge = {&words[at], 1, RETURN, plan->last_instruction};
        if (at == way) {
            charge.counter = model->outcomes[c] ? TAKEN : NOT_TAKEN;
            charge.instruction = model->conditionals[c++].instruction;
            way = find_wrong(&model->of_conditionals, &c);
        } else if (at == indirect) {
            charge.counter = model->indirects[i++] & IS_CALL ? CALL : JUMP;
            indirect = find_wrong(&model->of_indirects, &i);
        } else {
            s++;
            stack_move = find_wrong(&model->of_stack_moves, &s);
        }
        if (model->analysis.charges)
            cs_charges_add(model->analysis.charges, charge);
        if (model->analysis.outcomes)
            cs_charges_add(&model->analysis.outcomes->mispredictions.filling, charge);
    }
}

static struct predictor *new_predictor(struct branches *model) {
    size_t weights = (size_t)3 << model->shape.entry_bits,
           targets = (size_t)1 << model->shape.target_bits;
    size_t bytes =
        weights + targets * (sizeof(struct target) + 4) + (model->shape.return_stack + 1) * 4;
    struct predictor *predictor = cs_allocate(sizeof *predictor + bytes);
    predictor->table_bytes = bytes;
    predictor->targets = (struct target *)(predictor + 1);
    predictor->last_targets = (uint32_t *)(predictor->targets + targets);
    predictor->returns = predictor->last_targets + targets;
    predictor->weights = (int8_t *)(predictor->returns + model->shape.return_stack + 1);
    predictor->link = &model->predictors;
    if ((predictor->next = model->predictors))
        predictor->next->link = &predictor->next;
    return model->predictors = predictor;
}

static void free_predictor(struct predictor *predictor) {
    if ((*predictor->link = predictor->next))
        predictor->next->link = predictor->link;
    free(predictor);
}

static void consume(struct cs_analysis *analysis, const struct cs_slice *slices, size_t count) {
    struct branches *model = (struct branches *)analysis;
    for (const struct cs_slice *slice = slices; slice < slices + count; slice++) {
        struct cs_thread *thread = slice->thread;
        void **plans = &thread->code->state[analysis->analysis_index],
             **predictor = &thread->state[analysis->analysis_index];
        if (!*plans)
            *plans = cs_reserve(sizeof(struct plans));
        if (!*predictor)
            *predictor = new_predictor(model);
        uint64_t *counters = thread->counters + analysis->first_counter;
        for (const uint64_t *first = slice->begin, *end; first < slice->end; first = end) {
            struct cs_stretch stretch =
                cs_stretch_in(analysis->outcomes, CS_BRANCH_READER, slice, first);
            bool is_near_window = stretch.is_timed || stretch.words < WORD_LIMIT;
            model->keeps_origins = analysis->charges || (analysis->outcomes && is_near_window);
            end = gather(model, thread, first, slice->end);
            predict_conditionals(model, *predictor, counters);
            predict_targets(model, first, *predictor, counters);
            predict_returns(model, first, *predictor, counters);
            if (model->keeps_origins)
                hand_over_charges(model, *plans, first);
        }
        cs_pass_slice(analysis->outcomes, CS_BRANCH_READER, slice);
    }
    if (analysis->outcomes) {
        cs_outcomes_send(analysis->outcomes, CS_BRANCH_READER, &analysis->outcomes->mispredictions);
        cs_outcomes_send(analysis->outcomes, CS_BRANCH_READER, &analysis->outcomes->system_calls);
    }
}

static void notify(struct cs_analysis *analysis, const struct cs_notice *notice) {
    unsigned index = analysis->analysis_index;
    if (notice->kind == CS_THREAD_ENDING && notice->thread->state[index]) {
        free_predictor(notice->thread->state[index]);
        notice->thread->state[index] = NULL;
    } else if (notice->kind == CS_CODE_ENDING && notice->code->state[index]) {
        cs_unreserve(notice->code->state[index], sizeof(struct plans));
        notice->code->state[index] = NULL;
    }
}

/* No misprediction follows from the static facts. */
static void tally(const struct cs_analysis *analysis, const struct cs_path *path,
                  unsigned instruction, uint64_t times, uint64_t *counters) {
    (void)analysis, (void)path, (void)instruction, (void)times, (void)counters;
}

CS_EXPORT struct cs_analysis *cs_branches_new(const struct cs_predictor *shape) {
    struct branches *model = cs_reserve(sizeof *model);
    model->analysis = (struct cs_analysis){
        .consume = consume, .notify = notify, .tally = tally, .lane = 1, .counter_count = COUNTERS};
    model->analysis.counts_paths_too = true;
    model->shape = *shape;
    for (int weight = -WEIGHT_LIMIT; weight <= WEIGHT_LIMIT; weight++) {
        model->trained[0][WEIGHT_LIMIT + weight] = weight - (weight > -WEIGHT_LIMIT);
        model->trained[1][WEIGHT_LIMIT + weight] = weight + (weight < WEIGHT_LIMIT);
    }
    model->choose_weights = choose_weights;
#ifdef __x86_64__
    if (cs_vector_bits(shape->widest_vectors))
        model->choose_weights = choose_weights_avx2;
#endif
    return &model->analysis;
}

/* Makes every thread's predictor as new. Call it while no lane runs. */
CS_EXPORT void cs_branches_reset(struct cs_analysis *analysis) {
    for (struct predictor *each = ((struct branches *)analysis)->predictors; each;
         each = each->next) {
        each->history = each->target_history = each->top = 0;
        memset(each + 1, 0, each->table_bytes);
    }
}

CS_EXPORT void cs_branches_free(struct cs_analysis *analysis) {
    struct branches *model = (struct branches *)analysis;
    while (model->predictors)
        free_predictor(model->predictors);
    cs_unreserve(model, sizeof *model);
}
