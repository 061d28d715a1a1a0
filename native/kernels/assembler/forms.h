/* The forms that an assembler knows, by the first bytes of their instructions. */
#pragma once
#include "assembler.h"

enum { FORM_BUCKET_BITS = 16 };

typedef unsigned __int128 form_key; /* a kind, and then bytes */

struct known {
    form_key key;
    struct known *next, *older; /* in its bucket, and of all */
    struct cs_encoding encoding;
    _Alignas(int32_t) uint8_t form[];
};

struct known_forms {
    struct known *newest, *buckets[1 << FORM_BUCKET_BITS];
    uint16_t head_sizes[256][256]; /* by the first two bytes: a bit for each size that a head has */
};

static inline const struct cs_form *form_of(const struct known *known) {
    return (const struct cs_form *)known->form;
}

static inline const uint8_t *before_of(const struct cs_form *form) {
    return (const uint8_t *)(form + 1) + form->step_size;
}

void cs_learn_form(struct known_forms *forms, const struct cs_encoding *encoding,
                   const struct cs_form *form, unsigned form_size);
/* Of the instruction that `bytes` begin with; NULL if the translator must examine it. */
const struct known *cs_find_form(struct known_forms *forms, const uint8_t *bytes, unsigned size);
void cs_forget_forms(struct known_forms *forms);
