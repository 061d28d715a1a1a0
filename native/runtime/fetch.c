/* Gets the block for a pc: from the cache, else from the store, else from the translator. */
#include "cache.h"

/* A mapping may reach beyond its file, and reading there is a bus error. */
static bool lies_past_its_file(uint64_t page, const struct region *region) {
    enum { POPULATE_READ = 22 }; /* advice that older headers lack */
    return region->has_file && SYSCALL(madvise, page, CODE_PAGE, POPULATE_READ) == -EFAULT;
}

/* How many bytes may be translated at `pc`, and how. */
static struct cs_block_key key_for(struct thread *thread, uint64_t pc,
                                   const struct region *region) {
    struct cs_block_key key = {.variant = thread->cache->variant};
    unsigned in_page = CODE_PAGE - pc % CODE_PAGE;
    struct region next = *region;
    key.limit = key.available = MIN(in_page, CS_BLOCK_BYTES);
    if (in_page < CS_LONGEST_INSTRUCTION && region_find(thread, pc + in_page, &next) &&
        !lies_past_its_file(pc + in_page, &next))
        key.available = CS_LONGEST_INSTRUCTION;
    if (region->changeable || next.changeable) {
        key.variant |= CS_CHANGEABLE;
        key.phase = pc % 4;
    }
    const struct section *section = section_overlapping(pc, pc + key.limit);
    if (section && section->start > pc) {
        key.limit = section->start - pc;
    } else if (section) {
        key.variant |= CS_RESTARTABLE;
        key.limit = 1;
    }
    return key;
}

/* Returns the translation's offset in the store, or 0. */
static uint32_t translate(struct thread *thread, uint64_t pc, const struct region *region) {
    struct cs_block_key key = key_for(thread, pc, region);
    uint8_t bytes[CS_BLOCK_BYTES];
    arch_read_code(bytes, pc, key.available);
    key.hash = cs_hash_of_code(bytes, key.available);
    uint32_t offset = store_find(&key, bytes);
    if (offset)
        return offset;
    struct cs_request *request = &channel_of(thread)->request;
    request->key = key;
    request->size = key.available;
    request->arguments[0] = region->object;
    memcpy(request->bytes, bytes, key.available);
    request->arguments[1] = CODE_PAGE - pc % CODE_PAGE;
    arch_read_code(request->onward, pc, MIN(request->arguments[1], sizeof request->onward));
    const uint64_t *answer = ask(thread, CS_ASK_TRANSLATION);
    if (answer && answer[0])
        return store_block(answer[0]) ? answer[0] : 0;
    last_failure = (struct cs_failure){.reason = CS_DETACH_NO_TRANSLATION};
    return 0;
}

/* A block that slept while the program ran unseen is used again only if its code is the same. */
static struct block *revalidate(struct cache *cache, struct block *block,
                                const struct region *region) {
    uint8_t bytes[CS_BLOCK_BYTES];
    const struct cs_block *translation = block->translation;
    bool has_moved = block->object && block->object_offset != offset_in_object(region, block->pc);
    bool is_alike = block->object == region->object && !has_moved &&
                    !(translation->key.variant & CS_CHANGEABLE) == !region->changeable &&
                    !(translation->key.variant & CS_RESTARTABLE) &&
                    block->pc + translation->byte_count <= region->end;
    if (is_alike)
        arch_read_code(bytes, block->pc, translation->byte_count);
    if (!is_alike || !same_bytes(bytes, cs_block_bytes(translation), translation->byte_count)) {
        block_discard(cache, block);
        return NULL;
    }
    block_wake(cache, block);
    sections_discover(translation, block->pc);
    return block->dead ? NULL : block;
}

/* Reading an absent page may wait for a thread of the program itself, through userfaultfd, and
 * that thread may need the lock. Such a page is put in `touched_page`, to be read without it. */
static bool is_absent(struct thread *thread, uint64_t address, const struct region *region) {
    uint64_t page = address & -runtime.page_size;
    uint8_t is_resident = true;
    if (page == thread->touched_page || (region->object && !region->changeable))
        return false;
    thread->touched_page = page;
    SYSCALL(mincore, page, 1, &is_resident);
    return !(is_resident & 1);
}

static void touch_page(struct thread *thread, const struct region *region) {
    uint8_t byte;
    thread_wait(thread);
    if (!lies_past_its_file(thread->touched_page, region))
        arch_read_code(&byte, thread->touched_page, 1);
    thread_proceed(thread, runtime.control->sequence);
}

static bool must_touch_page(struct thread *thread, uint64_t pc, const struct region *region) {
    uint64_t last = pc + CS_LONGEST_INSTRUCTION - 1;
    struct region next;
    if ((pc ^ last) < runtime.page_size || !region_find(thread, last, &next))
        return is_absent(thread, pc, region);
    /* The second page is touched only after the first. */
    return thread->touched_page != (last & -runtime.page_size) &&
           (is_absent(thread, pc, region) || is_absent(thread, last, &next));
}

/* A JIT compiler reuses addresses, so the supervisor looks for the code's name before it runs. */
static uint32_t number_generated_block(struct thread *thread, uint64_t pc,
                                       const struct cs_block *translation) {
    if (!runtime.control->numbers_generated_blocks)
        return 0;
    struct cs_request *request = &channel_of(thread)->request;
    request->arguments[0] = pc;
    request->size = translation->byte_count;
    memcpy(request->bytes, cs_block_bytes(translation), request->size);
    const uint64_t *answer = ask(thread, CS_ASK_BLOCK_OFFSET);
    return answer ? answer[0] : 0;
}

enum problem { NO_PROBLEM, NOT_EXECUTABLE, NOT_RESIDENT, NO_RESOURCES };

static enum problem find_or_install(struct thread *thread, uint64_t pc, struct region *region,
                                    struct block **found) {
    struct cache *cache = thread->cache;
    struct block *block = block_find(cache, pc);
    if (block && block->awake && (*found = block))
        return NO_PROBLEM;
    if (pc % ARCH_INSTRUCTION_ALIGNMENT || !region_find(thread, pc, region))
        return NOT_EXECUTABLE;
    if (must_touch_page(thread, pc, region))
        return NOT_RESIDENT;
    thread->touched_page = 0; /* It may be absent again next time. */
    if (block && !block->dead && (*found = revalidate(cache, block, region)))
        return NO_PROBLEM;
    if (!cache_make_room(cache))
        return cache->block_count > 1 && cache_replace() ? NO_PROBLEM : NO_RESOURCES;
    uint32_t offset = translate(thread, pc, region);
    if (!offset)
        return NO_RESOURCES;
    if (!region->object)
        region->offset = number_generated_block(thread, pc, store_block(offset));
    if (!sections_discover(store_block(offset), pc))
        *found = block_install(cache, pc, offset, region);
    return NO_PROBLEM;
}

struct block *fetch_block(struct thread *thread, uint64_t pc) {
    struct block *block = block_find(thread->cache, pc);
    if (block && block->awake)
        return block;
    block = NULL;
    struct region region;
    lock(&runtime.lock);
    enum problem problem =
        thread->cache == runtime.cache ? find_or_install(thread, pc, &region, &block) : NO_PROBLEM;
    unlock(&runtime.lock);
    if (problem == NO_PROBLEM || must_leave(thread))
        return block;
    if (problem == NOT_RESIDENT)
        touch_page(thread, &region);
    else if (problem == NO_RESOURCES)
        detach_after_failure(thread);
    else if (!arch_emulate_fetch(thread))
        raise_fetch_fault(thread, pc);
    return NULL;
}
