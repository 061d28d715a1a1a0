/* The reader's thread, and the commands that Python gives it. */
#include "reader.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "allocate.h"

enum { SWEEP_NANOSECONDS = 100 * 1000 * 1000 };

/* Has the kernel mark the control block when this thread ends, however it ends. */
static void show_life(struct cs_control *control) {
    static _Thread_local struct robust_list_head head;
    static _Thread_local struct robust_list entry;
    head.list.next = &entry;
    entry.next = &head.list;
    head.futex_offset = (char *)&control->supervisor - (char *)&entry;
    syscall(SYS_set_robust_list, &head, sizeof head);
    control->supervisor = syscall(SYS_gettid);
}

static void withdraw_all(struct cs_reader *reader) {
    struct stream **streams = reader->streams.items;
    for (size_t i = 0; i < reader->streams.count; i++)
        if (streams[i]->has_started)
            stream_withdraw(reader, streams[i]);
    for (size_t i = 0; i < reader->streams.count; i++)
        if (streams[i]->memory)
            memory_withdraw(reader, streams[i]->memory);
}

/* New analyses get counters above those of the ones that stay. Returns the first. */
static unsigned assign_counters(struct cs_reader *reader) {
    struct cs_analysis **analyses = reader->now.analyses;
    unsigned end = 0;
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        if (analyses[index] && !(reader->audience >> index & 1))
            end = analyses[index]->first_counter + analyses[index]->counter_count;
    reader->counter_count = end;
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++) {
        if (analyses[index] && reader->audience >> index & 1) {
            analyses[index]->analysis_index = index;
            analyses[index]->first_counter = reader->counter_count;
            reader->counter_count += analyses[index]->counter_count;
        }
    }
    return end;
}

/* Takes up `next`. An analysis that keeps its index notices nothing; one that goes hears that all
 * has ended, and the tables have its last counts; one that comes hears that all has started. */
static void configure(struct cs_reader *reader) {
    uint64_t changed = 0;
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        changed |= (uint64_t)(reader->now.analyses[index] != reader->next.analyses[index]) << index;
    reader->audience = changed;
    withdraw_all(reader);
    reader->audience = ~changed;
    tally_snapshot(reader);
    lanes_stop(reader->lanes);

    reader->now = reader->next;
    reader->audience = changed;
    reader->lanes = lanes_start(&reader->now);
    pace_begin(reader);
    for (size_t i = 0; i < reader->streams.count; i++)
        tally_close_regions(reader, reader->streams.items[i]);
    unsigned first_new = assign_counters(reader);
    for (size_t i = 0; i < reader->streams.count; i++) {
        struct stream *stream = reader->streams.items[i];
        merge_unpark(reader, stream);
        if (!stream->has_started)
            continue;
        memset(stream->public.counters + first_new, 0, (reader->counter_count - first_new) * 8);
        stream_announce(reader, stream, NULL);
    }
    reader->audience = UINT64_MAX;
    bool reads_python_code = false;
    for (unsigned index = 0; index < CS_MAX_ANALYSES; index++)
        reads_python_code |=
            reader->now.analyses[index] && reader->now.analyses[index]->reads_python_code;
    reader->shared->control->logs_python_code = reads_python_code;
    reader->shared->control->variant = reader->now.variant;
    interrupt_all(reader);
}

/* The caller has made every measured process bound to leave. */
static void read_to_the_end(struct cs_reader *reader) {
    do
        interrupt_all(reader);
    while (merge_step(reader));
}

static void finish(struct cs_reader *reader) {
    reader->shared->control->supervisor = 0;
    read_to_the_end(reader);
    streams_sweep(reader);
    while (reader->streams.count) {
        struct stream *stream = reader->streams.items[0];
        char state = stream->has_started ? stream_state(stream) : 'X';
        if (state != 'X' && state != 'Z')
            tally_remark(reader, stream, STILL_RUNNING);
        stream_end(reader, stream, false);
    }
}

static void obey(struct cs_reader *reader, enum command command) {
    struct cs_control *control = reader->shared->control;
    uint64_t sequence = control->sequence;
    reader->obeying = command;
    if (command == FINISH) {
        finish(reader);
    } else if (command == END_REGIONS) {
        control->epoch |= 1;
        read_to_the_end(reader);
    } else if (command == CATCH_UP || command == CHECKPOINT) {
        while (!merge_has_passed(reader, sequence) && merge_step(reader)) {
        }
    }
    if (reader->errand) {
        lanes_finish(reader->lanes);
        reader->errand();
        reader->errand = NULL;
    }
    if (command == CONFIGURE)
        configure(reader);
    else
        tally_snapshot(reader);
    if (command != SNAPSHOT && command != CHECKPOINT)
        tally_clear(reader);
    reader->command = reader->obeying = NO_COMMAND;
    sem_post(&reader->command_done);
}

