/* Makes and replaces code caches, and copies translations into them. */
#include "cache.h"

#include <sys/mman.h>

enum {
    HUGE_PAGE = 2 << 20,
    FIRST_BYTES = 256 << 10, /* of each area */
    ALIASED_CODE_BYTES = 64 << 20,
    STUBS_BYTES = 4096, /* Stubs are seldom run, so they are kept together. */
    LARGEST_BLOCK_BYTES = UINT16_MAX + ARCH_PROLOGUE_BYTES + 32 + 2 * STUBS_BYTES,
    SPARE_PATHS = 4096, /* kept for faults in a cache that is full */
};

static void release(struct cache *cache) {
    area_close(&cache->block_area);
    area_close(&cache->path_area);
    area_close(&cache->table_area);
    area_close(&cache->code_area);
    area_close(&cache->run_area);
    area_close(&cache->own_area);
}

static bool open_code(struct cache *cache) {
    size_t bytes = ROUND_UP(MIN(runtime.control->code_cache_bytes, ARCH_JUMP_REACH), 64 << 10);
    if (area_open(&cache->code_area, 4 * FIRST_BYTES, bytes, PROT_READ | PROT_WRITE | PROT_EXEC))
        return true;
    /* PR_SET_MDWE and SELinux refuse so. */
    if (last_failure.error != EACCES || !arch_can_alias_code() ||
        !areas_open_aliased(&cache->code_area, &cache->run_area, MIN(bytes, ALIASED_CODE_BYTES)))
        return false;
    cache->run_offset = cache->run_area.start - cache->code_area.start;
    return true;
}

static struct cache *cache_new(void) {
    struct area own;
    if (!area_open(&own, sizeof(struct cache), sizeof(struct cache), PROT_READ | PROT_WRITE))
        return NULL;
    struct cache *cache = (struct cache *)own.start;
    cache->own_area = own;
    if (!area_open(&cache->block_area, FIRST_BYTES, BLOCK_LIMIT * sizeof(struct block),
                   PROT_READ | PROT_WRITE) ||
        !area_open(&cache->path_area, FIRST_BYTES, CS_PATH_LIMIT * sizeof(struct path),
                   PROT_READ | PROT_WRITE) ||
        !area_open(&cache->table_area, 2 * FIRST_BYTES, sizeof(struct cs_table), PROT_NONE) ||
        !open_code(cache) ||
        !segment_map(cache->segment = segment_allocate(), cache->table_area.start,
                     cache->table_area.size)) {
        if (cache->segment)
            cs_set_remove(runtime.control->in_use, cache->segment);
        release(cache);
        return NULL;
    }
    cache->blocks = (struct block *)cache->block_area.start;
    cache->paths = (struct path *)cache->path_area.start;
    cache->table = (struct cs_table *)cache->table_area.start;
    cache->code = cache->code_area.start;
    return cache;
}

bool cache_replace(void) {
    struct cache *cache = cache_new(), *old = runtime.cache;
    if (!cache)
        return false;
    cache->table->variant = runtime.variant = cache->variant = runtime.control->variant;
    cache->block_count = cache->path_count = 1;
    arch_write_miss(cache->code);
    cache->free_code = cache->code + ARCH_STUB_BYTES;
    runtime.cache = cache;
    if (old) {
        old->table->superseded = 1;
        for (struct thread *thread = runtime.threads; thread; thread = thread->next)
            if (thread->state == THREAD_RUNNING)
                interrupt_thread(thread);
        if (!old->threads)
            release(old);
    }
    return true;
}

/* In a forked child, which keeps its parent's cache even if a sibling had just replaced that. */
void cache_make_current(struct cache *cache) {
    struct cache *newer = runtime.cache;
    runtime.cache = cache;
    runtime.variant = cache->variant;
    if (newer != cache && !newer->threads)
        release(newer);
}

/* In a forked child: further paths go into a table of its own. */
bool cache_fork(struct cache *cache, uint32_t segment) {
    if (!segment_map(segment, cache->table, cache->table_area.size))
        return false;
    cache->segment = segment;
    cache->table->variant = cache->variant;
    cache->table->count = cache->table->inherited = cache->path_count;
    cache->table->users = cache->threads = 1;
    return true;
}

