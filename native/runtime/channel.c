/* A thread's side of its channel: records, events and requests. */
#include "cache.h"

enum { PATIENCE_NANOSECONDS = 100 * 1000 * 1000 };

/* Threads that share memory can hand work over with no system call. To keep the model's order
 * close to the real one, each publishes small chunks and runs only a few ahead of the model. */
static uint32_t small_chunk_bytes(void) { return runtime.control->lead_bytes / 4; }

static uint8_t *ring_of(const struct thread *thread) {
    return (uint8_t *)channel_of(thread) + CS_RING_AT;
}

static uint8_t *first_unpublished(const struct thread *thread) {
    return ring_of(thread) + (thread->position - thread->lap);
}

static uint32_t unpublished_bytes(const struct thread *thread) {
    return arch_cursor(&thread->context) - first_unpublished(thread);
}

static bool is_tracing(const struct thread *thread) {
    return thread->cache && thread->cache->variant & CS_TRACING;
}

void count_runnable(int32_t threads) {
    runtime.runnable_threads += threads;
    runtime.control->runnable_threads += threads;
}

bool channel_open(struct thread *thread, uint32_t segment) {
    uint8_t *start = (uint8_t *)channel_of(thread);
    if (!segment_map(segment, start, thread->area.start + thread->area.size - start))
        return false;
    thread->segment = segment;
    cs_set_add(runtime.control->channels, segment);
    thread->position = thread->lap = thread->chunk_end = thread->reusable_from = 0;
    thread->last_wake_event = thread->ring_populated = 0;
    thread->spin = (struct spin){0};
    thread->blocked = false;
    count_runnable(1);
    arch_set_cursor(&thread->context, ring_of(thread));
    return true;
}

/* Sleeps until `events` events have made that progress. False if the supervisor has gone. */
static bool wait_for_reader(struct thread *thread, struct cs_progress *progress, uint64_t events) {
    struct cs_bell *bell = &channel_of(thread)->progress;
    progress->wanted = events;
    while (progress->events < events && supervisor_is_alive()) {
        uint32_t rings = cs_bell_listen(bell);
        bell_ring(&runtime.control->reader);
        if (progress->events < events)
            futex_wait(&bell->rings, rings, PATIENCE_NANOSECONDS);
    }
    progress->wanted = UINT64_MAX;
    return progress->events >= events;
}

void wait_until_read(struct thread *thread) {
    wait_for_reader(thread, &channel_of(thread)->consumed, channel_of(thread)->published);
}

/* The thread has left a spin-wait, and its records since then follow whatever ended the wait. */
static void end_spin(struct thread *thread) {
    if (!thread->spin.is_blocked)
        return;
    uint8_t *cursor = arch_cursor(&thread->context);
    thread->spin.is_blocked = false;
    arch_set_cursor(&thread->context, first_unpublished(thread));
    report_awake(thread, runtime.control->sequence);
    arch_set_cursor(&thread->context, cursor);
}

static uint64_t publish(struct thread *thread, enum cs_event_kind kind, const uint64_t arguments[5],
                        bool needs_sequence) {
    struct cs_control *control = runtime.control;
    struct cs_channel *channel = channel_of(thread);
    end_spin(thread);
    uint64_t index = channel->published;
    if (index - channel->consumed.events >= CS_EVENTS &&
        !wait_for_reader(thread, &channel->consumed, index - CS_EVENTS / 2)) {
        arch_set_cursor(&thread->context, first_unpublished(thread));
        return 0;
    }
    struct cs_event *event = &channel->events[index % CS_EVENTS];
    uint64_t sequence = needs_sequence ? ++control->sequence : 0;
    event->kind = kind;
    event->trace_bytes = unpublished_bytes(thread);
    event->trace_end = thread->position += event->trace_bytes;
    event->sequence = sequence;
    memcpy(event->arguments, arguments, sizeof event->arguments);
    thread->unannounced_bytes += event->trace_bytes;
    channel->published = index + 1;
    if (channel->is_parked && atomic_exchange(&channel->is_parked, false))
        cs_set_add(control->unparked, thread->segment);
    if (thread->unannounced_bytes >= control->chunk_bytes ||
        index % (CS_EVENTS / 4) == CS_EVENTS / 4 - 1 || control->awaited == thread->segment) {
        thread->unannounced_bytes = 0;
        bell_ring(&control->reader);
    }
    return sequence;
}

/* Returns the event's sequence number. */
uint64_t send_event(struct thread *thread, enum cs_event_kind kind, const uint64_t arguments[5]) {
    return publish(thread, kind, arguments, kind != CS_EVENT_TRACE);
}

