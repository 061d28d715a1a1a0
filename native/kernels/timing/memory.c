#include "memory.h"

#include <stdlib.h>

enum {
    LONGEST_STRIDE = 2048, /* bytes, for the prefetcher of L1 */
    TURN_INSTRUCTIONS = 320, /* a little more than a thread's short turn (reader/pace.c) */
};

/* A line passes through each channel between its source and L1, or L2 for `first` = CS_FROM_LL. */
static ticks move_line(struct pipeline *pipeline, ticks start, enum cs_source first,
                       enum cs_source source) {
    const struct delays *delays = pipeline->delays;
    enum cs_source last = source == CS_FROM_OTHER_CORE ? CS_FROM_LL : source;
    for (enum cs_source level = first; level <= last; level++)
        start = reserve(&pipeline->memory.channels[level], delays->lines[level], start);
    return start + delays->line_latency[source];
}

ticks cs_fetch_line(struct pipeline *pipeline, ticks start, enum cs_source source) {
    return move_line(pipeline, start, CS_FROM_L2, source);
}

/* L1's prefetcher follows an instruction whose misses are in adjacent lines, or a stride apart. It
 * asked for this line some misses ago: returns when, or `start` if it did not. */
static ticks prefetch_time(struct pipeline *pipeline, const struct access *access, ticks start) {
    struct stream *stream = &pipeline->memory.streams[access->site * GOLDEN >> 58];
    _Static_assert(STREAMS == 1 << (64 - 58), "the hash");
    int64_t stride = access->address - stream->address;
    int64_t lines = line_of(pipeline, access->address) - line_of(pipeline, stream->address);
    bool goes_on =
        llabs(lines) == 1 || (stride == stream->stride && llabs(stride) <= LONGEST_STRIDE);
    stream->length = goes_on ? stream->length + 1 : 0;
    stream->address = access->address;
    stream->stride = stride;
    unsigned lead = sooner(stream->length * 2 / 3, pipeline->delays->prefetch_lead);
    ticks asked = lead ? stream->times[(stream->length - lead) % CS_MAX_PREFETCH_LEAD] : start;
    stream->times[stream->length % CS_MAX_PREFETCH_LEAD] = start;
    return sooner(asked, start);
}

/* Returns when the translation is there. If the data was in no cache, neither is its page's entry
 * likely to be in a near one. */
static ticks translate(struct pipeline *pipeline, struct access *access, ticks start,
                       bool is_walk, bool is_far) {
    const struct delays *delays = pipeline->delays;
    struct memory *memory = &pipeline->memory;
    ticks done = start + delays->stlb_latency;
    if (is_walk) {
        ticks begun = later(done, *memory->walkers.next);
        done = begun + delays->walk_latency + is_far * delays->line_latency[CS_FROM_LL];
        occupy(&memory->walkers, done);
        note_pending(pipeline, CS_DATA_WALK_PENDING, begun, done);
    }
    note_pending(pipeline, CS_DTLB_PENDING, start, done);
    if (done > access->translated) {
        access->translated = done;
        access->translation_cause = is_walk ? CS_WAIT_WALK : CS_WAIT_STLB;
    }
    uint32_t page = access->address >> SMALL_PAGE_SHIFT;
    memory->translations[page % TRANSLATIONS] =
        (struct fill){access->translated, page, access->translation_cause, false};
    memory->last_translated = later(memory->last_translated, done);
    return done;
}

static struct arrival fill_line(struct pipeline *pipeline, const struct cs_charge *miss,
                                ticks start, bool is_load) {
    struct memory *memory = &pipeline->memory;
    enum cs_source source = source_of(miss);
    start = later(start, *memory->fill_buffers.next);
    struct arrival arrival = {cs_fetch_line(pipeline, start, source), CS_WAIT_L2 + source};
    const struct fill *prefetch = &memory->prefetches[miss->amount % PREFETCHES];
    if (prefetch->tag == miss->amount && prefetch->time > arrival.time)
        arrival = (struct arrival){prefetch->time, prefetch->cause};
    occupy(&memory->fill_buffers, arrival.time);
    if (is_load) {
        note_pending(pipeline, CS_L1D_PENDING, start, arrival.time);
        if (arrival.cause > CS_WAIT_L2)
            note_pending(pipeline, CS_L2_PENDING, start, arrival.time);
        if (arrival.cause == CS_WAIT_MEMORY)
            note_pending(pipeline, CS_LL_PENDING, start, arrival.time);
    }
    return arrival;
}