void cache_leave(struct thread *thread) {
    struct cache *cache = thread->cache;
    thread->cache = NULL;
    if (cache && !--cache->threads && cache != runtime.cache)
        release(cache);
}

void cache_join(struct thread *thread) {
    cache_leave(thread);
    struct cache *cache = thread->cache = runtime.cache;
    cache->threads++;
    cache->table->users++;
    unlink_table(thread);
    arch_forget_calls(thread);
    arch_set_tracing(thread, cache->variant & CS_TRACING);
}

static bool fit_paths(struct cache *cache, uint32_t count) {
    return count <= CS_PATH_LIMIT && area_grow(&cache->path_area, count * sizeof(struct path)) &&
           area_grow(&cache->table_area, offsetof(struct cs_table, paths) +
                                             count * sizeof(struct cs_path_entry)) &&
           (cache->variant & CS_TRACING || threads_fit_counters(count));
}

bool cache_make_room(struct cache *cache) {
    size_t before = cache->code_area.size;
    if (!area_grow(&cache->code_area, cache->free_code - cache->code + LARGEST_BLOCK_BYTES))
        return false;
    /* A large program gains from huge pages; a small one should not pay for clearing them. */
    if (cache->code_area.size > HUGE_PAGE && (before <= HUGE_PAGE || cache->block_count == 1))
        SYSCALL(madvise, cache->code + HUGE_PAGE, cache->code_area.size - HUGE_PAGE, MADV_HUGEPAGE);
    return cache->block_count < BLOCK_LIMIT &&
           area_grow(&cache->block_area, (cache->block_count + 1) * sizeof(struct block)) &&
           fit_paths(cache, cache->path_count + SPARE_PATHS);
}

struct block *block_find(struct cache *cache, uint64_t pc) {
    for (uint32_t i = *pc_bucket(cache, pc); i; i = cache->blocks[i].next_by_pc)
        if (cache->blocks[i].pc == pc)
            return &cache->blocks[i];
    return NULL;
}

struct block *block_at_code(struct cache *cache, uint64_t address) {
    uint32_t low = 1, high = cache->block_count;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        *((uint64_t)cache->blocks[middle].body <= address ? &low : &high) = middle;
    }
    return &cache->blocks[low];
}

static uint32_t add_path(struct cache *cache, const struct block *block, uint8_t instruction_count,
                         enum cs_exit_kind kind) {
    uint32_t id = cache->path_count++;
    cache->paths[id] = (struct path){block - cache->blocks, 0, 0, instruction_count, false,
                                     kind == CS_EXIT_PARTIAL};
    cache->table->paths[id] = (struct cs_path_entry){block->pc,         block->store_offset,
                                                     block->object,     block->object_offset,
                                                     instruction_count, kind};
    atomic_store_explicit(&cache->table->count, cache->path_count, memory_order_release);
    return id;
}

static void relocate(const struct block *block) {
    const struct cs_block *translation = block->translation;
    const struct cs_step *step = cs_first_step(translation);
    uint8_t *code = block->body + translation->first_instruction;
    unsigned offset = 0;
    for (unsigned i = 0; i < translation->instruction_count; i++, step = cs_next_step(step)) {
        for (unsigned j = 0; j < 2 && step->address_at[j]; j++)
            arch_add_to_address(code + step->address_at[j], block->pc + offset);
        code += step->code_size;
        offset = cs_offset_after(step, offset);
    }
    if (translation->key.variant & CS_CHANGEABLE && translation->first_instruction)
        arch_add_to_address(block->body + ARCH_GUARD_ADDRESS_AT, block->pc);
}

static uint8_t *add_stub(struct cache *cache, uint32_t id) {
    if (cache->stubs_end - cache->free_stub < ARCH_STUB_BYTES) {
        cache->free_stub = (uint8_t *)ROUND_UP((uint64_t)cache->free_code, 64);
        cache->free_code = cache->stubs_end = cache->free_stub + STUBS_BYTES;
    }
    uint8_t *stub = cache->free_stub;
    cache->free_stub += ARCH_STUB_BYTES;
    cache->paths[id].stub = stub - cache->code;
    arch_write_stub(stub, id);
    return stub;
}