/* Returns a sequence number for this point of the thread, which the model reaches only after the
 * event `after`, unless that is 0. */
uint64_t report_order(struct thread *thread, uint64_t after) {
    if (after && unpublished_bytes(thread))
        send_event(thread, CS_EVENT_TRACE, ARGUMENTS(0));
    return send_event(thread, CS_EVENT_ORDER, ARGUMENTS(after));
}

/* Returns the event's sequence number, or 0 if none was needed. */
uint64_t report_blocked(struct thread *thread) {
    spin_report(thread);
    end_spin(thread);
    if (!is_tracing(thread) || thread->blocked)
        return 0;
    thread->blocked = true;
    count_runnable(-1);
    return send_event(thread, CS_EVENT_BLOCK, ARGUMENTS(0));
}

void report_awake(struct thread *thread, uint64_t after) {
    if (!thread->blocked)
        return;
    thread->blocked = false;
    count_runnable(1);
    send_event(thread, CS_EVENT_WAKE, ARGUMENTS(after));
}

/* Takes the last `words` of the trace, a turn of a spin-wait, back out of it. */
void channel_drop_turn(struct thread *thread, unsigned words) {
    arch_set_cursor(&thread->context, arch_cursor(&thread->context) - words * sizeof(uint64_t));
    if (unpublished_bytes(thread) || !thread->blocked) {
        report_blocked(thread);
        thread->spin.is_blocked = true;
    }
}

/* Completes a record whose slots translated code has filled, or counts the path. */
void record_path(struct thread *thread, uint32_t id, unsigned words, bool dynamic) {
    if (!is_tracing(thread)) {
        counters_of(thread)[id]++;
        return;
    }
    uint64_t *record = (uint64_t *)arch_cursor(&thread->context);
    *record = id << 8 | dynamic << 7 | words;
    arch_set_cursor(&thread->context, (uint8_t *)(record + words));
}

void record_system_call(struct thread *thread, uint32_t id, uint32_t number) {
    uint64_t *record = (uint64_t *)arch_cursor(&thread->context);
    record_path(thread, id, 1, true);
    if (is_tracing(thread))
        *record |= (uint64_t)number << 32;
}

/* The number of events up to the one that has `bytes` of trace after it, or `oldest`. */
static uint64_t events_before_last(const struct thread *thread, uint64_t bytes, uint64_t oldest) {
    const struct cs_channel *channel = channel_of(thread);
    uint64_t events = channel->published;
    for (uint64_t sum = 0; events > oldest; events--)
        if ((sum += channel->events[(events - 1) % CS_EVENTS].trace_bytes) > bytes)
            break;
    return events;
}

bool shares_memory(const struct thread *thread) {
    return thread->cache->threads > 1 || runtime.has_shared_mapping;
}

/* A thread that it has woken or forked counts as runnable before the host has run it. */
static bool has_runnable_peer(const struct thread *thread) {
    return runtime.runnable_threads > 1 ||
           channel_of(thread)->merged.events < thread->last_wake_event ||
           (runtime.has_shared_mapping && runtime.control->runnable_threads > 1);
}

static void limit_lead(struct thread *thread) {
    struct cs_progress *merged = &channel_of(thread)->merged;
    uint64_t oldest = merged->events, lead = runtime.control->lead_bytes;
    if (events_before_last(thread, lead - small_chunk_bytes() / 2, oldest) > oldest)
        wait_for_reader(thread, merged, events_before_last(thread, lead / 2, oldest));
}

/* With nothing unpublished, finds room for a chunk and for what may overshoot it. False if the
 * thread must leave instead. The reader may then still be reading what lies at the cursor. */
static bool make_room(struct thread *thread, uint32_t chunk_bytes) {
    struct cs_channel *channel = channel_of(thread);
    uint64_t ring_bytes = runtime.control->ring_bytes, needed = chunk_bytes + CS_OVERSHOOT_BYTES;
    bool is_empty = channel->consumed.events == channel->published;
    /* Starting over whenever it can keeps a quiet thread on the first few pages of its ring. */
    if (is_empty || thread->position - thread->lap + needed > ring_bytes)
        thread->position = thread->lap += ring_bytes;
    arch_set_cursor(&thread->context, first_unpublished(thread));
    thread->chunk_end = thread->position + chunk_bytes;
    while (thread->position + needed - thread->reusable_from > ring_bytes) {
        uint64_t oldest = channel->consumed.events;
        const struct cs_event *event = &channel->events[oldest % CS_EVENTS];
        thread->reusable_from =
            oldest == channel->published ? thread->position : event->trace_end - event->trace_bytes;
        /* Waking for each chunk would cost a few percent, so this waits for half the ring. */
        if (thread->position + needed - thread->reusable_from > ring_bytes &&
            !wait_for_reader(thread, &channel->consumed,
                             MAX(oldest + 1, events_before_last(thread, ring_bytes / 2, oldest))))
            return false;
    }
    return true;
}

