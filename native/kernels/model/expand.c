/* Lookups that no plan foresees: accesses that cross a line, and those of a shape other than
 * CS_PLAIN. */
#include "model.h"

struct expansion {
    struct hierarchy *model;
    struct gatherer *gatherer; /* NULL behind the first stage */
    struct lookups *lookups;
    const uint64_t *record; /* NULL if the batch has room, and must not be run */
    unsigned instruction;
    uint64_t joins; /* the SAME_ flags of the next lookup */
};

static origin origin_of(const struct expansion *e) {
    return e->lookups->record_count * PER_RECORD + e->instruction;
}

static void count(const struct expansion *e, unsigned counter, uint64_t amount) {
    e->lookups->counters[counter] += amount;
    for (uint32_t part; e->model->analysis.charges && amount; amount -= part) {
        part = amount < UINT32_MAX ? amount : UINT32_MAX;
        add_loose_charge(&e->lookups->charges, (struct loose_charge){origin_of(e), counter, part});
    }
}

static void end_record(const struct expansion *e) {
    e->lookups->records[e->lookups->record_count] = e->record;
    e->lookups->record_count += e->lookups->keeps_origins;
}

/* In the middle of a record. */
static void run_lookups(const struct expansion *e, enum order_kind kind) {
    end_record(e);
    if (e->gatherer)
        cs_give_order(e->gatherer, (struct order){.kind = kind});
    else
        cs_run_batch(e->model, kind == LOOK_UP_PART);
}

/* `first` and `last` are the addresses of bytes in one line. */
INLINE void add_lookup(struct expansion *e, enum kind kind, uint64_t first, uint64_t last) {
    struct lookups *lookups = e->lookups;
    if (UNLIKELY(lookups->data_count >= DATA_LIMIT) && e->record)
        run_lookups(e, LOOK_UP_PART);
    unsigned index = lookups->data_count++;
    lookups->data[index] = address_in(first) | key_flags(kind) | e->joins;
    e->joins = SAME_INSTRUCTION;
    if (lookups->keeps_origins) {
        lookups->origins[index] = origin_of(e);
        lookups->reaches[index] = last - first;
    }
}

INLINE void add_access(struct expansion *e, enum kind kind, uint64_t address, uint64_t size) {
    uint64_t within = (1u << e->model->machine.line_shift) - 1, last = address + size - 1;
    while ((address ^ last) > within) {
        add_lookup(e, kind, address, address | within);
        address = (address | within) + 1;
        e->joins |= SAME_ACCESS;
        count(e, SPLITS + kind, 1);
    }
    add_lookup(e, kind, address, last);
}

void cs_expand_lanes(struct gatherer *gatherer, const struct plan *plan, const uint64_t *slots) {
    const struct plan_details *details = details_of(gatherer->plans, plan);
    struct expansion e = {gatherer->model, gatherer, gatherer->lookups, .record = NULL};
    for (unsigned lane = 0; lane < plan->data_count; lane++) {
        uint64_t flags = flags_of(plan, lane);
        e.instruction = details->data_instructions[lane];
        e.joins = flags & SAME_INSTRUCTION;
        add_access(&e, kind_in_key(flags), slots[lane] + plan->displacements[lane],
                   details->reaches[lane] + 1u);
    }
}

/* Takes the elements of `run` from `done` on that lie in one line, or the one that crosses out of
 * it, as a single access. Returns how many those are. */
INLINE uint64_t add_piece(struct expansion *e, enum kind kind, struct cs_run run, uint64_t done) {
    uint64_t line_bytes = 1u << e->model->machine.line_shift;
    uint64_t address = run.address + done * run.step, offset = address & (line_bytes - 1);
    uint64_t elements = 1, left = run.count - done;
    if (run.step > 0 && offset + left * run.size <= line_bytes)
        elements = left;
    else if (offset + run.size <= line_bytes)
        elements = run.step > 0 ? (line_bytes - offset) / run.size : offset / run.size + 1;
    elements = elements < left ? elements : left;
    address -= run.step > 0 ? 0 : (elements - 1) * run.size;
    add_access(e, kind, address, elements * run.size);
    return elements;
}

/* A string instruction's operands advance together, and each looks up a line once. */
static void add_strings(struct expansion *e, const struct cs_path *path,
                        const struct cs_access *accesses, unsigned access_count) {
    struct cs_run strings[2] = {0}, runs[CS_MAX_RUNS];
    uint64_t done[2] = {0};
    for (unsigned i = 0; i < access_count; i++) {
        if (cs_access_runs(path, &accesses[i], e->record, runs))
            strings[i] = runs[0];
        count(e, ACCESSES + kind_of(&accesses[i]), strings[i].count);
    }
    while (done[0] < strings[0].count || done[1] < strings[1].count) {
        unsigned i =
            done[0] == strings[0].count || (done[1] < done[0] && done[1] < strings[1].count);
        done[i] += add_piece(e, kind_of(&accesses[i]), strings[i], done[i]);
    }
}

