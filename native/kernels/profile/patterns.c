#include "patterns.h"

#include <stdlib.h>
#include <string.h>

#include "allocate.h"

enum {
    WINDOW_RECORDS = 768,
    /* The mean gap between windows doubles after each so many of them. */
    FIRST_GAP = 1 << 14, WINDOWS_PER_DOUBLING = 64, MAX_DOUBLINGS = 3,
    /* A path is described once windows have met it this often, so cold code costs nothing. */
    HOT_SAMPLES = 12,
    /* A line is recent for this many accesses. Any L1 cache has room for that many lines. */
    RECENT_ACCESSES = 256,
    CHASE_DEPTH = 2,
    OVERLAPPED_INSTRUCTIONS = 96, /* a chain starts after all that is one or two times this old */
    LINE_BITS = 12, SITES = 512, STORED_VALUES = 512,
};

/* When a value is ready if only dependences count, and how many new lines it waited for in turn. */
struct value {
    ticks ticks;
    uint32_t depth;
};

struct pattern_window {
    uint32_t accesses, instructions;
    ticks longest, older_longest, earliest;
    uint32_t block, previous_block; /* their first places; NO_PLACE after a branch */
    struct value registers[CS_REGISTERS];
    struct stored_value {
        uint64_t address;
        struct value value;
    } stored[STORED_VALUES];
    struct recent_line {
        uint64_t line, used; /* a bit for each byte */
        uint32_t time, depth, owner;
    } lines[1 << LINE_BITS];
    struct recent_address {
        uint64_t address;
        int64_t step;
        uint32_t place;
    } sites[SITES];
};

/* The latest two threads that windows saw writing a line. */
struct written_line {
    uint64_t key, bytes[2];
    uint32_t threads[2];
};

struct sampled_paths {
    struct timed_paths *timed;
    uint8_t samples[CS_MAX_PATHS];
};

void cs_patterns_init(struct patterns *patterns, const struct cs_core *core,
                      cs_describe_execution *describe) {
    patterns->core = *core;
    patterns->forms.describe = describe;
    patterns->items = cs_allocate(sizeof *patterns->items);
    patterns->count = patterns->capacity = 1;
    patterns->written = cs_allocate(sizeof *patterns->written << LINE_BITS);
}

void cs_patterns_deinit(struct patterns *patterns) {
    free(patterns->items);
    free(patterns->written);
    free(patterns->numbers);
    cs_forms_free(&patterns->forms);
}

void cs_patterns_end_code(struct code_info *code) {
    if (!code->sampled)
        return;
    cs_timed_paths_free(code->sampled->timed);
    cs_unreserve(code->sampled, sizeof *code->sampled);
}

void cs_pattern_sampler_deinit(struct pattern_sampler *sampler) { free(sampler->window); }

static const struct timed_path *describe_path(struct patterns *patterns,
                                              const struct call_tracker *tracker,
                                              const uint64_t *record) {
    const struct cs_code *code = tracker->thread->code;
    uint32_t id = cs_record_path(*record);
    const struct timed_path *timed = cs_timed_path_new(
        tracker->code->sampled->timed, &patterns->forms, &patterns->core, code, id);
    struct cs_path path;
    code->describe(code, id, &path);
    size_t known = patterns->number_count;
    CS_GROW(patterns->numbers, patterns->number_count, tracker->symbol_map.place_count);
    memset(patterns->numbers + known, 0, (patterns->number_count - known) * sizeof(uint32_t));
    for (unsigned i = 0; i < timed->step_count; i++) {
        uint32_t place = place_of(tracker->code, record, i);
        if (patterns->numbers[place])
            continue;
        const struct cs_facts *facts = &path.instructions[i].facts;
        const struct step *step = &timed->steps[i];
        CS_GROW(patterns->items, patterns->capacity, patterns->count + 1);
        patterns->items[patterns->count] = (struct pattern){
            .place = place,
            .work = step->work,
            .branch = facts->branch,
            .classes = facts->classes,
            .flops = facts->flops,
            .access_bytes = step->flags & LOADS ? step->load.size : step->store.size,
            .only_prefetches = step->flags & ONLY_PREFETCHES,
        };
        patterns->numbers[place] = patterns->count++;
    }
    return timed;
}

