#include "call_tracker.h"

#include <stdlib.h>

#include "allocate.h"
#include "goroutines.h"
#include "model/vectors.h"

enum { GREENLET_FRAMES_SEARCHED = 16 };

void cs_call_tracker_init(struct call_tracker *tracker, const struct cs_symbol_source *source,
                          const struct origin_rule *rules) {
    tracker->analysis.reads_python_code = true;
    cs_symbol_map_init(&tracker->symbol_map, source);
    cs_python_frames_init(&tracker->python, rules);
    tracker->suspended = cs_reserve(sizeof *tracker->suspended);
    cs_pairs_init(&tracker->suspended->goroutines);
}

void cs_call_tracker_deinit(struct call_tracker *tracker) {
    cs_symbol_map_deinit(&tracker->symbol_map);
    cs_python_frames_deinit(&tracker->python);
    cs_goroutines_deinit(&tracker->suspended->goroutines);
    cs_unreserve(tracker->suspended, sizeof *tracker->suspended);
}

/* With the stacks of `parent`, unless that is NULL. */
static struct tracked_thread *thread_new(const struct tracked_thread *parent,
                                         struct python_process *process) {
    struct tracked_thread *thread = cs_allocate(sizeof *thread);
    cs_shadow_stack_init(&thread->native, parent ? &parent->native : NULL);
    cs_python_stack_init(&thread->python, parent ? &parent->python : NULL, process);
    return thread;
}

static void thread_free(struct tracked_thread *thread) {
    if (!thread)
        return;
    thread_free(thread->at_spawn);
    cs_shadow_stack_deinit(&thread->native);
    cs_python_stack_deinit(&thread->python);
    free(thread);
}

static void push_earlier_frames(struct symbol_map *map, int32_t tid, struct shadow_stack *stack) {
    struct earlier_frames earlier = {0};
    map->source.earlier_frames(tid, &earlier);
    for (size_t i = 0; i < earlier.count; i++) {
        const struct earlier_frame *frame = &earlier.frames[i];
        struct cs_path path = {
            .object = frame->object, .object_offset = frame->offset, .instruction_count = 1};
        uint32_t place;
        struct code_range range = cs_symbol_map_locate(map, &path, &place);
        push_frame(stack, &(struct path_info){.function = range.function, .role = range.role},
                   frame->stack_pointer, BY_CALL);
        top_frame(stack)->is_resumed = true;
        stack->now.site = place;
    }
}

static void start_thread(struct call_tracker *tracker, struct cs_thread *thread,
                         const struct cs_thread *parent) {
    struct python_process *process = cs_python_process(&tracker->python.code_map, thread->space);
    const struct tracked_thread *forker =
        parent && parent->pid != thread->pid ? tracked(tracker, parent) : NULL;
    if (forker) {
        process->version = forker->python.process->version;
        process->code_type = forker->python.process->code_type;
        process->has_greenlets = forker->python.process->has_greenlets;
    }
    thread->state[tracker->analysis.analysis_index] =
        thread_new(forker ? forker->at_spawn : NULL, process);
    tracked(tracker, thread)->native.space = thread->space->id;
    if (!parent)
        push_earlier_frames(&tracker->symbol_map, thread->tid, &tracked(tracker, thread)->native);
}

void cs_call_tracker_notify(struct call_tracker *tracker, const struct cs_notice *notice) {
    cs_python_code_map_notify(&tracker->python.code_map, notice);
    struct tracked_thread *thread = notice->thread ? tracked(tracker, notice->thread) : NULL;
    switch (notice->kind) {
    case CS_THREAD_STARTED: start_thread(tracker, notice->thread, notice->parent); break;
    case CS_THREAD_SPAWNING:
        thread_free(thread->at_spawn);
        thread->at_spawn = thread_new(thread, NULL);
        break;
    case CS_THREAD_ENDING: thread_free(thread); break;
    case CS_SIGNAL_ENTERED:
        cs_shadow_stack_enter_handler(&thread->native, notice->start);
        thread->interrupted_loads = thread->last_loads;
        break;
    case CS_SIGNAL_RETURNED:
        cs_shadow_stack_leave_handler(&thread->native);
        thread->last_loads = thread->interrupted_loads;
        thread->last_loads_lead_on = thread->native.now.transfer == BY_JUMP;
        break;
    case CS_CODE_ENDING: {
        struct code_info *code = code_info_of(tracker, notice->code);
        if (code) {
            free(code->places);
            cs_unreserve(code, sizeof *code);
        }
        break;
    }
    default: break;
    }
}

