/* The order in which the model sees the threads (docs/architecture.md).
 *
 * Threads that are running take turns of equally many instructions, so one whose trace has not
 * arrived is waited for. A thread that blocks drops out. It comes back, as a new thread comes in,
 * only after the event that let it go on. */
#include "reader.h"

enum {
    PATIENCE_NANOSECONDS = 20 * 1000 * 1000,
    SLEEPS_TOLERATED = 10, /* times that patience, for a thread that sleeps without saying so */
    BIRTH_PATIENCE = 100,
};

static uint64_t take_bits(_Atomic uint64_t *word) { return *word ? atomic_exchange(word, 0) : 0; }

void merge_unpark(struct cs_reader *reader, struct stream *stream) {
    if (stream && stream->is_parked) {
        stream->is_parked = false;
        stream_list_add(&reader->awake, stream);
    }
}

static void find_new_work(struct cs_reader *reader) {
    struct cs_control *control = reader->shared->control;
    for (uint32_t word = 0; word <= control->highest_segment % CS_SEGMENTS / 64; word++) {
        for (uint64_t bits = take_bits(&control->newcomers[word]); bits; bits &= bits - 1)
            stream_open(reader, word * 64 + __builtin_ctzll(bits));
        for (uint64_t bits = take_bits(&control->unparked[word]); bits; bits &= bits - 1)
            merge_unpark(reader, reader->by_segment[word * 64 + __builtin_ctzll(bits)]);
    }
}

/* The sequence number of the event that must come before this one. */
static uint64_t follows(const struct stream *stream, const struct cs_event *event) {
    if (event->kind == CS_EVENT_WAKE || event->kind == CS_EVENT_ORDER)
        return event->arguments[0] < event->sequence ? event->arguments[0] : 0;
    return event->kind == CS_EVENT_START && !stream->memory ? event->sequence - 1 : 0;
}

/* Of the events that the stream has published and that are yet to be applied; 0 for none. */
static uint64_t first_sequence(struct stream *stream) {
    for (const struct cs_event *event;
         !stream->first_sequence && (event = event_at(stream, stream->searched_events));
         stream->searched_events++)
        stream->first_sequence = event->sequence;
    return stream->first_sequence;
}

/* The same, over all streams; UINT64_MAX for none. */
static uint64_t first_pending(struct cs_reader *reader) {
    uint64_t first = UINT64_MAX;
    find_new_work(reader);
    for (size_t i = 0; i < reader->awake.count; i++) {
        uint64_t sequence = first_sequence(reader->awake.items[i]);
        first = sequence && sequence < first ? sequence : first;
    }
    return first;
}

bool merge_has_passed(struct cs_reader *reader, uint64_t sequence) {
    return first_pending(reader) > sequence;
}

static bool owes_trace(const struct cs_reader *reader, const struct stream *stream) {
    return is_tracing(reader, stream) && !stream->is_blocked && !stream->is_stalled;
}

/* The reader stops looking at a stream that has nothing to say, until its thread asks it to. */
static bool park(struct stream *stream) {
    stream->channel->is_parked = true;
    return stream->is_parked = !next_event(stream);
}

/* Parks the streams that have nothing to say. Returns whether another waits for some event. */
static bool survey(struct cs_reader *reader) {
    bool has_waiter = false;
    size_t kept = 0;
    find_new_work(reader);
    for (size_t i = 0; i < reader->awake.count; i++) {
        struct stream *stream = reader->awake.items[i];
        if (!stream->is_active && !stream->waits_for) {
            if (!next_event(stream) && !owes_trace(reader, stream) && park(stream))
                continue;
            const struct cs_event *event = next_event(stream);
            stream->waits_for = event ? follows(stream, event) : 0;
        }
        has_waiter |= stream->waits_for != 0;
        reader->awake.items[kept++] = stream;
    }
    reader->awake.count = kept;
    return has_waiter;
}

static void admit(struct cs_reader *reader) {
    bool has_waiter = survey(reader);
    size_t surveyed = reader->awake.count;
    uint64_t first = has_waiter ? first_pending(reader) : UINT64_MAX;
    for (size_t i = 0; i < surveyed; i++) {
        struct stream *stream = reader->awake.items[i];
        if (stream->is_active || stream->waits_for >= first)
            continue;
        stream->is_due = stream->waits_for;
        stream->waits_for = 0;
        stream->is_active = true;
        stream->credit = reader->pace.turn;
        stream_list_add(&reader->active, stream);
    }
}

/* The first of the active streams is the one whose turn it is. */
static void end_turn(struct cs_reader *reader, bool stays) {
    struct stream *stream = reader->active.items[0];
    stream_list_remove(&reader->active, stream);
    stream->is_active = stays;
    stream->credit += reader->pace.turn;
    if (stays) {
        stream_list_add(&reader->active, stream);
        pace_end_turn(reader);
    }
}

