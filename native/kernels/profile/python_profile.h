/* Counts by Python line, function and mixed call stack.
 *
 * A mixed stack has the Python frames, and above each the native functions that it calls outside
 * the interpreter's own object. The interpreter's functions are hidden: their counts go to the
 * frame below. The garbage collector is one frame, whatever it calls.
 *
 * Nothing is counted here while a thread has no Python frame. */
#pragma once
#include "call_graph.h"
#include "call_tracker.h"

/* In the mixed call graph, a function is a Python function, or a native one, times 2, plus this. A
 * site is a Python line, or else the native caller, in the same way. The outermost call of a
 * Python function from a line counts for that site too. */
enum { IS_NATIVE = 1 };

enum line_share {
    OWN_SHARE,    /* the line is the top Python frame's */
    FOLDED_SHARE, /* it owns that frame; or the frame has no owner, and it is its line */
    NESTED_SHARE, /* it is the top frame's, and also that of a frame further down */
    LINE_SHARES,
};

/* A row of counts of a line. */
struct line_part {
    uint32_t line, share;
    uint32_t function; /* the mixed stack's top, if that is no Python frame; else 0 */
};

struct python_profile {
    struct call_graph graph;
    struct line_part *parts; /* the first takes what is to go nowhere */
    size_t part_capacity;
    struct count_rows by_part;
    struct pair_table part_numbers;
    bool has_run_jit_code;
    struct recent_lookup recent_parts[1 << RECENT_BITS];
};

struct mixed_stack {
    struct open_calls calls;
    struct mixed_frame {
        uint32_t native_depth, python_depth; /* of the two stacks, up to this frame */
        uint32_t function;                   /* as in line_part */
        uint32_t caller_line; /* of a Python frame; 0 if that line is also further down */
    } *frames;                /* as many as `calls` has */
    size_t capacity;
    struct flags is_calling; /* by line */
    uint32_t line;           /* the top Python frame's, as the parts below have it */
    uint32_t own_part, folded_part, nested_part; /* The last is 0 unless `line` is calling. */
    struct counted counted;                      /* as far as the parts have them */
};

void cs_python_profile_init(struct python_profile *profile, struct row_shape shape,
                            size_t free_nodes);
void cs_python_profile_deinit(struct python_profile *profile);
void cs_mixed_stack_init(struct mixed_stack *stack, const struct python_profile *profile);
void cs_mixed_stack_deinit(struct mixed_stack *stack);

/* Brings the mixed stack into line with the thread's two. */
void cs_mixed_stack_update(struct python_profile *profile, struct mixed_stack *stack,
                           struct call_tracker *tracker, const struct tracked_thread *thread,
                           const struct running_totals *now);

/* After enter_span: whether that could change anything. */
static inline bool mixed_stack_is_stale(const struct mixed_stack *stack,
                                        const struct call_tracker *tracker,
                                        const struct tracked_thread *thread) {
    const struct shadow_stack *native = &thread->native;
    const struct python_stack *python = &thread->python;
    const struct mixed_frame *top = &stack->frames[stack->calls.depth - 1];
    const struct frame *frame = top_frame(native);
    /* One branch is cheaper than six that are hard to predict. */
    bool is_visible = (tracker->symbol_map.functions[frame->function].kind !=
                       INTERPRETER_FUNCTION) | (frame->role == GC_TRAVERSAL);
    return (top_python_frame(python)->line != stack->line) |
           (top->python_depth > python->unchanged) | (python->depth > python->unchanged) |
           (top->native_depth > native->unchanged) |
           ((python->depth > 1) & (native->depth - native->unchanged > !is_visible));
}