static void add_exits(struct cache *cache, const struct block *block) {
    for (unsigned i = 0; i < block->translation->exit_count; i++) {
        const struct cs_exit *exit = &cs_block_exits(block->translation)[i];
        uint32_t id = add_path(cache, block, exit->instruction_count, exit->kind);
        if (exit->kind == CS_EXIT_RETURNED)
            arch_add_to_address(block->body + exit->id_at[0], -(block->pc + exit->target));
        else
            for (unsigned j = 0; j < 2 && exit->id_at[j]; j++)
                arch_set_path(block->body + exit->id_at[j], id, cache->variant & CS_TRACING);
        if (exit->jump_at)
            arch_set_jump(block->body + exit->jump_at, add_stub(cache, id));
        if (exit->kind == CS_EXIT_ABORT)
            section_describe(block->body, cache->run_offset, exit);
    }
}

struct block *block_install(struct cache *cache, uint64_t pc, uint32_t store_offset,
                            const struct region *region) {
    const struct cs_block *translation = store_block(store_offset);
    uint32_t index = cache->block_count;
    area_populate(&cache->code_area, cache->free_code - cache->code);
    area_populate(&cache->block_area, index * sizeof(struct block));
    area_populate(&cache->path_area, cache->path_count * sizeof(struct path));
    area_populate(&cache->table_area, (uint8_t *)&cache->table->paths[cache->path_count] -
                                          cache->table_area.start);
    struct block *block = &cache->blocks[index];
    block->pc = pc;
    block->body = (uint8_t *)ROUND_UP((uint64_t)cache->free_code + ARCH_PROLOGUE_BYTES, 32);
    block->translation = translation;
    block->store_offset = store_offset;
    block->object = region->object;
    block->object_offset = offset_in_object(region, pc);
    block->first_path = cache->path_count;
    cache->free_code = block->body + translation->code_size;

    arch_write_prologue(block->body, pc, cache->variant & CS_TRACING, cache->code);
    memcpy(block->body, (const uint8_t *)translation + translation->code_at,
           translation->code_size);
    relocate(block);
    add_exits(cache, block);
    arch_code_written(block->body - ARCH_PROLOGUE_BYTES,
                      ARCH_PROLOGUE_BYTES + translation->code_size);

    block_wake(cache, block);
    block->next_by_page = *page_bucket(cache, pc);
    *page_bucket(cache, pc) = index;
    atomic_store_explicit(&block->next_by_pc, *pc_bucket(cache, pc), memory_order_relaxed);
    cache->block_count++;
    atomic_store_explicit(pc_bucket(cache, pc), index, memory_order_release);
    return block;
}

void block_wake(struct cache *cache, struct block *block) {
    block->next_awake = cache->awake;
    cache->awake = block - cache->blocks;
    atomic_store_explicit(&block->awake, true, memory_order_release);
}

/* The path of a block's first instructions, or 0 if no id is left. */
uint32_t block_prefix(struct cache *cache, struct block *block, unsigned instruction_count,
                      bool ends_partway) {
    for (uint32_t id = block->prefixes; id; id = cache->paths[id].next)
        if (cache->paths[id].instruction_count == instruction_count &&
            cache->paths[id].ends_partway == ends_partway)
            return id;
    if (!fit_paths(cache, cache->path_count + 1))
        return 0;
    const struct cs_step *last = cs_first_step(block->translation);
    for (unsigned i = 1; i < instruction_count; i++)
        last = cs_next_step(last);
    enum cs_exit_kind kind = last->flags & CS_LOOPS_BACK ? CS_EXIT_TAKEN : CS_EXIT_ONWARD;
    uint32_t id = add_path(cache, block, instruction_count, ends_partway ? CS_EXIT_PARTIAL : kind);
    cache->paths[id].next = block->prefixes;
    return block->prefixes = id;
}
