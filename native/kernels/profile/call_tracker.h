/* Follows the threads through their native and Python functions, for an analysis that says where
 * things happen. It splits a trace into spans, within each of which no stack changes. */
#pragma once
#include "python_stack.h"
#include "shadow_stack.h"

/* The tracker's state for one cs_code. */
struct code_info {
    struct path_info paths[CS_MAX_PATHS];
    struct interpreter_path interpreter_paths[CS_MAX_PATHS];
    uint32_t path_limit; /* above every id that has been described */
    uint32_t *places;    /* of each path's instructions */
    size_t place_count, place_capacity;
    struct sampled_paths *sampled; /* see patterns.h */
    void *own;                     /* the analysis's */
};

/* The tracker's state for one thread. */
struct tracked_thread {
    struct shadow_stack native;
    struct python_stack python;
    /* Those that the last batch ended with; and those before the latest signal. */
    struct small_loads last_loads, interrupted_loads;
    bool last_loads_lead_on; /* no call, return or indirect jump came after them */
    struct tracked_thread *at_spawn; /* a copy for its latest child, which starts later */
    void *own;                       /* the analysis's */
};

struct span {
    uint16_t first;        /* an index into `records`; it lasts up to the next span's */
    uint16_t instructions; /* of the batch, before it */
};

enum { BATCH_RECORDS = 255, MAX_RECORD_WORDS = 128 };
_Static_assert(BATCH_RECORDS * CS_MAX_INSTRUCTIONS <= UINT16_MAX, "span.instructions");

/* Embed this as the first member of an analysis. */
struct call_tracker {
    struct cs_analysis analysis;
    /* Called when a path runs for the first time. */
    void (*on_new_path)(struct call_tracker *, const struct cs_thread *, const struct cs_path *,
                        uint32_t id);
    struct symbol_map symbol_map;
    struct python_frames python;
    struct suspended_frames *suspended;

    /* The latest batch. One more record and one more span mark its end. */
    const struct cs_thread *thread;
    struct code_info *code;
    const uint64_t *records[BATCH_RECORDS + 1];
    struct span spans[BATCH_RECORDS + 1];
    size_t span_count;
    unsigned marks; /* of all its paths */
    /* For each record, at its distance in words from the first: the index of its span, plus 1. */
    uint8_t span_after[BATCH_RECORDS * MAX_RECORD_WORDS];
};

/* `rules` must outlive it. */
void cs_call_tracker_init(struct call_tracker *tracker, const struct cs_symbol_source *source,
                          const struct origin_rule *rules);
void cs_call_tracker_deinit(struct call_tracker *tracker);
/* The analysis passes on every notice: CS_THREAD_STARTED before it deals with it, others after. */
void cs_call_tracker_notify(struct call_tracker *tracker, const struct cs_notice *notice);

/* Makes a batch of the first records of [begin, end), which is not empty, and returns the rest.
 * The analysis then enters and leaves each span, and ends the batch. */
const uint64_t *cs_call_tracker_begin_batch(struct call_tracker *tracker, struct cs_thread *thread,
                                            const uint64_t *begin, const uint64_t *end);
void cs_call_tracker_end_batch(struct call_tracker *tracker);

/* For Python, once the run is over. */
CS_EXPORT const struct symbol_map *cs_call_tracker_symbols(const struct call_tracker *tracker);
CS_EXPORT struct python_frames *cs_call_tracker_python(struct call_tracker *tracker);

/* The slow part of enter_span. */
void cs_call_tracker_find_dispatch(struct call_tracker *tracker, struct tracked_thread *thread,
                                   unsigned first, uint64_t frame);

static inline struct code_info *code_info_of(const struct call_tracker *tracker,
                                             const struct cs_code *code) {
    return code->state[tracker->analysis.analysis_index];
}

static inline struct tracked_thread *tracked(const struct call_tracker *tracker,
                                             const struct cs_thread *thread) {
    return thread->state[tracker->analysis.analysis_index];
}

static inline const struct path_info *path_of(const struct code_info *code,
                                              const uint64_t *record) {
    return &code->paths[cs_record_path(*record)];
}

static inline uint32_t place_of(const struct code_info *code, const uint64_t *record,
                                unsigned instruction) {
    return code->places[path_of(code, record)->first_place + instruction];
}

static inline const struct interpreter_path *interpreter_path_of(const struct code_info *code,
                                                                 const uint64_t *record) {
    return &code->interpreter_paths[cs_record_path(*record)];
}

/* The loop's own variables, which its loads and stores may be mistaken for. */
static inline bool is_on_native_stack(const struct tracked_thread *thread, uint64_t address) {
    enum { LOOP_FRAME_BYTES = 2048 };
    return address - thread->native.now.stack_pointer + LOOP_FRAME_BYTES < 2 * LOOP_FRAME_BYTES;
}

/* Record `first` follows an indirect jump of the interpreter's loop. */
static inline void follow_dispatch(struct call_tracker *tracker, struct tracked_thread *thread,
                                   unsigned first) {
    const uint64_t *record = tracker->records[first];
    const uint8_t *slots = interpreter_path_of(tracker->code, record)->frame_slots;
    uint64_t frame = 0;
    for (unsigned i = 0; i < MAX_FRAME_STORES && slots[i] && !frame; i++)
        frame = is_on_native_stack(thread, record[slots[i]]) ? 0 : record[slots[i]];

    /* Mostly the jump's own path loads the opcode, and the top frame goes on. */
    struct python_frame *top = top_python_frame(&thread->python);
    const uint64_t *jump = tracker->records[first - (first > 0)];
    const struct interpreter_path *loads = interpreter_path_of(tracker->code, jump);
    uint64_t address = jump[loads->load_slots[0]] + loads->load_displacements[0];
    struct dispatch dispatch = {top->code, (address - top->code.bytecode) / 2,
                                call_depth(&thread->native), frame};
    if (first && loads->load_slots[0] && python_code_holds(top->code, address) &&
        continues_frame(top, dispatch))
        python_frame_move(&tracker->python, top, dispatch);
    else
        cs_call_tracker_find_dispatch(tracker, thread, first, frame);
}

/* Brings the thread's stacks to where they are during the span. */
static inline void enter_span(struct call_tracker *tracker, struct tracked_thread *thread,
                              const struct span *span) {
    struct shadow_stack *native = &thread->native;
    bool may_dispatch = native->now.transfer == BY_INDIRECT_JUMP &&
                        top_frame(native)->role == BYTECODE_LOOP;
    shadow_stack_arrive(native, tracker->suspended,
                        path_of(tracker->code, tracker->records[span->first]));
    python_stack_unwind(&thread->python, native->unchanged);
    if (may_dispatch)
        follow_dispatch(tracker, thread, span->first);
}

/* The analysis has seen what changed on entering it. */
static inline void leave_span(const struct call_tracker *tracker, struct tracked_thread *thread,
                              const struct span *span) {
    const uint64_t *last = tracker->records[span[1].first - 1];
    thread->native.unchanged = thread->native.depth;
    thread->python.unchanged = thread->python.depth;
    shadow_stack_depart(&thread->native, path_of(tracker->code, last), last);
}

/* After each slice, even one whose records the analysis has passed over. */
static inline void end_slice(struct call_tracker *tracker, const struct cs_slice *slice) {
    if (slice->freed_bytecode)
        cs_python_code_freed(&tracker->python.code_map, slice);
}
