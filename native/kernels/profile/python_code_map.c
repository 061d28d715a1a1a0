#include "python_code_map.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "allocate.h"

enum {
    /* A code object's header is longer than this, so no granule has the bytecode of two. The table
     * `granules` maps each to its body's index << 32 | its distance from the bytecode + this. */
    GRANULE_BYTES = 128,
    FREED_GRANULE = 1,
    PAGE_BYTES = 4096,
    MAX_PAGES_SEARCHED = 256,
    TYPE_AT = 8, /* in any Python object */
    GENERATOR_FLAGS = 0x20 | 0x80 | 0x200, /* CO_GENERATOR, CO_COROUTINE, CO_ASYNC_GENERATOR */
};

void cs_python_code_map_init(struct python_code_map *map, const struct origin_rule *rules) {
    *map = (struct python_code_map){.rules = rules,
                                    .function_count = FIRST_PYTHON_NUMBER,
                                    .line_count = FIRST_PYTHON_NUMBER,
                                    .text_size = 1,
                                    .body_count = 1};
    map->functions = cs_allocate(FIRST_PYTHON_NUMBER * sizeof *map->functions);
    map->lines = cs_allocate(FIRST_PYTHON_NUMBER * sizeof *map->lines);
    for (uint32_t i = 0; i < FIRST_PYTHON_NUMBER; i++)
        map->lines[i].function = i;
    map->text = cs_allocate(1);
    map->bodies = cs_allocate(sizeof *map->bodies);
    cs_pairs_init(&map->body_numbers);
    cs_pairs_init(&map->function_numbers);
    cs_pairs_init(&map->line_numbers);
    cs_pairs_init(&map->files);
    cs_pairs_init(&map->processes);
}

void cs_python_code_map_deinit(struct python_code_map *map) {
    for (size_t i = 0; i < map->body_count; i++)
        free(map->bodies[i]);
    free(map->bodies);
    free(map->functions);
    free(map->lines);
    free(map->text);
    cs_pairs_deinit(&map->body_numbers);
    cs_pairs_deinit(&map->function_numbers);
    cs_pairs_deinit(&map->line_numbers);
    cs_pairs_deinit(&map->files);
    cs_pairs_deinit(&map->processes);
}

static const uint8_t *part_of(const struct cs_python_code *copy, enum cs_python_part part) {
    const uint8_t *start = (const uint8_t *)(copy + 1);
    for (unsigned i = 0; i < part; i++)
        start += copy->part_bytes[i];
    return start;
}