/* Active lanes in a row look up a line once, as a string does. Returns how many there are. */
static uint64_t add_lanes(struct expansion *e, const struct cs_path *path,
                          const struct cs_access *access) {
    const struct cs_instruction *instruction = &path->instructions[access->instruction];
    uint64_t mask = UINT64_MAX >> (64 - access->operand.elements), size = access->operand.size;
    mask &= instruction->facts.classes & CS_MASKED ? e->record[instruction->mask_slot] : mask;
    uint64_t active = cs_count_bits(mask);
    if (access->operand.shape == CS_PACKED && mask)
        mask = UINT64_MAX >> (64 - active);
    while (mask) {
        uint64_t carried = mask + (mask & -mask), first = __builtin_ctzll(mask);
        struct cs_run run = {e->record[access->slot] + access->operand.displacement + first * size,
                             (carried ? __builtin_ctzll(carried) : 64) - first, size, size};
        for (uint64_t done = 0; done < run.count;)
            done += add_piece(e, kind_of(access), run, done);
        mask &= carried;
    }
    return active;
}

/* Any other shape: a lookup for each element. Returns how many there are. */
static uint64_t add_elements(struct expansion *e, const struct cs_path *path,
                             const struct cs_access *access) {
    struct cs_run runs[CS_MAX_RUNS];
    unsigned run_count = cs_access_runs(path, access, e->record, runs);
    uint64_t elements = 0;
    for (const struct cs_run *run = runs; run < runs + run_count; run++)
        for (uint64_t i = 0; i < run->count && run->size; i++, elements++)
            add_access(e, kind_of(access), run->address + i * run->step, run->size);
    return elements;
}

void cs_expand_long_string(struct hierarchy *model, const struct cs_path *path, unsigned index,
                           const uint64_t *record) {
    const struct cs_instruction *instruction = &path->instructions[index];
    struct expansion e = {model, NULL, &model->batch.lookups, record, .instruction = index};
    add_strings(&e, path, &path->accesses[instruction->first_access],
                instruction->facts.access_count);
    run_lookups(&e, LOOK_UP);
}

static void add_fetch(const struct expansion *e, uint64_t line, unsigned line_shift) {
    e->model->passes->fetch(e->gatherer, code_key(line << line_shift), e->lookups->data_count,
                            origin_of(e));
}

void cs_expand_record(struct gatherer *gatherer, const struct cs_path *path,
                      const uint64_t *record) {
    struct hierarchy *model = gatherer->model;
    struct expansion e = {model, gatherer, gatherer->lookups, .record = record};
    unsigned line_shift = model->machine.line_shift;
    uint64_t latest_line = UINT64_MAX;
    for (unsigned index = 0, end = path->instruction_count; index < end; index++) {
        const struct cs_instruction *instruction = &path->instructions[index];
        uint64_t first_line = instruction->pc >> line_shift;
        uint64_t last_line = (instruction->pc + instruction->facts.length - 1) >> line_shift;
        e.instruction = index;
        if (first_line != latest_line)
            add_fetch(&e, first_line, line_shift);
        if (last_line != first_line)
            add_fetch(&e, last_line, line_shift);
        latest_line = last_line;
        unsigned access_count = instruction->facts.access_count;
        if (!access_count)
            continue;
        const struct cs_access *access = &path->accesses[instruction->first_access];
        e.joins = 0;
        if (is_long_string(path, index, record)) {
            run_lookups(&e, LOOK_UP);
            cs_give_order(gatherer, (struct order){LONG_STRING, index, record, path});
            continue;
        }
        if (access->operand.shape == CS_STRING) {
            add_strings(&e, path, access, access_count);
            continue;
        }
        for (; access_count--; access++) {
            const struct cs_operand *operand = &access->operand;
            if (is_ignored(&model->machine, access))
                continue;
            if (operand->shape == CS_LANES || operand->shape == CS_PACKED)
                count(&e, ACCESSES + kind_of(access), add_lanes(&e, path, access));
            else if (operand->shape != CS_PLAIN)
                count(&e, ACCESSES + kind_of(access), add_elements(&e, path, access));
            else if (operand->size)
                add_access(&e, kind_of(access), record[access->slot] + operand->displacement,
                           operand->size);
        }
    }
    end_record(&e);
}
