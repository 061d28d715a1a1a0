/* A block runs on through forward conditional branches, and a short loop is unrolled. Each exit
 * writes its path's record, or counts the path, and jumps on. */
#include "assembler.h"

#include <stdlib.h>
#include <string.h>

#include "allocate.h"
#include "forms.h"
#include "trace.h"

enum { JUMP = 0xe9, NEAR_CONDITIONAL_BYTES = 6 };

/* An exit that is written after the block's last instruction. */
struct side_exit {
    struct cs_exit exit;
    unsigned jump_end, slots;
    bool is_dynamic;
    enum cs_ending ending;
};

struct draft {
    unsigned code_size, steps_size, exit_count, side_exit_count;
    unsigned instruction_count, slots;
    bool is_dynamic;
    struct cs_exit returned; /* unless its `jump_at` is 0 */
    struct cs_exit exits[CS_MAX_INSTRUCTIONS + CS_MAX_CONDITIONALS + 2];
    struct side_exit side_exits[CS_MAX_CONDITIONALS];
    _Alignas(int32_t) uint8_t steps[CS_MAX_INSTRUCTIONS * sizeof(struct cs_step) +
                                    CS_MAX_SLOTS * sizeof(struct cs_operand)];
    uint8_t code[CS_MAX_INSTRUCTIONS * UINT8_MAX + (CS_MAX_CONDITIONALS + 2) * 80];
};

_Static_assert(sizeof(struct cs_block) + sizeof(struct draft) + CS_BLOCK_BYTES + CS_MAX_GUARD_SIZE <
                   CS_MAX_BLOCK_SIZE,
               "a block may not fit");

struct cs_assembler {
    struct cs_snippets snippets;
    struct known_forms forms;
    struct draft draft;
};

CS_EXPORT struct cs_assembler *cs_assembler_new(const struct cs_snippets *snippets) {
    struct cs_assembler *assembler = cs_allocate(sizeof *assembler);
    assembler->snippets = *snippets;
    return assembler;
}

CS_EXPORT void cs_assembler_free(struct cs_assembler *assembler) {
    cs_forget_forms(&assembler->forms);
    free(assembler);
}

CS_EXPORT void cs_assembler_add(struct cs_assembler *assembler, const struct cs_encoding *encoding,
                                const struct cs_form *form, unsigned form_size) {
    cs_learn_form(&assembler->forms, encoding, form, form_size);
}

static int64_t signed_at(const uint8_t *bytes, unsigned size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return size ? (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size) : 0;
}

static uint8_t *emit(struct draft *draft, const uint8_t *code, unsigned size) {
    draft->code_size += size;
    return memcpy(draft->code + draft->code_size - size, code, size);
}

/* Threads run a jump while it is patched, so its displacement, which will be `distance` bytes from
 * here, must lie within one word. Returns the size of the padding. */
static unsigned align_jump(struct draft *draft, unsigned distance) {
    unsigned misplaced = (draft->code_size + distance) % 8;
    unsigned size = misplaced > 4 ? 8 - misplaced : 0;
    cs_put_nops(draft->code + draft->code_size, size);
    draft->code_size += size;
    return size;
}

static struct cs_step *add_instruction(struct draft *draft, const struct known *known,
                                       const uint8_t *bytes) {
    const struct cs_encoding *encoding = &known->encoding;
    const struct cs_form *form = form_of(known);
    const uint8_t *before = before_of(form);
    const uint8_t *after = before + form->before_size, *slot_at = after + form->after_size;
    const uint8_t *operand_at = slot_at + form->slot_at_count;
    int64_t displacement =
        signed_at(bytes + encoding->displacement_at, encoding->displacement_size) *
        encoding->displacement_scale;

    unsigned padding = form->return_jump_at ? align_jump(draft, form->return_jump_at) : 0;
    unsigned start = draft->code_size;
    uint8_t *code = emit(draft, before, form->before_size);
    emit(draft, bytes + form->keep_from, encoding->length - form->keep_from);
    emit(draft, after, form->after_size);
    for (unsigned i = 0; i < form->slot_at_count; i++)
        code[slot_at[i]] += 8 * draft->slots;
    for (unsigned i = 0; i < form->operand_at_count; i++)
        memcpy(code + operand_at[i], &(int64_t){displacement + encoding->length}, sizeof(int64_t));

    struct cs_step *step = memcpy(draft->steps + draft->steps_size, form + 1, form->step_size);
    if (form->displacement_at)
        *(uint32_t *)((char *)step + form->displacement_at) =
            displacement + form->displacement_change;
    if (form->return_jump_at) {
        step->code_size += padding;
        for (unsigned i = 0; i < 2 && step->address_at[i]; i++)
            step->address_at[i] += padding;
        draft->returned = (struct cs_exit){.jump_at = start + form->return_jump_at,
                                           .id_at = {start + form->return_address_at},
                                           .kind = CS_EXIT_RETURNED};
    }
    draft->steps_size += form->step_size;
    draft->slots += form->slot_count;
    draft->instruction_count++;
    return step;
}