static void begin_chunk(struct thread *thread) {
    bool is_shared = shares_memory(thread), is_paced = is_shared && has_runnable_peer(thread);
    uint32_t bytes = is_paced    ? small_chunk_bytes()
                     : is_shared ? runtime.control->lead_bytes
                                 : UINT32_MAX;
    bytes = MIN(bytes, runtime.control->chunk_bytes);
    bool is_busy = unpublished_bytes(thread) >= bytes / 2;
    /* A thread that runs alone gets far ahead, so a peer that wakes must follow its trace. */
    if (unpublished_bytes(thread))
        publish(thread, CS_EVENT_TRACE, ARGUMENTS(0), is_shared && !is_paced);
    if (is_paced)
        limit_lead(thread);
    if (!make_room(thread, bytes) || !is_busy)
        return;
    uint8_t *start = first_unpublished(thread);
    if (start + bytes > ring_of(thread) + thread->ring_populated) {
        populate(start, bytes);
        thread->ring_populated = start + bytes - ring_of(thread);
    } else if (runtime.control->spins) {
        arch_claim_lines(&thread->context, start, start + bytes);
    }
}

/* Lets translated code run until its chunk is full. Whoever wants the thread stopped sets a flag
 * and then the limit, so the caller must check the flags after this.
 *
 * Only make_room moves the end of the chunk, and the dispatcher comes here after each record of
 * its own. So whatever events came between, the cursor stays in room that was found for it. */
void channel_arm(struct thread *thread) {
    struct cs_channel *channel = channel_of(thread);
    bool tracing = is_tracing(thread);
    uint32_t unpublished = unpublished_bytes(thread);
    if (unpublished >= MAX_TURN_BYTES)
        end_spin(thread);
    bool is_spinning = thread->spin.is_blocked;
    bool can_start_over = !unpublished && thread->position != thread->lap &&
                          channel->consumed.events == channel->published;
    /* The records of a turn must stay unpublished, and then lie within the overshoot. */
    if (tracing && !(is_spinning && unpublished) &&
        (can_start_over || thread->position + unpublished >= thread->chunk_end))
        begin_chunk(thread);
    uint64_t end = is_spinning ? thread->position + MAX_TURN_BYTES : thread->chunk_end;
    channel->stop_value = arch_limit(tracing, ring_of(thread), true);
    channel->limit = arch_limit(tracing, ring_of(thread) + end - thread->lap, false);
}

/* After it has woken or made another thread. */
void channel_note_peer(struct thread *thread) {
    thread->last_wake_event = channel_of(thread)->published;
    uint64_t end = thread->position + small_chunk_bytes();
    if (shares_memory(thread) && thread->chunk_end > end)
        thread->chunk_end = end;
}

void interrupt_thread(struct thread *thread) {
    channel_of(thread)->limit = channel_of(thread)->stop_value;
}

const uint64_t *ask(struct thread *thread, enum cs_request_kind kind) {
    struct cs_control *control = runtime.control;
    struct cs_channel *channel = channel_of(thread);
    channel->request.kind = kind;
    channel->request.pid = thread->group->pid;
    channel->request.tid = thread->tid;
    channel->waiting = CS_AWAITING_ANSWER;
    cs_set_add(control->asking, thread->segment);
    bell_ring(&control->server);
    if (kind == CS_ASK_TRANSLATION && cs_should_poll(&thread->polling)) {
        for (uint32_t spin = control->spins; spin && channel->waiting; spin--) {
            cs_relax();
            if (spin % CS_SPINS_PER_YIELD == 1)
                SYSCALL(sched_yield);
        }
        cs_note_poll(&thread->polling, !channel->waiting);
    }
    while (channel->waiting) {
        uint32_t awake = CS_AWAITING_ANSWER;
        atomic_compare_exchange_strong(&channel->waiting, &awake, CS_SLEEPING_FOR_ANSWER);
        if (!supervisor_is_alive())
            return NULL;
        futex_wait(&channel->waiting, CS_SLEEPING_FOR_ANSWER, PATIENCE_NANOSECONDS);
    }
    return channel->answer;
}