static const uint64_t *spend_credit(struct stream *stream, const uint64_t *record,
                                    const uint64_t *end) {
    const uint8_t *sizes = code_of(stream)->path_sizes;
    int64_t credit = stream->credit;
    for (; record < end && credit > 0; record += cs_record_words(*record))
        credit -= sizes[cs_record_path(*record)];
    stream->credit = credit;
    return record;
}

/* Returns whether the records before the event are all taken. */
static bool take_records(struct cs_reader *reader, struct stream *stream) {
    const uint64_t *begin = stream->next_record, *end = stream->records_end;
    bool takes_all = begin == end || reader->active.count == 1;
    stream->next_record = takes_all ? end : spend_credit(stream, begin, end);
    if (stream->next_record > begin)
        lanes_add(reader->lanes, (struct cs_slice){&stream->public, begin, stream->next_record,
                                                   .waits = stream->waits});
    return stream->next_record == end;
}

static bool holds_up_another(struct cs_reader *reader) {
    find_new_work(reader);
    for (size_t i = 0; i < reader->awake.count; i++)
        if (next_event(reader->awake.items[i]))
            return true;
    return false;
}

/* A thread may be stopped, killed, or asleep in a page fault, with no word of it. */
static bool is_worth_waiting_for(const struct stream *stream, unsigned waits) {
    if (!stream->has_started)
        return waits < BIRTH_PATIENCE;
    char state = stream_state(stream);
    if (state == 'S' || state == 'D')
        return stream->channel->waiting || waits < SLEEPS_TOLERATED;
    return state == 'R';
}

static void wait_for_trace(struct cs_reader *reader, struct stream *stream) {
    struct cs_control *control = reader->shared->control;
    enum command command = reader->obeying;
    lanes_flush(reader->lanes);
    while (!next_event(stream) && lanes_assist(reader->lanes)) {
    }
    uint64_t deadline = cs_now() + PATIENCE_NANOSECONDS;
    for (unsigned waits = 0; reader->command == command;) {
        uint32_t rings = cs_bell_listen(&control->reader);
        reader->heartbeat++;
        /* Most events are too many to wake the reader for, unless it is needed elsewhere. */
        control->awaited = command || holds_up_another(reader) ? stream->segment : 0;
        if (next_event(stream) || reader->command != command)
            break;
        if (command == FINISH && !waits && stream->has_started && !is_worth_waiting_for(stream, 0))
            deadline = 0;
        else
            cs_futex_wait(&control->reader.rings, rings, PATIENCE_NANOSECONDS);
        if (cs_now() < deadline || next_event(stream))
            continue;
        deadline = cs_now() + PATIENCE_NANOSECONDS;
        if ((stream->is_stalled = !is_worth_waiting_for(stream, ++waits)))
            break;
    }
    control->awaited = control->reader.sleeping = 0;
}

bool merge_has_work(struct cs_reader *reader) {
    do /* A stream that was found meanwhile may hold the event that all others wait for. */
        admit(reader);
    while (!reader->active.count && reader->awake.count);
    return reader->active.count;
}

static bool is_due(struct cs_reader *reader, const struct stream *stream,
                   const struct cs_event *event) {
    uint64_t after = stream->is_due ? 0 : follows(stream, event);
    return !after || merge_has_passed(reader, after);
}

static void finish_event(struct cs_reader *reader, struct stream *stream) {
    struct cs_event event = stream->event;
    stream->is_stalled = stream->has_event = stream->is_due = false;
    stream->next_event++;
    if (event.sequence || stream->searched_events < stream->next_event) {
        stream->searched_events = stream->next_event;
        stream->first_sequence = 0;
    }
    if (apply_event(reader, stream, &event)) {
        cs_advance(stream->channel, &stream->channel->merged, stream->next_event);
        lanes_release(reader->lanes, stream);
    }
    admit(reader);
}

bool merge_step(struct cs_reader *reader) {
    reader->heartbeat++;
    if (!reader->active.count && !merge_has_work(reader))
        return false;
    struct stream *stream = reader->active.items[0];
    const struct cs_event *event = stream->has_event ? &stream->event : next_event(stream);
    if (!event && owes_trace(reader, stream))
        wait_for_trace(reader, stream);
    else if (!event || (!stream->has_event && !is_due(reader, stream, event)))
        end_turn(reader, false);
    else if (!stream->has_event && !accept_event(reader, stream, event))
        stream_abandon(reader, stream);
    else if (!take_records(reader, stream))
        end_turn(reader, true);
    else
        finish_event(reader, stream);
    return true;
}