static struct side_exit exit_here(const struct draft *draft, enum cs_exit_kind kind,
                                  int64_t target) {
    struct cs_exit exit = {target, .instruction_count = draft->instruction_count, .kind = kind};
    return (struct side_exit){exit, draft->code_size, draft->slots, draft->is_dynamic,
                              CS_ENDS_DIRECT};
}

static void add_exit(struct draft *draft, const struct cs_snippets *snippets,
                     struct side_exit side) {
    const struct cs_snippet *ending = &snippets->endings[side.ending][side.is_dynamic][side.slots];
    for (unsigned i = 0; i < 2 && ending->id_at[i]; i++)
        side.exit.id_at[i] = draft->code_size + ending->id_at[i];
    emit(draft, ending->code, ending->size);
    if (side.ending == CS_ENDS_DIRECT) {
        align_jump(draft, 1);
        emit(draft, (uint8_t[]){JUMP, 0, 0, 0, 0}, 5);
        side.exit.jump_at = draft->code_size - 4;
    }
    draft->exits[draft->exit_count++] = side.exit;
}

/* Whether the block so far, which is `iterations` times a loop, has room for one more. */
static bool fits_again(const struct draft *draft, unsigned iterations) {
    return !draft->is_dynamic && !draft->exit_count &&
           draft->instruction_count / iterations * (iterations + 1) <= CS_MAX_INSTRUCTIONS &&
           draft->slots / iterations * (iterations + 1) <= CS_MAX_SLOTS &&
           draft->side_exit_count / iterations * (iterations + 1) <= CS_MAX_CONDITIONALS;
}

/* Puts a guard before the block's code, and returns its size. */
static unsigned add_guard(struct draft *draft, const struct cs_guard *guard, const uint8_t *bytes,
                          unsigned byte_count, unsigned phase, uint8_t *out) {
    unsigned size = cs_write_guard(guard, bytes, byte_count, phase, out);
    int32_t distance = guard->if_same.size + draft->code_size;
    memcpy(out + size - guard->if_same.size - 4, &distance, 4);
    emit(draft, guard->if_changed.code, guard->if_changed.size);
    for (struct cs_exit *exit = draft->exits; exit < draft->exits + draft->exit_count; exit++) {
        exit->jump_at += exit->jump_at ? size : 0;
        for (unsigned i = 0; i < 2 && exit->id_at[i]; i++)
            exit->id_at[i] += size;
    }
    return size;
}

static int32_t pack(struct draft *draft, const struct cs_snippets *snippets, struct side_exit last,
                    const struct cs_block_key *key, const uint8_t *bytes, unsigned byte_count,
                    uint8_t *out) {
    add_exit(draft, snippets, last);
    for (unsigned i = 0; i < draft->side_exit_count; i++) {
        unsigned jump_end = draft->side_exits[i].jump_end;
        memcpy(draft->code + jump_end - 4, &(int32_t){draft->code_size - jump_end}, 4);
        add_exit(draft, snippets, draft->side_exits[i]);
    }
    draft->returned.target = byte_count; /* A call is its block's last instruction. */
    if (draft->returned.jump_at)
        draft->exits[draft->exit_count++] = draft->returned;
    unsigned exits_size = draft->exit_count * sizeof *draft->exits;
    struct cs_block block = {.bytes_at = sizeof block + exits_size + draft->steps_size,
                             .byte_count = byte_count,
                             .instruction_count = draft->instruction_count,
                             .exit_count = draft->exit_count};
    memcpy(&block.key, key, sizeof *key);
    block.code_at = block.bytes_at + byte_count;
    if ((key->variant & (CS_CHANGEABLE | CS_RESTARTABLE)) == CS_CHANGEABLE)
        block.first_instruction =
            add_guard(draft, &snippets->guard, bytes, byte_count, key->phase, out + block.code_at);
    block.code_size = block.first_instruction + draft->code_size;
    block.size = (block.code_at + block.code_size + 7) & -8;
    memset(out + block.size - 8, 0, 8);
    memcpy(out, &block, sizeof block);
    memcpy(out + sizeof block, draft->exits, exits_size);
    memcpy(out + sizeof block + exits_size, draft->steps, draft->steps_size);
    memcpy(out + block.bytes_at, bytes, byte_count);
    memcpy(out + block.code_at + block.first_instruction, draft->code, draft->code_size);
    return block.size;
}

