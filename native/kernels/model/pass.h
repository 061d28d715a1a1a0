/* What all passes share. */
#pragma once
#include "model.h"
#include "simd.h"

/* The passes take this by value, and are compiled again with the common values as constants. */
struct setting {
    /* The machine has the default line size and capacity, and each of a core's own caches and TLBs
     * has a power of two of sets. */
    bool has_default_geometry;
    bool is_fast_path; /* that, with no detailed events or origins */
    unsigned line_shift, capacity;
    unsigned fill_window; /* 0 unless the run is detailed */
    bool is_multicore;     /* other cores may hold the lines */
    bool keeps_origins;
};

#define FAST_SETTING(is_multicore)                                                                 \
    ((struct setting){true, true, USUAL_LINE_SHIFT, USUAL_CAPACITY, 0, is_multicore, false})

/* What never changes, and so may be read in any lane. */
INLINE struct setting geometry_of(const struct hierarchy *model, bool has_default_geometry) {
    return (struct setting){
        .has_default_geometry = has_default_geometry,
        .line_shift = has_default_geometry ? USUAL_LINE_SHIFT : model->machine.line_shift,
        .capacity = has_default_geometry ? USUAL_CAPACITY : model->capacity,
    };
}

INLINE struct setting setting_of(const struct hierarchy *model, const struct lookups *lookups,
                                 bool has_default_geometry) {
    struct setting setting = geometry_of(model, has_default_geometry);
    setting.fill_window = model->is_detailed ? model->machine.fill_window : 0;
    setting.is_multicore = model->directory.visitors;
    setting.keeps_origins = lookups->keeps_origins;
    return setting;
}

/* Makes `call`, with `setting` defined for requests with these `lookups` (see request_batch). */
#define WITH_SETTING(model, lookups, call)                                                         \
    do {                                                                                           \
        if (LIKELY(!(lookups) && !(model)->directory.visitors)) {                                  \
            struct setting setting = FAST_SETTING(false);                                          \
            call;                                                                                  \
        } else if (!(lookups)) {                                                                   \
            struct setting setting = FAST_SETTING(true);                                           \
            call;                                                                                  \
        } else if ((model)->has_default_geometry) {                                                \
            struct setting setting = setting_of(model, lookups, true);                             \
            call;                                                                                  \
        } else {                                                                                   \
            struct setting setting = setting_of(model, lookups, false);                            \
            call;                                                                                  \
        }                                                                                          \
    } while (0)

/* The same with the `stride` of `sets` too, which is a constant for the common sizes of a set. */
#define WITH_STRIDE(model, lookups, sets, call)                                                    \
    WITH_SETTING(                                                                                  \
        model, lookups, if (setting.has_default_geometry && (sets).stride == 8) {                  \
            enum { stride = 8 };                                                                   \
            call;                                                                                  \
        } else if (setting.has_default_geometry && (sets).stride == 16) {                          \
            enum { stride = 16 };                                                                  \
            call;                                                                                  \
        } else {                                                                                   \
            unsigned stride = (sets).stride;                                                       \
            call;                                                                                  \
        })

/* The first slot of a name's set, in a core's own cache or TLB. */
INLINE size_t start_of(const struct sets *sets, struct setting setting, unsigned stride,
                       uint64_t name) {
    return stride *
           (setting.has_default_geometry ? name >> NAME_SHIFT & sets->last : set_of(sets, name));
}

/* A request is an entry, which has the name and the state to add, and then a reason. The fast path
 * needs only the kind, which fits in the entry. */
enum { KIND_SHIFT = WRITER_SHIFT };

INLINE size_t request_words(struct setting setting) { return setting.is_fast_path ? 1 : 2; }

/* Returns where the next goes. */
INLINE uint64_t *put_request(uint64_t *at, struct setting setting, uint64_t entry, reason why) {
    at[0] = entry | (setting.is_fast_path ? kind_in(why) << KIND_SHIFT : 0);
    if (!setting.is_fast_path)
        at[1] = why;
    return at + request_words(setting);
}

INLINE uint64_t entry_at(const uint64_t *request, struct setting setting) {
    return setting.is_fast_path ? *request & ~(uint64_t)WRITER : *request;
}

INLINE reason reason_at(const uint64_t *request, struct setting setting) {
    return setting.is_fast_path ? (*request & WRITER) >> KIND_SHIFT : request[1];
}