static struct value latest(struct value a, struct value b) {
    return (struct value){later(a.ticks, b.ticks), later(a.depth, b.depth)};
}

static size_t line_slot(uint64_t line) { return line * GOLDEN >> (64 - LINE_BITS); }

/* The stride is the majority among steps that come twice in a row, by Boyer and Moore's vote. */
static void note_step(struct pattern *pattern, struct pattern_window *window, uint64_t address) {
    struct recent_address *site = &window->sites[pattern->place % SITES];
    bool is_known = site->place == pattern->place;
    int64_t step = address - (is_known ? site->address : pattern->last_address);
    if (is_known && step && step == site->step) {
        if (!pattern->stride_votes && step != pattern->stride) {
            pattern->stride = step;
            pattern->stride_steps = pattern->restarts = pattern->shifted_restarts = 0;
        }
        pattern->stride_votes += step == pattern->stride ? 1 : -1;
    }
    pattern->steps += is_known;
    pattern->zero_steps += is_known && !step;
    pattern->stride_steps += is_known && step && step == pattern->stride;
    if (step && step != pattern->stride && pattern->stride && pattern->stride != -1) {
        pattern->restarts++;
        pattern->shifted_restarts += step % pattern->stride != 0;
    }
    *site = (struct recent_address){address, is_known ? step : 0, pattern->place};
    pattern->last_address = address;
}

static void note_sharing(struct patterns *patterns, struct pattern *pattern,
                         const struct cs_thread *thread, uint64_t line, uint64_t bytes,
                         bool writes) {
    uint64_t key = line ^ (uint64_t)thread->space->id << 48;
    struct written_line *seen = &patterns->written[line_slot(key)];
    if (seen->key != key && !writes)
        return;
    if (seen->key != key)
        *seen = (struct written_line){key, {0}, {thread->index, thread->index}};
    unsigned own = seen->threads[0] != thread->index;
    uint64_t theirs = seen->bytes[!own];
    pattern->true_shares += (theirs & bytes) != 0;
    pattern->false_shares += theirs && !(theirs & bytes);
    if (writes) {
        seen->bytes[own] = bytes | (seen->threads[own] == thread->index ? seen->bytes[own] : 0);
        seen->threads[own] = thread->index;
    }
}

/* Returns the depth at which the line arrived. */
static uint32_t note_line(struct patterns *patterns, struct pattern *pattern,
                          struct pattern_window *window, uint64_t line, uint64_t bytes,
                          uint32_t depth) {
    struct recent_line *recent = &window->lines[line_slot(line)];
    bool is_warm = ++window->accesses > RECENT_ACCESSES;
    pattern->accesses += is_warm;
    if (recent->line != line || window->accesses - recent->time > RECENT_ACCESSES) {
        uint32_t owner = is_warm ? pattern - patterns->items : 0;
        *recent = (struct recent_line){line, 0, 0, depth + 1, owner};
        pattern->new_lines += is_warm;
        pattern->chased_lines += is_warm && depth >= CHASE_DEPTH;
    }
    patterns->items[recent->owner].used_bytes += cs_count_bits(bytes & ~recent->used);
    recent->used |= bytes;
    recent->time = window->accesses;
    return recent->depth;
}

static struct stored_value *stored_at(struct pattern_window *window, uint64_t address) {
    return &window->stored[address / 4 % STORED_VALUES];
}

/* An instruction's load stands for its store too. Returns the value that it loads. */
static struct value take_access(struct patterns *patterns, struct pattern *pattern,
                                struct pattern_window *window, const struct cs_thread *thread,
                                const struct step *step, const uint64_t *record) {
    const struct operand *operand = step->flags & LOADS ? &step->load : &step->store;
    uint64_t address = record[operand->slot] + operand->displacement;
    uint64_t line = address / PATTERN_LINE_BYTES;
    uint64_t bytes = -1ull >> (PATTERN_LINE_BYTES - operand->size) << address % PATTERN_LINE_BYTES;
    struct value value =
        latest(window->registers[step->address[0]], window->registers[step->address[1]]);
    note_step(pattern, window, address);
    note_sharing(patterns, pattern, thread, line, bytes, step->flags & STORES);
    uint32_t depth = note_line(patterns, pattern, window, line, bytes, value.depth);
    if (!(step->flags & LOADS))
        return (struct value){0};
    const struct stored_value *stored = stored_at(window, address);
    if (stored->address == address) {
        ticks delay = ticks_of(step->flags & IS_WIDE ? patterns->core.vector_forwarding
                                                     : patterns->core.forwarding);
        return latest(value, (struct value){stored->value.ticks + delay, stored->value.depth});
    }
    return (struct value){later(value.ticks, window->earliest) + step->load_latency,
                          later(value.depth, depth)};
}