static void *run(void *argument) {
    struct cs_reader *reader = argument;
    struct cs_bell *bell = &reader->shared->control->reader;
    show_life(reader->shared->control);
    uint64_t next_sweep = 0;
    for (unsigned steps = 0;; steps++) {
        enum command command = reader->command;
        if (command)
            obey(reader, command);
        if (command == FINISH)
            return NULL;
        bool is_idle = !merge_step(reader);
        if ((is_idle || reader->active.count < 2 || steps % 1024 == 0) && cs_now() > next_sweep) {
            streams_sweep(reader);
            next_sweep = cs_now() + SWEEP_NANOSECONDS;
        }
        if (is_idle) {
            lanes_flush(reader->lanes);
            uint32_t rings = cs_bell_listen(bell);
            if (!reader->command && !merge_has_work(reader))
                cs_futex_wait(&bell->rings, rings, SWEEP_NANOSECONDS);
            bell->sleeping = 0;
        }
    }
}

/* Whether the command is done. A signal, or a short wait, returns false first. */
CS_EXPORT bool cs_reader_await(struct cs_reader *reader) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    return !sem_timedwait(&reader->command_done, &deadline);
}

CS_EXPORT uint64_t cs_reader_heartbeat(const struct cs_reader *reader) { return reader->heartbeat; }

CS_EXPORT uint64_t cs_reader_thread_count(const struct cs_reader *reader) {
    return reader->threads_started;
}

/* Begins a command, which cs_reader_await completes. Each fills the tables; all but SNAPSHOT and
 * CHECKPOINT then forget the threads that have ended.
 *   SNAPSHOT     as far as the traces have been read
 *   CATCH_UP     up to the latest event, as is CHECKPOINT
 *   END_REGIONS  after every process has left, until cs_reader_admit
 *   FINISH       the same for good: only cs_reader_free may follow */
CS_EXPORT void cs_reader_command(struct cs_reader *reader, enum command command) {
    reader->command = command;
    cs_bell_ring(&reader->shared->control->reader);
}

/* Begins a CATCH_UP that ends with `errand`, at a moment when no analysis has slices in hand. */
CS_EXPORT void cs_reader_begin_catch_up(struct cs_reader *reader, void (*errand)(void)) {
    reader->errand = errand;
    cs_reader_command(reader, CATCH_UP);
}

/* Begins a command too. New analyses must have higher indices than all that stay, and each must
 * live until it has been replaced. */
CS_EXPORT void cs_reader_configure(struct cs_reader *reader, struct cs_analysis **analyses,
                                   uint32_t variant, bool keeps_threads, unsigned worker_limit) {
    reader->next = (struct configuration){
        .variant = variant, .keeps_threads = keeps_threads, .worker_limit = worker_limit};
    memcpy(reader->next.analyses, analyses, sizeof reader->next.analyses);
    cs_reader_command(reader, CONFIGURE);
}

CS_EXPORT void cs_reader_admit(struct cs_reader *reader, bool inherit) {
    reader->shared->control->inherit = inherit;
    reader->shared->control->epoch += reader->shared->control->epoch & 1;
}

/* Where its counters begin in a row; and, in the upper half, where they end. */
CS_EXPORT uint64_t cs_counter_range(const struct cs_analysis *analysis) {
    return analysis->first_counter |
           (uint64_t)(analysis->first_counter + analysis->counter_count) << 32;
}

CS_EXPORT struct cs_reader *cs_reader_new(struct cs_shared *shared) {
    struct cs_reader *reader = cs_allocate(sizeof *reader);
    reader->shared = shared;
    reader->lanes = lanes_start(&reader->now);
    pace_begin(reader);
    sem_init(&reader->command_done, 0, 0);
    reader->thread = cs_thread_start(run, reader);
    return reader;
}

CS_EXPORT void cs_reader_free(struct cs_reader *reader) {
    pthread_join(reader->thread, NULL);
    lanes_stop(reader->lanes);
    for (int table = 0; table < TABLE_COUNT; table++) {
        free(reader->ended[table].items);
        free(reader->reported[table].items);
    }
    free(reader->streams.items);
    free(reader->awake.items);
    free(reader->active.items);
    free(reader);
}