/* Nothing waits for these, but they take their share of the bandwidth. */
static void add_traffic(struct pipeline *pipeline, const struct misses *misses, ticks start) {
    FOR_EACH_OUTCOME(each, misses, CS_PREFETCH)
        if (source_of(each) != CS_FROM_L2)
            pipeline->memory.prefetches[each->amount % PREFETCHES] =
                (struct fill){move_line(pipeline, start, CS_FROM_LL, source_of(each)), each->amount,
                              CS_WAIT_L2 + source_of(each), false};
    FOR_EACH_OUTCOME(each, misses, CS_WRITE_BACK)
        move_line(pipeline, start, source_of(each), source_of(each));
}

/* The model's threads take turns, so a line moves between two cores only once in each turn. When
 * it comes from another core a second time, it is taken to be lost again throughout the turn. */
static void note_fill(struct pipeline *pipeline, uint32_t line, struct arrival arrival) {
    struct fill *fill = &pipeline->memory.fills[line % FILLS];
    bool is_contended =
        arrival.cause == CS_WAIT_OTHER_CORE && fill->tag == line && fill->cause == arrival.cause;
    if (is_contended)
        pipeline->memory.contended_until = pipeline->instructions + TURN_INSTRUCTIONS;
    *fill = (struct fill){arrival.time, line, arrival.cause, is_contended};
}

/* Each core keeps a contended line for as long as it takes the other to ask for it. */
void cs_lose_line_again(struct pipeline *pipeline, struct fill *fill, ticks start) {
    ticks transfer = pipeline->delays->line_latency[CS_FROM_OTHER_CORE];
    start = later(start, pipeline->memory.committed);
    fill->is_contended = pipeline->instructions < pipeline->memory.contended_until;
    if (fill->is_contended && start > fill->time + transfer / 2)
        fill->time = start + 3 * transfer / 2;
}

struct arrival cs_serve_misses(struct pipeline *pipeline, const struct misses *misses,
                               enum cs_outcome kind, struct access *access, ticks start) {
    bool has_miss = false, is_far = false;
    FOR_EACH_OUTCOME(each, misses, kind) {
        has_miss = true;
        is_far |= source_of(each) == CS_FROM_MEMORY;
    }
    ticks asked = has_miss ? prefetch_time(pipeline, access, start) : start;
    ticks translated = asked < start ? asked : later(asked, access->translated);
    FOR_EACH_OUTCOME(each, misses, CS_DATA_TLB_MISS)
        translated = later(translated, translate(pipeline, access, asked,
                                                 source_of(each) != CS_FROM_L2,
                                                 is_far && asked == start));
    struct arrival last = {0, CS_WAIT_L1};
    if (!has_miss)
        return last;
    FOR_EACH_OUTCOME(each, misses, kind) {
        struct arrival arrival = fill_line(pipeline, each, translated, kind == CS_LOAD_MISS);
        if (arrival.time > last.time || (arrival.time == last.time && arrival.cause > last.cause))
            last = arrival;
    }
    add_traffic(pipeline, misses, translated);
    note_fill(pipeline, line_of(pipeline, access->address), last);
    return last;
}

/* A string instruction streams, so only the busiest channel counts. It writes whole lines without
 * reading them, and a page that the kernel has just cleared is in the caches. */
struct arrival cs_string_time(const struct pipeline *pipeline, const struct misses *misses,
                              uint64_t bytes) {
    const struct delays *delays = pipeline->delays;
    uint64_t lines[CS_SOURCES] = {0}, written = line_of(pipeline, bytes), cleared = 0;
    for (const struct cs_charge *each = misses->first; each < misses->end; each++) {
        bool is_bulk = each->counter >= CS_IN_BULK;
        if (each->instruction != misses->instruction)
            continue;
        unsigned kind = each->counter % CS_IN_BULK - source_of(each);
        uint64_t count = is_bulk ? each->amount : 1;
        if (kind == CS_FIRST_WRITE && is_bulk)
            cleared += line_of(pipeline, count << (source_of(each) == CS_FROM_L2 ? 12 : 21));
        else if (kind == CS_LOAD_MISS || kind == CS_STORE_MISS || kind == CS_PREFETCH)
            lines[source_of(each) == CS_FROM_OTHER_CORE ? CS_FROM_LL : source_of(each)] += count;
    }
    lines[CS_FROM_MEMORY] -= sooner(lines[CS_FROM_MEMORY], sooner(cleared, written));
    lines[CS_FROM_LL] += lines[CS_FROM_MEMORY];
    ticks in_l1 = bytes / delays->vector_bytes * delays->vector_store_interval;
    struct arrival longest = {in_l1, CS_WAIT_L1};
    for (enum cs_source source = CS_FROM_L2; source <= CS_FROM_MEMORY; source++) {
        ticks time = lines[source] * delays->lines[source].interval +
                     (lines[source] ? delays->line_latency[source] : 0);
        if (time > longest.time)
            longest = (struct arrival){time, CS_WAIT_L2 + source};
    }
    return longest;
}
