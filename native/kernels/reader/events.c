/* What each of a thread's events means to the reader. */
#include <string.h>
#include <unistd.h>

#include "reader.h"

static void report_change(struct cs_reader *reader, struct cs_space *space, uint64_t start,
                          uint64_t end) {
    notify(reader,
           (struct cs_notice){CS_SPACE_CHANGED, .space = space, .start = start, .end = end});
}

static void move_mapping(struct cs_reader *reader, struct cs_space *space, const uint64_t *range) {
    const struct cs_mapping *old = cs_space_find(space, range[0]);
    struct cs_mapping new = old ? *old : (struct cs_mapping){0};
    new.offset += old ? range[0] - old->start : 0;
    new.start = range[2];
    new.end = range[3];
    cs_space_unmap(space, range[0], range[1]);
    cs_space_map(space, &new);
    report_change(reader, space, range[0], range[1]);
    report_change(reader, space, range[2], range[3]);
}

static void change_space(struct cs_reader *reader, struct cs_space *space,
                         const struct cs_event *event) {
    const uint64_t *arguments = event->arguments;
    uint64_t start = arguments[0], end = arguments[1];
    lanes_finish(reader->lanes);
    if (event->kind == CS_EVENT_MOVE)
        return move_mapping(reader, space, arguments);
    if (event->kind == CS_EVENT_MAP) {
        cs_space_map(space,
                     &(struct cs_mapping){start, end, arguments[2], arguments[3], arguments[4]});
    } else if (event->kind == CS_EVENT_ADVISE) {
        cs_space_advise(space, start, end, arguments[2]);
    } else {
        const struct cs_mapping *whole = end ? NULL : cs_space_find(space, start);
        end = end ? end : whole ? whole->end : start;
        cs_space_unmap(space, start, end);
    }
    report_change(reader, space, start, end);
}

/* Whether a thread may have been woken from that futex, and has not said so yet. Only the kernel
 * can tell it from one that sleeps on, and asking is slow. */
static bool may_be_waking(const struct cs_reader *reader, uint32_t bucket, bool asks_kernel) {
    for (size_t i = 0; i < reader->streams.count; i++) {
        const struct stream *other = reader->streams.items[i];
        if (other->is_blocked && other->channel->awaited_futex == bucket + 1 &&
            !next_event(other) && (!asks_kernel || strchr("RD", stream_state(other))))
            return true;
    }
    return false;
}

/* Threads that were woken join the model here, however long the host takes to run them. But the
 * one that was woken may run natively, as beside a Python block, and then it never reports. */
static void wait_for_woken(struct cs_reader *reader, uint32_t bucket, uint32_t returns) {
    enum { POLL_MICROSECONDS = 20, POLLS_PER_CHECK = 8, PATIENCE_NANOSECONDS = 200 * 1000 * 1000 };
    _Atomic uint32_t *returned = &reader->shared->control->futexes[bucket].returns;
    for (uint64_t deadline = 0, polls = 1; (int32_t)(*returned - returns) < 0; polls++) {
        if (!may_be_waking(reader, bucket, polls % POLLS_PER_CHECK == 0))
            return;
        lanes_flush(reader->lanes);
        deadline = deadline ? deadline : cs_now() + PATIENCE_NANOSECONDS;
        if (cs_now() > deadline)
            return;
        usleep(POLL_MICROSECONDS);
    }
}

static void end_failed_clone(struct cs_reader *reader, uint32_t segment) {
    struct stream *child = reader->by_segment[segment];
    if (child && !child->has_started)
        stream_end(reader, child, true);
}

bool apply_event(struct cs_reader *reader, struct stream *stream, const struct cs_event *event) {
    const uint64_t *arguments = event->arguments;
    struct cs_thread *thread = &stream->public;
    switch (event->kind) {
    case CS_EVENT_START: stream_start(reader, stream, arguments); break;
    case CS_EVENT_END: stream_end(reader, stream, true); return false;
    case CS_EVENT_SPAWN: stream_spawn(reader, stream, arguments); break;
    case CS_EVENT_CLONE_FAILED: end_failed_clone(reader, arguments[0]); break;
    case CS_EVENT_BLOCK: stream->is_blocked = true; break;
    case CS_EVENT_WAKE:
        stream->is_blocked = false;
        stream->waits++;
        break;
    case CS_EVENT_WOKE:
        wait_for_woken(reader, arguments[0], arguments[1]);
        stream->waits++;
        break;
    case CS_EVENT_SWITCH:
        notify(reader, (struct cs_notice){CS_CODE_LEAVING, thread, .code = thread->code});
        if (!is_tracing(reader, stream)) /* The thread waits for this. */
            memset(channel_counters(stream), 0, code_of(stream)->table->count * sizeof(uint64_t));
        code_leave(reader, stream);
        code_enter(reader, stream, arguments[0]);
        break;
    case CS_EVENT_MAP:
    case CS_EVENT_UNMAP:
    case CS_EVENT_MOVE:
    case CS_EVENT_ADVISE: change_space(reader, thread->space, event); break;
    case CS_EVENT_SIGNAL:
        notify(reader, (struct cs_notice){CS_SIGNAL_ENTERED, thread, .start = arguments[0]});
        break;
    case CS_EVENT_SIGRETURN:
        notify(reader, (struct cs_notice){CS_SIGNAL_RETURNED, thread, .start = arguments[0]});
        break;
    case CS_EVENT_CODE_CHANGED: interrupt_all(reader); break;
    case CS_EVENT_CODE_FREED:
        lanes_add(reader->lanes, (struct cs_slice){thread, stream->records_end, stream->records_end,
                                                   stream->waits, arguments[0], arguments[1]});
        stream->freed_up_to = arguments[1];
        break;
    case CS_EVENT_MARK: tally_mark(reader, stream, arguments[0], arguments[1]);
    }
    return true;
}