CS_EXPORT int32_t cs_assemble(struct cs_assembler *assembler, const struct cs_block_key *key,
                              const uint8_t *bytes, unsigned size, unsigned limit, void *out) {
    struct draft *draft = &assembler->draft;
    memset(draft, 0, offsetof(struct draft, exits));
    unsigned offset = 0, byte_count = 0, iterations = 0;
    enum cs_exit_kind kind = CS_EXIT_ONWARD;
    enum cs_ending ending = CS_ENDS_DIRECT;
    int64_t target = 0;
    while (draft->instruction_count < CS_MAX_INSTRUCTIONS) {
        unsigned end = draft->instruction_count && limit < size ? limit : size;
        if (draft->instruction_count && offset >= end)
            break;
        const struct known *known = cs_find_form(&assembler->forms, bytes + offset, size - offset);
        if (!known)
            return -1 - (int32_t)offset;
        const struct cs_encoding *encoding = &known->encoding;
        const struct cs_form *form = form_of(known);
        if (offset + encoding->length > end || form->flow >= CS_FLOW_RUNTIME_EXIT ||
            draft->slots + form->slot_count > CS_MAX_SLOTS) {
            if (!draft->instruction_count)
                return -1;
            break;
        }
        struct cs_step *step = add_instruction(draft, known, bytes + offset);
        const uint8_t *constants = bytes + offset + encoding->head_size;
        target = offset += encoding->length;
        byte_count = offset > byte_count ? offset : byte_count;

        if (form->flow == CS_FLOW_NEXT)
            continue;
        if (form->flow == CS_FLOW_INDIRECT || form->flow == CS_FLOW_RETURN) {
            kind = CS_EXIT_INDIRECT;
            ending = form->flow == CS_FLOW_RETURN ? CS_ENDS_RETURN : CS_ENDS_INDIRECT;
            break;
        }
        if (form->flow != CS_FLOW_CONDITIONAL && form->flow != CS_FLOW_DIRECT) {
            draft->is_dynamic |= form->flow == CS_FLOW_DYNAMIC;
            if (form->flow == CS_FLOW_COUNTS_ELEMENTS) {
                struct cs_exit *counter = &draft->exits[draft->exit_count++];
                *counter = exit_here(draft, CS_EXIT_ELEMENTS, 0).exit;
                counter->id_at[0] = draft->code_size - form->counter_from_end;
            }
            if (form->flow == CS_FLOW_LAST || key->variant & CS_CHANGEABLE)
                break;
            continue;
        }
        int64_t taken = offset + signed_at(constants, encoding->length - encoding->head_size);
        if (form->flow == CS_FLOW_CONDITIONAL) {
            struct side_exit *side = &draft->side_exits[draft->side_exit_count++];
            if (taken > offset - encoding->length || step->code_size != NEAR_CONDITIONAL_BYTES) {
                *side = exit_here(draft, CS_EXIT_TAKEN, taken);
                if (draft->side_exit_count == CS_MAX_CONDITIONALS)
                    break;
                continue;
            }
            /* A backward branch is usually taken, so it is the other way that leaves the line. */
            draft->code[draft->code_size - 5] ^= 1; /* the opposite condition */
            *side = exit_here(draft, CS_EXIT_ONWARD, offset);
            if (!taken && offset <= limit && fits_again(draft, ++iterations)) {
                step->flags |= CS_LOOPS_BACK;
                offset = 0;
                continue;
            }
        }
        kind = CS_EXIT_TAKEN;
        target = taken;
        break;
    }
    struct side_exit last = exit_here(draft, kind, target);
    last.ending = ending;
    return pack(draft, &assembler->snippets, last, key, bytes, byte_count, out);
}