static void note_loop(struct pattern *pattern, struct pattern_window *window) {
    if (window->block == NO_PLACE)
        window->block = pattern->place;
    if (window->block == window->previous_block)
        pattern->loop = window->block;
    if (pattern->branch) {
        window->previous_block = pattern->branch <= CS_DIRECT_JUMP ? window->block : NO_PLACE;
        window->block = NO_PLACE;
    }
}

static void take_step(struct patterns *patterns, struct pattern *pattern,
                      struct pattern_window *window, const struct cs_thread *thread,
                      const struct step *step, const uint64_t *record) {
    struct value value = {window->earliest, 0};
    for (unsigned i = 0; i < sizeof step->sources; i++)
        value = latest(value, window->registers[step->sources[i]]);
    if (step->flags & (LOADS | STORES))
        value = latest(value, take_access(patterns, pattern, window, thread, step, record));
    value.ticks += step->latency;
    if (step->flags & STORES) {
        uint64_t address = record[step->store.slot] + step->store.displacement;
        *stored_at(window, address) = (struct stored_value){address, value};
    }
    for (unsigned i = 0; i < sizeof step->results; i++)
        window->registers[step->results[i]] = value;
    pattern->executions++;
    pattern->chain_ticks += later(value.ticks, window->longest) - window->longest;
    window->longest = later(value.ticks, window->longest);
    if (++window->instructions % OVERLAPPED_INSTRUCTIONS == 0) {
        window->earliest = window->older_longest;
        window->older_longest = window->longest;
    }
    note_loop(pattern, window);
}

static void take_record(struct patterns *patterns, struct pattern_window *window,
                        const struct call_tracker *tracker, const uint64_t *record) {
    struct code_info *code = tracker->code;
    if (!code->sampled) {
        code->sampled = cs_reserve(sizeof *code->sampled);
        code->sampled->timed = cs_reserve(sizeof *code->sampled->timed);
    }
    uint32_t id = cs_record_path(*record);
    if (code->sampled->samples[id] < HOT_SAMPLES) {
        code->sampled->samples[id]++;
        window->block = window->previous_block = NO_PLACE;
        return;
    }
    const struct timed_path *timed = code->sampled->timed->by_id[id];
    timed = timed ? timed : describe_path(patterns, tracker, record);
    for (unsigned i = 0; i < timed->step_count; i++) {
        size_t number = patterns->numbers[place_of(code, record, i)];
        take_step(patterns, &patterns->items[number], window, tracker->thread, &timed->steps[i],
                  record);
    }
}

/* A hash keeps the gaps from following a loop's period. */
static void plan_window(struct pattern_sampler *sampler) {
    uint64_t count = ++sampler->window_count;
    uint64_t mean = (uint64_t)FIRST_GAP << sooner(count / WINDOWS_PER_DOUBLING, MAX_DOUBLINGS);
    sampler->window_end += mean / 2 + (count * GOLDEN >> 32) % mean + WINDOW_RECORDS;
    free(sampler->window);
    sampler->window = NULL;
}

void cs_patterns_sample(struct patterns *patterns, struct pattern_sampler *sampler,
                        const struct call_tracker *tracker) {
    uint64_t first = sampler->records;
    sampler->records += tracker->spans[tracker->span_count].first;
    if (!patterns->written)
        return;
    if (first >= sampler->window_end)
        plan_window(sampler);
    uint64_t end = sooner(sampler->records, sampler->window_end);
    for (uint64_t i = later(first, sampler->window_end - WINDOW_RECORDS); i < end; i++) {
        if (!sampler->window)
            sampler->window = cs_allocate(sizeof *sampler->window);
        take_record(patterns, sampler->window, tracker, tracker->records[i - first]);
    }
}
