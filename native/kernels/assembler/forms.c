/* A large program has tens of thousands of forms, but most are one of some hundred operations on
 * one of a thousand addresses. So where a form has independent parts (enum cs_independence), those
 * are kept too, and a new form is put together from the operation of one and the address of
 * another. */
#include "forms.h"

#include <stdlib.h>
#include <string.h>

#include "allocate.h"

enum key_kind { HEAD = 1, CUT_SHORT, OPERATION, OPERATION_ON_ANY_REGISTER, ADDRESS };
enum { REX_B = 1, REX_X = 2, REX_R = 4, STACK_POINTER = 4, NO_BASE = 5, REGISTER_MODE = 3 };

static struct known **bucket_of(struct known_forms *forms, form_key key) {
    uint64_t hash = (uint64_t)(key ^ key >> 61) * 0x9e3779b97f4a7c15;
    return &forms->buckets[hash >> (64 - FORM_BUCKET_BITS)];
}

static const struct known *look_up(struct known_forms *forms, form_key key) {
    const struct known *known = *bucket_of(forms, key);
    while (known && known->key != key)
        known = known->next;
    return known;
}

static form_key key_of(enum key_kind kind, const uint8_t *bytes, unsigned size) {
    form_key key = kind;
    for (unsigned i = 0; i < size; i++)
        key = key << 8 | bytes[i];
    return key;
}

/* The caller writes the form. */
static struct known *add(struct known_forms *forms, form_key key,
                         const struct cs_encoding *encoding, unsigned form_size) {
    struct known *known = cs_allocate(sizeof *known + form_size);
    *known = (struct known){key, *bucket_of(forms, key), forms->newest, *encoding};
    for (unsigned second = 0; second < 256 && encoding->head_size == 1; second++)
        forms->head_sizes[encoding->head[0]][second] |= 1 << 1;
    forms->head_sizes[encoding->head[0]][encoding->head[1]] |= 1 << encoding->head_size;
    return *bucket_of(forms, key) = forms->newest = known;
}

/* The keys of an instruction's parts, if it has a ModRM byte. */
struct parts {
    form_key operations[2]; /* by whether any register will do; 0 where none can */
    form_key address;       /* for an operation that does not record it; else this plus 1 */
    unsigned head_size;
};

static bool is_legacy_prefix(uint8_t byte) {
    return memchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte, 11);
}

static bool is_rex(uint8_t byte) { return byte >> 4 == 4; }

/* The translator keeps r10 and r11 for itself. */
static bool is_ours(unsigned low_bits, bool is_extended) {
    return is_extended && low_bits / 2 == 1;
}

static bool split(const uint8_t *instruction, unsigned size, struct parts *parts) {
    enum { MOST_PREFIXES = 3, LONGEST_HEAD = MOST_PREFIXES + 6 };
    uint8_t bytes[LONGEST_HEAD] = {0}, *at = bytes, no_rex = 0;
    memcpy(bytes, instruction, size < sizeof bytes ? size : sizeof bytes);
    while (at < bytes + MOST_PREFIXES && is_legacy_prefix(*at))
        at++;
    uint8_t *rex_byte = is_rex(*at) ? at++ : &no_rex, rex = *rex_byte;
    if (is_legacy_prefix(*at) || is_rex(*at))
        return false;
    at += *at != 0x0f ? 1 : at[1] == 0x38 || at[1] == 0x3a ? 3 : 2;

    unsigned mode = *at >> 6, reg = *at >> 3 & 7, rm = *at & 7;
    bool has_sib = mode != REGISTER_MODE && rm == STACK_POINTER;
    unsigned sib = has_sib ? at[1] : 0, base = has_sib ? sib & 7 : rm;
    parts->head_size = at - bytes + 1 + has_sib;
    bool is_pc_relative = !mode && rm == NO_BASE;
    if (parts->head_size > size || is_pc_relative || is_ours(base, rex & REX_B) ||
        is_ours(sib >> 3 & 7, rex & REX_X))
        return false;
    parts->address = key_of(ADDRESS, (uint8_t[]){rex & (REX_X | REX_B), mode, rm, sib, 0}, 5);

    /* What an operation does may depend on whether its operand is memory, and the stack. */
    bool is_on_stack = has_sib && base == STACK_POINTER && !(rex & REX_B);
    *rex_byte &= ~(REX_X | REX_B);
    *at = (mode == REGISTER_MODE) << 6 | reg << 3 | is_on_stack;
    parts->operations[false] = key_of(OPERATION, bytes, at + 1 - bytes);
    *rex_byte &= ~REX_R;
    *at &= ~(7 << 3);
    parts->operations[true] =
        is_ours(reg, rex & REX_R) ? 0 : key_of(OPERATION_ON_ANY_REGISTER, bytes, at + 1 - bytes);
    return true;
}