static enum transfer ending_of(const struct cs_path *path) {
    switch (path->instructions[path->instruction_count - 1].facts.branch) {
    case CS_DIRECT_CALL:
    case CS_INDIRECT_CALL: return BY_CALL;
    case CS_RETURN: return BY_RETURN;
    case CS_INDIRECT_JUMP: return BY_INDIRECT_JUMP;
    default: return BY_JUMP;
    }
}

static __attribute__((noinline)) void describe_path(struct call_tracker *tracker, uint32_t id) {
    const struct cs_thread *thread = tracker->thread;
    struct code_info *code = tracker->code;
    struct cs_path path;
    thread->code->describe(thread->code, id, &path);
    size_t first = code->place_count;
    code->place_count += path.instruction_count;
    CS_GROW(code->places, code->place_capacity, code->place_count);
    struct code_range range =
        cs_symbol_map_locate(&tracker->symbol_map, &path, code->places + first);

    const struct object_symbols *object = cs_symbol_map_object(&tracker->symbol_map, path.object);
    struct python_process *process = tracked(tracker, thread)->python.process;
    if (object->python_version) {
        process->version = object->python_version;
        process->code_type = path.pc - path.object_offset + object->code_type;
        cs_describe_interpreter_path(&path, &code->interpreter_paths[id]);
    }
    process->has_greenlets |= range.role == GREENLET;

    enum transfer ending = ending_of(&path);
    bool ends_span = ending >= (object->python_version ? BY_INDIRECT_JUMP : BY_CALL);
    code->paths[id] = (struct path_info){
        .function = range.function,
        .stays_in = ends_span ? 0 : range.function,
        .first_place = first,
        .last_place = code->places[code->place_count - 1],
        .frame_displacement = path.frame_displacement,
        .frame_slot = path.frame_slot,
        .value_slot = path.value_slot,
        .ending = ending,
        .role = path.object ? range.role : GENERATED,
        .is_entry = range.is_entry,
        .instruction_count = path.instruction_count,
    };
    cs_goroutines_describe(&path, &code->paths[id]);
    code->path_limit = id < code->path_limit ? code->path_limit : id + 1;
    tracker->on_new_path(tracker, thread, &path, id);
}

/* Finds where the spans begin, with no branch that depends on it. */
const uint64_t *cs_call_tracker_begin_batch(struct call_tracker *tracker, struct cs_thread *thread,
                                            const uint64_t *begin, const uint64_t *end) {
    void **state = &thread->code->state[tracker->analysis.analysis_index];
    tracker->code = *state ? *state : (*state = cs_reserve(sizeof *tracker->code));
    tracker->thread = thread;
    struct path_info *paths = tracker->code->paths;
    const uint64_t *record = begin;
    size_t spans = 0;
    unsigned marks = 0;
    for (uint32_t i = 0, function = 0, instructions = 0, next_header = *record;; i++) {
        tracker->spans[spans] = (struct span){i, instructions};
        tracker->records[i] = record;
        if (record == end || i == BATCH_RECORDS)
            break;
        uint32_t header = next_header;
        const uint64_t *next = read_ahead(record, &next_header);
        struct path_info *path = &paths[cs_record_path(header)];
        if (__builtin_expect(!path->function, 0))
            describe_path(tracker, cs_record_path(header));
        path->passes++;
        marks |= path->marks;
        instructions += path->instruction_count;
        spans += path->function != function;
        tracker->span_after[record - begin] = spans;
        function = path->stays_in;
        record = next;
    }
    tracker->span_count = spans;
    tracker->marks = marks;
    return record;
}

