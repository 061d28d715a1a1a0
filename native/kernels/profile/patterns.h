/* How hot instructions behave: the steps between their addresses, how much of each line they use,
 * and what they wait for. Findings tell the causes of stalls apart by these (docs/findings.md).
 *
 * They come from short windows of each thread's trace. Those are chosen by the number of the
 * record, so they repeat from run to run. */
#pragma once
#include "call_tracker.h"
#include "timing/steps.h"

enum { PATTERN_LINE_BYTES = 64 };

/* What the windows showed of one place. */
struct pattern {
    uint32_t place;
    uint32_t loop; /* the first place of a loop of one basic block that it ran in, or NO_PLACE */
    uint8_t work, branch, classes, flops; /* of struct step and cs_facts */
    uint8_t access_bytes;
    bool only_prefetches;
    uint64_t executions;
    uint64_t chain_ticks; /* how far it lengthened the longest chain of dependent instructions */

    /* Steps from one of its addresses to the next: all, those of 0, and those equal to `stride`. */
    uint64_t steps, zero_steps, stride_steps;
    int64_t stride;
    uint64_t stride_votes;
    /* Other steps: all, and those that are no multiple of it, as to a matrix's next column. */
    uint64_t restarts, shifted_restarts;
    uint64_t last_address;

    /* Accesses; those to a line that no recent one touched; and those of them whose address came
     * from a chain of such loads. */
    uint64_t accesses, new_lines, chased_lines;
    uint64_t used_bytes; /* of its new lines, by any instruction, while they stayed recent */
    /* Accesses to a line of which another thread wrote the same bytes, or only others. */
    uint64_t true_shares, false_shares;
};

struct patterns {
    struct pattern *items; /* the first stands for none */
    size_t count, capacity;
    uint32_t *numbers; /* by place; 0 for none */
    size_t number_count;
    struct cs_core core;
    struct forms forms;
    struct written_line *written; /* NULL unless it is switched on */
};

/* One thread's progress. It begins as zeros. */
struct pattern_sampler {
    uint64_t records, window_end, window_count;
    struct pattern_window *window; /* NULL between two */
};

/* Switches zeroed `patterns` on. */
CS_EXPORT void cs_patterns_init(struct patterns *patterns, const struct cs_core *core,
                                cs_describe_execution *describe);
void cs_patterns_deinit(struct patterns *patterns);
/* For the tracker's latest batch. */
void cs_patterns_sample(struct patterns *patterns, struct pattern_sampler *sampler,
                        const struct call_tracker *tracker);
void cs_patterns_end_code(struct code_info *code);
void cs_pattern_sampler_deinit(struct pattern_sampler *sampler);
