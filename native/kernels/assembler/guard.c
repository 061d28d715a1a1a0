/* Compares changeable code with what was translated. Every read is aligned, since a program may
 * have turned alignment checks on. */
#include <string.h>

#include "assembler.h"

enum { SHORT_JNE = 0x75, NEAR_JNE = 0x85, JUMPS_IN_REACH = 9, LONGEST_COMPARISON = 11 };

_Static_assert(JUMPS_IN_REACH * (LONGEST_COMPARISON + 2) + 8 <= INT8_MAX, "a short jump");
_Static_assert((CS_BLOCK_BYTES / 4 + 4) * (LONGEST_COMPARISON + 2) + sizeof(struct cs_guard) <
                   CS_MAX_GUARD_SIZE,
               "a guard may not fit");

static uint8_t *put(uint8_t *at, const void *code, unsigned size) {
    return (uint8_t *)memcpy(at, code, size) + size;
}

/* cmp [r10 + offset], with `width` bytes of `value` */
static uint8_t *put_comparison(uint8_t *at, int32_t offset, const uint8_t *value, unsigned width) {
    bool is_near = offset <= INT8_MAX;
    uint8_t code[] = {0x66, 0x41, width == 1 ? 0x80 : 0x81, is_near ? 0x7a : 0xba};
    at = put(at, code + (width != 2), sizeof code - (width != 2));
    return put(put(at, &offset, is_near ? 1 : 4), value, width);
}

/* A difference leads from one `jne` to a later one, so that all but the last can be short. */
unsigned cs_write_guard(const struct cs_guard *guard, const uint8_t *bytes, unsigned size,
                        unsigned phase, void *out) {
    uint8_t *at = put(out, guard->begin.code, guard->begin.size), *jump_ends[JUMPS_IN_REACH];
    for (unsigned offset = 0, jumps = 0;;) {
        unsigned width = 4;
        while (width > size - offset || (phase + offset) % width)
            width /= 2;
        at = put_comparison(at, offset, bytes + offset, width);
        bool is_last = (offset += width) >= size;
        if (is_last)
            at = cs_put_nops(at, -(at - (uint8_t *)out + 6 + guard->if_same.size) & 7);
        if (is_last || jumps == JUMPS_IN_REACH)
            for (; jumps; jumps--)
                jump_ends[jumps - 1][-1] = at - jump_ends[jumps - 1];
        if (is_last)
            break;
        at = jump_ends[jumps++] = put(at, (uint8_t[]){SHORT_JNE, 0}, 2);
    }
    at = put(at, (uint8_t[]){0x0f, NEAR_JNE, 0, 0, 0, 0}, 6);
    return put(at, guard->if_same.code, guard->if_same.size) - (uint8_t *)out;
}