/* The interpreter's small loads before record `end`, since the call, return or indirect jump before
 * the last record. */
static struct small_loads loads_before(const struct call_tracker *tracker,
                                       const struct tracked_thread *thread, unsigned end) {
    struct small_loads loads = {.count = 0};
    for (unsigned i = end; i--;) {
        const uint64_t *record = tracker->records[i];
        if (i + 1 < end && path_of(tracker->code, record)->ending != BY_JUMP)
            return loads;
        const struct interpreter_path *path = interpreter_path_of(tracker->code, record);
        for (unsigned j = 0; j < MAX_SMALL_LOADS && path->load_slots[j]; j++) {
            loads.addresses[loads.count++] =
                record[path->load_slots[j]] + path->load_displacements[j];
            if (loads.count == MAX_SMALL_LOADS)
                return loads;
        }
    }
    const struct small_loads *earlier = &thread->last_loads;
    for (unsigned i = 0; (!end || thread->last_loads_lead_on) && i < earlier->count &&
                         loads.count < MAX_SMALL_LOADS;
         i++)
        loads.addresses[loads.count++] = earlier->addresses[i];
    return loads;
}

void cs_call_tracker_end_batch(struct call_tracker *tracker) {
    struct tracked_thread *thread = tracked(tracker, tracker->thread);
    enum transfer transfer = thread->native.now.transfer;
    if (transfer <= BY_INDIRECT_JUMP && top_frame(&thread->native)->role == BYTECODE_LOOP)
        thread->last_loads =
            loads_before(tracker, thread, tracker->spans[tracker->span_count].first);
    else
        thread->last_loads.count = 0;
    const uint64_t *last = tracker->records[tracker->spans[tracker->span_count].first - 1];
    thread->last_loads_lead_on = path_of(tracker->code, last)->ending == BY_JUMP;
}

/* Whether the greenlet module has called the loop, with no Python frame between them. */
static bool is_called_by_greenlet(const struct tracked_thread *thread) {
    const struct shadow_stack *native = &thread->native;
    size_t lowest = top_python_frame(&thread->python)->native_depth;
    for (size_t i = native->depth; i-- > lowest && native->depth - i < GREENLET_FRAMES_SEARCHED;)
        if (native->frames[i].role == GREENLET)
            return true;
    return false;
}

void cs_call_tracker_find_dispatch(struct call_tracker *tracker, struct tracked_thread *thread,
                                   unsigned first, uint64_t frame) {
    struct python_stack *stack = &thread->python;
    struct python_code_map *map = &tracker->python.code_map;
    struct small_loads loads = loads_before(tracker, thread, first);
    for (unsigned i = 0; i < loads.count; i++) {
        uint64_t address = loads.addresses[i];
        if (is_on_native_stack(thread, address))
            continue;
        struct python_code code = top_python_frame(stack)->code;
        if (!python_code_holds(code, address))
            code = cs_python_code_known(map, stack->process, address);
        /* The loop has other indirect jumps, but they lead to no store into a frame. */
        if (!code.body && frame)
            code = cs_python_code_search(map, stack->process, tracker->thread, address);
        if (!code.body)
            continue;
        struct dispatch dispatch = {code, (address - code.bytecode) / 2,
                                    call_depth(&thread->native), frame};
        if (continues_frame(top_python_frame(stack), dispatch))
            python_frame_move(&tracker->python, top_python_frame(stack), dispatch);
        else if (code.body->origin != HIDDEN_CODE)
            cs_python_stack_switch(&tracker->python, stack, tracker->thread, dispatch,
                                   stack->process->has_greenlets && is_called_by_greenlet(thread));
        return;
    }
}

const struct symbol_map *cs_call_tracker_symbols(const struct call_tracker *tracker) {
    return &tracker->symbol_map;
}

struct python_frames *cs_call_tracker_python(struct call_tracker *tracker) {
    return &tracker->python;
}
