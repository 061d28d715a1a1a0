#include "python_profile.h"

#include <stdlib.h>

#include "allocate.h"

enum { MIXED_COLLECTOR = 2 * COLLECTOR, FIRST_PYTHON_WITH_JIT = 13 };

static uint32_t add_part(struct python_profile *profile, struct line_part part) {
    size_t number = profile->by_part.count;
    CS_GROW(profile->parts, profile->part_capacity, number + 1);
    profile->parts[number] = part;
    cs_rows_extend(&profile->by_part, number + 1);
    return number;
}

void cs_python_profile_init(struct python_profile *profile, struct row_shape shape,
                            size_t free_nodes) {
    cs_call_graph_init(&profile->graph, shape, free_nodes);
    cs_pairs_init(&profile->part_numbers);
    profile->by_part.shape = shape;
    add_part(profile, (struct line_part){0});
}

void cs_python_profile_deinit(struct python_profile *profile) {
    cs_call_graph_deinit(&profile->graph);
    cs_pairs_deinit(&profile->part_numbers);
    free(profile->parts);
    cs_rows_deinit(&profile->by_part);
}

void cs_mixed_stack_init(struct mixed_stack *stack, const struct python_profile *profile) {
    *stack = (struct mixed_stack){.frames = cs_allocate(sizeof *stack->frames), .capacity = 1};
    stack->frames[0] = (struct mixed_frame){.native_depth = 1, .python_depth = 1};
    cs_counted_init(&stack->counted, profile->by_part.shape);
    cs_open_calls_init(&stack->calls, &profile->graph);
}

void cs_mixed_stack_deinit(struct mixed_stack *stack) {
    cs_open_calls_deinit(&stack->calls);
    free(stack->frames);
    free(stack->is_calling.items);
    cs_rows_deinit(&stack->counted.row);
}

static __attribute__((noinline)) uint32_t find_part(struct python_profile *profile, uint64_t key,
                                                    struct line_part part) {
    uint32_t number = pairs_get(&profile->part_numbers, key, 0);
    if (!number)
        cs_pairs_put(&profile->part_numbers, key, 0, number = add_part(profile, part));
    return number;
}

static inline uint32_t part_of(struct python_profile *profile, uint32_t line, enum line_share share,
                               uint32_t function) {
    if (!line)
        return 0;
    uint64_t key = (uint64_t)function << 32 | (line * LINE_SHARES + share);
    struct recent_lookup *recent = recent_lookup(profile->recent_parts, key);
    if (__builtin_expect(recent->key != key, 0))
        *recent = (struct recent_lookup){
            key, find_part(profile, key, (struct line_part){line, share, function}), 0};
    return recent->value;
}

static struct mixed_frame *top_of(const struct mixed_stack *stack) {
    return &stack->frames[stack->calls.depth - 1];
}

static void push(struct python_profile *profile, struct mixed_stack *stack,
                 const struct running_totals *now, struct mixed_frame frame, uint32_t caller_line,
                 uint32_t function, bool is_call) {
    uint32_t caller = top_of(stack)->function;
    uint32_t site = caller & IS_NATIVE ? caller : 2 * caller_line;
    CS_GROW(stack->frames, stack->capacity, stack->calls.depth + 1);
    stack->frames[stack->calls.depth] = frame;
    call_graph_update(&profile->graph, &stack->calls, now);
    call_graph_push(&profile->graph, &stack->calls, now, site, function, is_call,
                    2 * frame.caller_line);
}

static void push_python(struct python_profile *profile, struct mixed_stack *stack,
                        const struct python_stack *python, size_t index,
                        const struct running_totals *now) {
    const struct python_frame *frame = &python->frames[index];
    uint32_t line = frame[-1].line;
    struct mixed_frame mixed = {frame->native_depth, index + 1, 0, 0};
    if (line && !flags_test_and_set(&stack->is_calling, line))
        mixed.caller_line = line;
    push(profile, stack, now, mixed, line, 2 * frame->code.body->function, frame->is_call);
}

static void push_native(struct python_profile *profile, struct mixed_stack *stack,
                        struct call_tracker *tracker, const struct tracked_thread *thread,
                        size_t index, const struct running_totals *now) {
    const struct frame *frame = &thread->native.frames[index];
    struct function *functions = tracker->symbol_map.functions;
    struct mixed_frame top = *top_of(stack);
    if (frame->role == GC_TRAVERSAL && functions[frame[-1].function].kind == INTERPRETER_FUNCTION)
        functions[frame[-1].function].kind = COLLECTOR_FUNCTION;
    if (frame->role == GENERATED && frame[-1].role == BYTECODE_LOOP &&
        thread->python.process->version >= FIRST_PYTHON_WITH_JIT)
        profile->has_run_jit_code = true;
    enum function_kind kind = functions[frame->function].kind;
    if (kind == INTERPRETER_FUNCTION || top.python_depth == 1 || top.function == MIXED_COLLECTOR ||
        frame->role == STUB)
        return;
    uint32_t function =
        kind == COLLECTOR_FUNCTION ? MIXED_COLLECTOR : 2 * frame->function + IS_NATIVE;
    push(profile, stack, now, (struct mixed_frame){index + 1, top.python_depth, function, 0},
         thread->python.frames[top.python_depth - 1].line, function, !frame->is_resumed);
}

static void pop(struct python_profile *profile, struct mixed_stack *stack,
                const struct running_totals *now) {
    uint32_t line = top_of(stack)->caller_line;
    if (line)
        stack->is_calling.items[line] = false;
    call_graph_update(&profile->graph, &stack->calls, now);
    call_graph_pop(&profile->graph, &stack->calls, now);
}

void cs_mixed_stack_update(struct python_profile *profile, struct mixed_stack *stack,
                           struct call_tracker *tracker, const struct tracked_thread *thread,
                           const struct running_totals *now) {
    begin_change(&stack->counted, now);
    add_change(&profile->by_part, stack->own_part, &stack->counted);
    add_change(&profile->by_part, stack->folded_part, &stack->counted);
    if (stack->nested_part)
        add_change(&profile->by_part, stack->nested_part, &stack->counted);
    end_change(&stack->counted, now);

    const struct shadow_stack *native = &thread->native;
    const struct python_stack *python = &thread->python;
    while (top_of(stack)->native_depth > native->unchanged ||
           top_of(stack)->python_depth > python->unchanged)
        pop(profile, stack, now);
    size_t next_native = native->unchanged;
    for (size_t i = top_of(stack)->python_depth; i < python->depth; i++) {
        for (; next_native < python->frames[i].native_depth; next_native++)
            push_native(profile, stack, tracker, thread, next_native, now);
        push_python(profile, stack, python, i, now);
    }
    for (; next_native < native->depth; next_native++)
        push_native(profile, stack, tracker, thread, next_native, now);

    const struct python_frame *frame = top_python_frame(python);
    uint32_t line = stack->line = frame->line, function = top_of(stack)->function;
    bool is_calling = line < stack->is_calling.count && stack->is_calling.items[line];
    stack->own_part = part_of(profile, line, OWN_SHARE, function);
    stack->folded_part =
        part_of(profile, owner_of(frame) ? owner_of(frame) : line, FOLDED_SHARE, function);
    stack->nested_part = part_of(profile, is_calling ? line : 0, NESTED_SHARE, 0);
}