/* FNV-1a, going on from `hash`. */
static uint64_t hash_part(const struct cs_python_code *copy, enum cs_python_part part,
                          uint64_t hash) {
    const uint8_t *bytes = part_of(copy, part);
    hash ^= 0xcbf29ce484222325;
    for (uint32_t i = 0; i < copy->part_bytes[part]; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

/* Returns its offset in `text`. */
static uint32_t add_text(struct python_code_map *map, const struct cs_python_code *copy,
                         enum cs_python_part part) {
    const uint8_t *bytes = part_of(copy, part);
    size_t start = map->text_size, size = copy->part_bytes[part];
    CS_GROW(map->text, map->text_capacity, start + 2 * size + 1);
    char *to = map->text + start;
    for (size_t at = 0; at < size; at += copy->character_bytes[part]) {
        uint32_t character = 0;
        memcpy(&character, bytes + at, copy->character_bytes[part]);
        unsigned more = (character > 0x7f) + (character > 0x7ff) + (character > 0xffff);
        *to++ = more ? 0xff80 >> more | character >> 6 * more : character;
        while (more--)
            *to++ = 0x80 | (character >> 6 * more & 0x3f);
    }
    *to++ = '\0';
    map->text_size = to - map->text;
    return start;
}

static uint32_t number_function(struct python_code_map *map, const struct cs_python_code *copy) {
    uint64_t file_hash = hash_part(copy, CS_CODE_FILE, 0);
    uint64_t name_hash = hash_part(copy, CS_CODE_NAME, file_hash);
    uint32_t number = pairs_get(&map->function_numbers, name_hash, copy->first_line);
    if (number)
        return number;
    struct python_function function = {add_text(map, copy, CS_CODE_NAME), 0, copy->first_line, 0};
    uint32_t sibling = pairs_get(&map->files, file_hash, 0);
    if (sibling) {
        function.file = map->functions[sibling].file;
        function.origin = map->functions[sibling].origin;
    } else {
        function.file = add_text(map, copy, CS_CODE_FILE);
        const struct origin_rule *rule = map->rules;
        while (rule->pattern && fnmatch(rule->pattern, map->text + function.file, 0))
            rule++;
        function.origin = rule->origin;
        cs_pairs_put(&map->files, file_hash, 0, map->function_count);
    }
    CS_GROW(map->functions, map->function_capacity, map->function_count + 1);
    map->functions[map->function_count] = function;
    cs_pairs_put(&map->function_numbers, name_hash, copy->first_line, map->function_count);
    return map->function_count++;
}

static uint32_t number_line(struct python_code_map *map, uint32_t function, int32_t line) {
    uint32_t number = pairs_get(&map->line_numbers, function, line);
    if (number)
        return number;
    CS_GROW(map->lines, map->line_capacity, map->line_count + 1);
    map->lines[map->line_count] = (struct python_line){function, line, 0, false};
    cs_pairs_put(&map->line_numbers, function, line, map->line_count);
    return map->line_count++;
}

/* Decodes co_linetable, whose format is in CPython's InternalDocs/code_objects.md. Only the first
 * byte of an entry has its top bit set. Returns whether any code unit has a line. */
static bool read_line_table(struct python_code_map *map, const struct cs_python_code *copy,
                            struct python_body *body) {
    enum { ONE_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
    const uint8_t *next = part_of(copy, CS_LINE_TABLE);
    const uint8_t *end = next + copy->part_bytes[CS_LINE_TABLE];
    uint32_t line = copy->first_line, unit = 0;
    bool has_lines = false;
    while (next < end) {
        unsigned form = *next >> 3 & 15, length = (*next & 7) + 1;
        uint32_t varint = 0;
        next++;
        for (unsigned i = 0; i < 5 && next + i < end && (!i || next[i - 1] & 64); i++)
            varint |= (uint32_t)(next[i] & 63) << 6 * i;
        if (form >= NO_COLUMNS && form != NO_LOCATION)
            line += varint & 1 ? -(varint >> 1) : varint >> 1;
        else if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        /* A module begins on line 0. */
        uint32_t number = form == NO_LOCATION || !line ? 0 : number_line(map, body->function, line);
        has_lines |= form != NO_LOCATION;
        for (; length && unit < body->unit_count; length--)
            body->lines[unit++] = number;
        while (next < end && !(*next & 0x80))
            next++;
    }
    return has_lines;
}

/* Before 3.13, superinstructions join loads and stores of locals and constants across lines. */
static void mark_superinstructions(const struct cs_python_code *copy, unsigned version,
                                   struct python_body *body) {
    /* LOAD_CONST, LOAD_FAST, STORE_FAST, and the five pairs of them. */
    static const uint8_t opcodes[][8] = {{100, 124, 125, 44, 45, 46, 161, 167},
                                         {100, 124, 125, 84, 86, 88, 154, 158}};
    if (version - CS_OLDEST_PYTHON >= sizeof opcodes / sizeof *opcodes)
        return;
    const uint8_t *fusing = opcodes[version - CS_OLDEST_PYTHON], *code = part_of(copy, CS_BYTECODE);
    for (uint32_t unit = 0; unit + 1 < body->unit_count; unit++)
        if (body->lines[unit] != body->lines[unit + 1] &&
            memchr(fusing, code[2 * unit], sizeof *opcodes))
            body->lines[unit] |= MAY_FUSE;
}

static const struct python_body *body_of(struct python_code_map *map,
                                         const struct cs_python_code *copy, unsigned version) {
    uint32_t function = number_function(map, copy), units = copy->part_bytes[CS_BYTECODE] / 2;
    uint64_t hash = hash_part(copy, CS_LINE_TABLE, (uint64_t)copy->flags << 8 | version);
    uint64_t key = (uint64_t)function << 32 | units;
    uint32_t index = pairs_get(&map->body_numbers, key, hash);
    if (index)
        return map->bodies[index];
    struct python_body *body = cs_allocate(sizeof *body + units * sizeof *body->lines);
    body->function = function;
    body->index = map->body_count;
    body->first_line = number_line(map, function, copy->first_line);
    body->unit_count = units;
    body->first_traceable = copy->first_traceable;
    body->is_generator = copy->flags & GENERATOR_FLAGS;
    body->origin = read_line_table(map, copy, body) ? map->functions[function].origin : HIDDEN_CODE;
    mark_superinstructions(copy, version, body);
    CS_GROW(map->bodies, map->body_capacity, map->body_count + 1);
    cs_pairs_put(&map->body_numbers, key, hash, map->body_count);
    return map->bodies[map->body_count++] = body;
}

struct python_code cs_python_code_known(const struct python_code_map *map,
                                        const struct python_process *process, uint64_t address) {
    uint64_t granule = address & -(uint64_t)GRANULE_BYTES;
    uint64_t value = process->granules.slots ? pairs_get(&process->granules, granule, 0) : 0;
    struct python_code code = {granule + GRANULE_BYTES - (uint32_t)value, map->bodies[value >> 32]};
    return python_code_holds(code, address) ? code : (struct python_code){0};
}

static void set_granules(struct python_process *process, struct python_code code, bool is_alive) {
    if (!process->granules.slots)
        cs_pairs_init(&process->granules);
    uint64_t end = code.bytecode + 2 * (uint64_t)code.body->unit_count;
    for (uint64_t at = code.bytecode & -(uint64_t)GRANULE_BYTES; at < end; at += GRANULE_BYTES) {
        uint64_t value = (uint64_t)code.body->index << 32 | (at + GRANULE_BYTES - code.bytecode);
        cs_pairs_put(&process->granules, at, 0, is_alive ? value : FREED_GRANULE);
    }
}

static bool copy_holds(const struct cs_python_code *copy, uint64_t address) {
    return address - copy->bytecode < copy->part_bytes[CS_BYTECODE];
}

/* A code object that is gone, although the analysis has yet to reach its end. */
static struct python_code find_freed(struct python_code_map *map,
                                     const struct python_process *process, uint64_t address) {
    for (size_t i = 0; i < process->thread_count; i++) {
        const struct cs_freed_code *log = process->threads[i].thread->freed_code;
        uint64_t end = log ? log->written : 0, at = process->threads[i].freed_up_to;
        while (at < end && end - at <= CS_FREED_CODE_BYTES) {
            size_t offset = at % CS_FREED_CODE_BYTES, room = CS_FREED_CODE_BYTES - offset;
            const struct cs_python_code *copy = (const void *)(log->copies + offset);
            bool is_padding = room < sizeof *copy || !copy->bytecode;
            if (!is_padding && !cs_python_code_is_whole(copy, room))
                break;
            if (!is_padding && copy_holds(copy, address))
                return (struct python_code){copy->bytecode, body_of(map, copy, process->version)};
            at += is_padding ? room : copy->size;
        }
    }
    return (struct python_code){0};
}

struct remote {
    int32_t tid;
    int error;
};

static bool read_remote(void *context, void *to, uint64_t from, size_t size) {
    struct remote *remote = context;
    ssize_t done = process_vm_readv(remote->tid, &(struct iovec){to, size}, 1,
                                    &(struct iovec){(void *)from, size}, 1, 0);
    if (done < 0 && errno != EFAULT && errno != ESRCH)
        remote->error = errno;
    return done == (ssize_t)size;
}

/* The address of the nearest code object that begins before `address`, or 0. */
static uint64_t find_header(struct remote *remote, uint64_t code_type, uint64_t address) {
    uint64_t words[PAGE_BYTES / 8], end = address & -(uint64_t)8;
    for (unsigned pages = 0; pages < MAX_PAGES_SEARCHED; pages++) {
        uint64_t start = (end - 1) & -(uint64_t)PAGE_BYTES;
        if (!read_remote(remote, words, start, end - start))
            break;
        for (size_t i = (end - start) / 8; i--;)
            if (words[i] == code_type)
                return start + 8 * i - TYPE_AT;
        end = start;
    }
    return 0;
}

/* The caller frees it. NULL if the process has no code object there now. */
static struct cs_python_code *copy_living(struct remote *remote,
                                          const struct python_process *process, uint64_t address) {
    uint64_t header = find_header(remote, process->code_type, address);
    struct cs_python_code *copy = NULL;
    for (size_t room = 0, size = PAGE_BYTES; header && size > room;) {
        copy = cs_reallocate(copy, room = size);
        size = cs_copy_python_code(read_remote, remote, process->version, header, copy, room);
        if (size && size <= room && copy_holds(copy, address))
            return copy;
    }
    free(copy);
    return NULL;
}

struct python_code cs_python_code_search(struct python_code_map *map,
                                         struct python_process *process,
                                         const struct cs_thread *thread, uint64_t address) {
    uint64_t *in_vain = &map->not_code[address * 0x9e3779b97f4a7c15 >> (64 - NOT_CODE_BITS)];
    if (*in_vain == address)
        return (struct python_code){0};
    struct remote remote = {thread->tid, 0};
    struct cs_python_code *copy = copy_living(&remote, process, address);
    map->read_error = remote.error ? remote.error : map->read_error;
    /* The log comes second, so that it has any object that was freed while we read. */
    struct python_code code = find_freed(map, process, address);
    if (!code.body && copy)
        code = (struct python_code){copy->bytecode, body_of(map, copy, process->version)};
    free(copy);
    if (code.body)
        set_granules(process, code, true);
    else
        *in_vain = address;
    if (code.body && !map->first_pid)
        map->first_pid = thread->pid;
    return code;
}

bool cs_python_read_frame(const struct python_process *process, const struct cs_thread *thread,
                          uint64_t address, uint64_t *position, uint64_t *caller) {
    unsigned previous_at = process->version == CS_OLDEST_PYTHON ? 48 : 8;
    uint64_t words[POSITION_AT / 8 + 1];
    if (!read_remote(&(struct remote){thread->tid, 0}, words, address, sizeof words))
        return false;
    *position = words[POSITION_AT / 8];
    *caller = words[previous_at / 8];
    return true;
}

struct python_process *cs_python_process(const struct python_code_map *map,
                                         const struct cs_space *space) {
    uint64_t value = pairs_get(&map->processes, space->id, 0);
    return value > 1 ? (struct python_process *)value : NULL;
}

static struct python_thread *find_thread(const struct python_process *process,
                                         const struct cs_thread *thread) {
    struct python_thread *found = process->threads;
    while (found->thread != thread)
        found++;
    return found;
}

void cs_python_code_freed(struct python_code_map *map, const struct cs_slice *slice) {
    struct python_process *process = cs_python_process(map, slice->thread->space);
    struct python_code code = cs_python_code_known(map, process, slice->freed_bytecode);
    if (code.body)
        set_granules(process, code, false);
    find_thread(process, slice->thread)->freed_up_to = slice->freed_up_to;
}

void cs_python_code_map_notify(struct python_code_map *map, const struct cs_notice *notice) {
    const struct cs_thread *thread = notice->thread;
    const struct cs_space *space = thread ? thread->space : notice->space;
    struct python_process *process = space ? cs_python_process(map, space) : NULL;
    if (notice->kind == CS_THREAD_STARTED) {
        if (!process) {
            process = cs_allocate(sizeof *process);
            cs_pairs_put(&map->processes, space->id, 0, (uint64_t)process);
        }
        CS_GROW(process->threads, process->thread_capacity, process->thread_count + 1);
        process->threads[process->thread_count++] =
            (struct python_thread){thread, thread->freed_code ? thread->freed_code->passed : 0};
    } else if (notice->kind == CS_THREAD_ENDING) {
        struct python_thread *ended = find_thread(process, thread);
        *ended = process->threads[--process->thread_count];
    } else if (notice->kind == CS_SPACE_ENDING && process) {
        cs_pairs_deinit(&process->granules);
        free(process->threads);
        free(process);
        cs_pairs_put(&map->processes, space->id, 0, 1);
    }
}
