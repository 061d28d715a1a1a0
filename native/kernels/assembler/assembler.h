/* Puts x86-64 blocks together from the forms of their instructions. A cold start translates a
 * million instructions, so the translator (x86_64/translator.py) examines only one whose form is
 * new to forms.c, and this does all that is done for each. */
#pragma once
#include "block.h"
#include "export.h"

enum {
    CS_MAX_SLOTS = 31, /* in one record, after its header */
    CS_MAX_GUARD_SIZE = 1 << 10,
    CS_MAX_BLOCK_SIZE = 18 << 10,
};

/* What the block must do after an instruction. */
enum cs_flow {
    CS_FLOW_NEXT,
    CS_FLOW_DYNAMIC,         /* its record is */
    CS_FLOW_COUNTS_ELEMENTS, /* its code has a counter of its own */
    CS_FLOW_CONDITIONAL,     /* its code ends with the displacement of the taken jump */
    CS_FLOW_DIRECT,
    CS_FLOW_INDIRECT,
    CS_FLOW_RETURN, /* that pops only its address, and so may pair with a call */
    CS_FLOW_LAST,
    CS_FLOW_RUNTIME_EXIT, /* a block of its own, which is not the assembler's to make */
};

/* Which other instructions a form says something about. With a ModRM byte and either of the last
 * two, its code is the instruction itself, after any that records its address in one slot. */
enum cs_independence {
    CS_ONLY_THESE_OPERANDS,
    CS_ANY_ADDRESS, /* or r/m register: all else is the same, as is that code for any operation */
    CS_ANY_ADDRESS_AND_REGISTER,
};

/* See `Form` in x86_64/forms.py. In memory it is followed by its step, `before`, `after`, and the
 * lists `slot_at` and `operand_at`. */
struct cs_form {
    int32_t displacement_change;
    uint16_t step_size, displacement_at;
    uint8_t before_size, after_size, slot_at_count, operand_at_count;
    uint8_t flow; /* enum cs_flow */
    uint8_t keep_from, slot_count;
    uint8_t counter_from_end; /* CS_FLOW_COUNTS_ELEMENTS: locates the counter's displacement */
    /* A call's CS_EXIT_RETURNED: its `jump_at`, or 0 if it has none, and its `id_at`. */
    uint8_t return_jump_at, return_address_at;
    uint8_t independence; /* enum cs_independence */
};

/* All the instructions that begin with `head`. The rest is a displacement, an immediate value, or
 * a direct branch's distance. With an impossible length, `head` is the last bytes that there are,
 * and they cut an instruction short. */
struct cs_encoding {
    uint8_t head[CS_LONGEST_INSTRUCTION];
    uint8_t head_size, length;
    uint8_t displacement_at, displacement_size;
    uint8_t displacement_scale; /* EVEX counts a short one in operands */
};

/* A few instructions, with the places that take a path's id (or 0). */
struct cs_snippet {
    uint8_t size, id_at[2];
    uint8_t code[61];
};

enum cs_ending { CS_ENDS_DIRECT, CS_ENDS_INDIRECT, CS_ENDS_RETURN, CS_ENDINGS };

/* For code that can change unseen, which is compared with its original on each entry. */
struct cs_guard {
    struct cs_snippet begin; /* It points r10 at the program's code, and saves the flags. */
    struct cs_snippet if_same, if_changed;
};

/* What the assembler adds to a block's instructions. */
struct cs_snippets {
    /* What an exit runs, by whether its record is dynamic and by its slots. A direct exit's jump is
     * left out. */
    struct cs_snippet endings[CS_ENDINGS][2][CS_MAX_SLOTS + 1];
    struct cs_guard guard;
};

/* Writes the guard of `size` bytes of code whose address is `phase` modulo 4. It is a whole number
 * of words, and ends with `if_same`. Just before that is the displacement of the jump that the
 * caller must lead to `if_changed`. Returns its size. */
CS_EXPORT unsigned cs_write_guard(const struct cs_guard *guard, const uint8_t *bytes, unsigned size,
                                  unsigned phase, void *out);

/* Up to 7 bytes, in the forms that Intel's manual recommends. Returns their end. */
static inline uint8_t *cs_put_nops(uint8_t *at, unsigned size) {
    static const char nops[][8] = {"",
                                   "\x90",
                                   "\x66\x90",
                                   "\x0f\x1f",
                                   "\x0f\x1f\x40",
                                   "\x0f\x1f\x44",
                                   "\x66\x0f\x1f\x44",
                                   "\x0f\x1f\x80"};
    return (uint8_t *)__builtin_memcpy(at, nops[size], size) + size;
}

struct cs_assembler;

/* Writes a block of at most CS_MAX_BLOCK_SIZE bytes to `out`, and returns its size. No instruction
 * but the first reaches past `limit`. If the form of the instruction at offset n is not known, or
 * that is the first and is cut short or a runtime exit, the result is -1 - n. A block of an rseq
 * section is left without a guard. */
CS_EXPORT int32_t cs_assemble(struct cs_assembler *assembler, const struct cs_block_key *key,
                              const uint8_t *bytes, unsigned size, unsigned limit, void *out);