void cs_learn_form(struct known_forms *forms, const struct cs_encoding *encoding,
                   const struct cs_form *form, unsigned form_size) {
    enum key_kind kind = encoding->length > CS_LONGEST_INSTRUCTION ? CUT_SHORT : HEAD;
    form_key keys[3] = {key_of(kind, encoding->head, encoding->head_size)};
    struct parts parts;
    if (form->independence && split(encoding->head, encoding->head_size, &parts)) {
        keys[1] = parts.operations[form->independence == CS_ANY_ADDRESS_AND_REGISTER];
        keys[2] = parts.address + (form->before_size > 0);
    }
    for (unsigned i = 0; i < 3; i++)
        if (keys[i] && !look_up(forms, keys[i]))
            memcpy(add(forms, keys[i], encoding, form_size)->form, form, form_size);
}

static unsigned immediate_size(const struct cs_encoding *encoding) {
    return encoding->length - encoding->head_size - encoding->displacement_size;
}

static const struct known *put_together(struct known_forms *forms, const uint8_t *bytes,
                                        unsigned size) {
    struct parts parts;
    if (!split(bytes, size, &parts))
        return NULL;
    const struct known *operation = look_up(forms, parts.operations[true]);
    operation = operation ? operation : look_up(forms, parts.operations[false]);
    const struct known *address =
        operation ? look_up(forms, parts.address + (form_of(operation)->before_size > 0)) : NULL;
    if (!address)
        return NULL;
    struct cs_encoding encoding = address->encoding;
    memcpy(encoding.head, bytes, encoding.head_size = parts.head_size);
    encoding.displacement_at = parts.head_size;
    encoding.length =
        parts.head_size + encoding.displacement_size + immediate_size(&operation->encoding);
    if (encoding.length > CS_LONGEST_INSTRUCTION)
        return NULL;

    const struct cs_form *recorder = form_of(address);
    unsigned front = sizeof *recorder + form_of(operation)->step_size;
    unsigned back = recorder->before_size + recorder->slot_at_count;
    struct known *known = add(forms, key_of(HEAD, bytes, parts.head_size), &encoding, front + back);
    struct cs_form *form = memcpy(known->form, operation->form, front);
    memcpy(known->form + front, before_of(recorder), back);
    form->before_size = recorder->before_size;
    struct cs_step *step = (struct cs_step *)(form + 1);
    step->facts.length = encoding.length;
    step->code_size = form->before_size + encoding.length;
    return known;
}

/* A head decides an instruction's length, so none is the beginning of another. */
const struct known *cs_find_form(struct known_forms *forms, const uint8_t *bytes, unsigned size) {
    unsigned sizes = size ? forms->head_sizes[bytes[0]][size > 1 ? bytes[1] : 0] : 0;
    const struct known *known = NULL;
    form_key key = HEAD;
    for (unsigned i = 0; i < size && (sizes >>= 1) && !known; i++) {
        key = key << 8 | bytes[i];
        known = sizes & 1 ? look_up(forms, key) : NULL;
    }
    if (!known && size <= CS_LONGEST_INSTRUCTION)
        known = look_up(forms, key_of(CUT_SHORT, bytes, size));
    return known ? known : put_together(forms, bytes, size);
}

void cs_forget_forms(struct known_forms *forms) {
    for (struct known *known = forms->newest, *older; known; known = older) {
        older = known->older;
        free(known);
    }
}
