#include "plan.h"

#include <stdlib.h>
#include <string.h>

#include "allocate.h"

void cs_plan_tally(const struct cs_machine *machine, const struct cs_path *path, unsigned index,
                   uint64_t times, uint64_t counters[STATIC_COUNTERS]) {
    const struct cs_instruction *instruction = &path->instructions[index];
    uint64_t last_byte = instruction->pc + instruction->facts.length - 1;
    counters[FETCHES] += times << ((instruction->pc ^ last_byte) >> machine->line_shift != 0);
    unsigned directions = 0;
    for (unsigned i = 0; i < instruction->facts.access_count; i++) {
        const struct cs_access *access = &path->accesses[instruction->first_access + i];
        directions |= access->operand.direction;
        if (access->operand.shape == CS_PLAIN && !is_ignored(machine, access))
            counters[ACCESSES + kind_of(access)] += times;
    }
    counters[INSTRUCTIONS] += directions & CS_READ ? times : 0;
    counters[INSTRUCTIONS + 1] += directions & CS_WRITE ? times : 0;
    counters[INSTRUCTIONS + 2] += directions & (CS_READ | CS_WRITE) ? times : 0;
}

void cs_plans_free(struct plans *plans) {
    for (size_t i = 0; i < plans->irregular_count; i++)
        free(plans->irregular[i]);
    free(plans->irregular);
    cs_unreserve(plans, sizeof *plans);
}

static bool fits_lanes(const struct cs_machine *machine, const struct cs_path *path) {
    for (unsigned i = 0; i < path->access_count; i++) {
        const struct cs_access *access = &path->accesses[i];
        if (access->operand.shape != CS_PLAIN || access->slot != i + 1 ||
            access->operand.size - 1u > UINT8_MAX || is_ignored(machine, access))
            return false;
    }
    return true;
}

static void begin_plan(struct plan *plan) { memset(plan->rooms, UINT8_MAX, sizeof plan->rooms); }

/* It starts with the latest line again, which changes nothing, until it has one of its own. */
static uint32_t add_plan(struct plans *plans, uint32_t index) {
    uint32_t next = plans->details[index].next = CS_MAX_PATHS + plans->further_count++;
    struct plan *before = &plans->items[index];
    begin_plan(&plans->items[next]);
    plans->items[next].code = code_key_of(before, 1) & ~1ull;
    before->code |= GOES_ON;
    return next;
}

static uint32_t add_fetch(struct plans *plans, uint32_t index, uint64_t line, unsigned instruction,
                          const struct cs_machine *machine) {
    uint64_t key = code_key(line << machine->line_shift), line_bytes = 1 << machine->line_shift;
    bool shares_stamp = key == code_key_of(&plans->items[index], 0) + line_bytes &&
                        machine->l1i.sets > 1 && key % (1 << PAGE_SHIFT);
    if (plans->details[index].code_count > shares_stamp)
        index = add_plan(plans, index);
    struct plan *plan = &plans->items[index];
    struct plan_details *details = &plans->details[index];
    details->code_instructions[details->code_count] = instruction;
    details->code_times[details->code_count] = plan->data_count;
    plan->code = (plan->code & -WRITES) | (key - details->code_count++);
    return index;
}

static uint32_t add_access(struct plans *plans, uint32_t index, const struct cs_access *access,
                           bool is_first, unsigned line_shift) {
    if (plans->items[index].data_count == DATA_LANES)
        index = add_plan(plans, index);
    struct plan *plan = &plans->items[index];
    unsigned lane = plan->data_count++;
    int room = (1 << line_shift) + 1 - access->operand.size;
    plan->displacements[lane] = access->operand.displacement;
    plan->flags[lane] = (key_flags(kind_of(access)) | !is_first * SAME_INSTRUCTION) >> ADDRESS_BITS;
    plan->rooms[lane] = room < 0 ? 0 : room < UINT8_MAX ? room : UINT8_MAX;
    plans->details[index].reaches[lane] = access->operand.size - 1;
    plans->details[index].data_instructions[lane] = access->instruction;
    return index;
}

static void fill_lanes(struct plans *plans, uint32_t plan, const struct cs_path *path,
                       const struct cs_machine *machine) {
    unsigned line_shift = machine->line_shift;
    /* An unrolled loop's later turns are hits that change nothing, unless its lines share a set. */
    bool may_share_sets = machine->l1i.sets <= (CS_MAX_CODE_BYTES >> line_shift) + 1u;
    uint64_t latest_line = UINT64_MAX;
    begin_plan(&plans->items[plan]);
    for (unsigned index = 0; index < path->instruction_count; index++) {
        const struct cs_instruction *instruction = &path->instructions[index];
        uint64_t last_line = (instruction->pc + instruction->facts.length - 1) >> line_shift;
        for (uint64_t line = instruction->pc >> line_shift; line <= last_line; line++) {
            if (may_share_sets ? line == latest_line : line < latest_line + 1)
                continue;
            latest_line = line;
            plan = add_fetch(plans, plan, line, index, machine);
        }
        for (unsigned i = 0; i < instruction->facts.access_count; i++)
            plan = add_access(plans, plan, &path->accesses[instruction->first_access + i], !i,
                              line_shift);
    }
}

void cs_plan_path(struct plans *plans, const struct cs_code *code, uint32_t id,
                  const struct cs_machine *machine) {
    struct cs_path path;
    code->describe(code, id, &path);
    cs_populate_ahead(plans->items, id * sizeof *plans->items, &plans->populated[0]);
    cs_populate_ahead(plans->details, id * sizeof *plans->details, &plans->populated[1]);
    uint64_t counts[STATIC_COUNTERS] = {0};
    for (unsigned index = 0; index < path.instruction_count; index++)
        cs_plan_tally(machine, &path, index, 1, counts);
    for (unsigned counter = 0; counter < STATIC_COUNTERS; counter++)
        plans->items[id].counts[counter] = counts[counter];
    bool has_room = plans->further_count + 2 * CS_MAX_INSTRUCTIONS + CS_MAX_ACCESSES < CS_MAX_PATHS;
    if (has_room && path.instruction_count && fits_lanes(machine, &path)) {
        fill_lanes(plans, id, &path, machine);
        return;
    }
    CS_GROW(plans->irregular, plans->irregular_capacity, plans->irregular_count + 1);
    plans->details[id].path = plans->irregular[plans->irregular_count++] = cs_allocate(sizeof path);
    *plans->details[id].path = path;
}
