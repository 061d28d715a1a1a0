/* Carries the runtime's requests to Python (engine/server.py) and the answers back, and keeps the
 * store of translations. Only cs_server_answer and cs_server_nudge are for more than one thread. */
#include <sched.h>
#include <string.h>

#include "allocate.h"
#include "assembler/assembler.h"
#include "shared.h"

static struct cs_block *block_at(struct cs_shared *shared, uint32_t offset) {
    return (struct cs_block *)(shared->store + offset);
}

static _Atomic uint32_t *bucket_of(struct cs_shared *shared, const struct cs_block_key *key) {
    return &((struct cs_store *)shared->store)->buckets[key->hash % CS_STORE_BUCKETS];
}

static uint32_t find(struct cs_shared *shared, const struct cs_block_key *key,
                     const uint8_t *bytes) {
    uint32_t offset = *bucket_of(shared, key);
    for (const struct cs_block *block; offset; offset = block->next) {
        block = block_at(shared, offset);
        if (!memcmp(&block->key, key, sizeof *key) &&
            !memcmp(cs_block_bytes(block), bytes, block->byte_count))
            break;
    }
    return offset;
}

/* Where the next `size` bytes of blocks are to be written, or NULL if the store is full. */
CS_EXPORT void *cs_store_room(struct cs_shared *shared, uint64_t size) {
    if (size + UINT16_MAX >= shared->store_bytes - shared->store_used)
        return NULL;
    if (size > UINT16_MAX)
        cs_populate(shared->store + shared->store_used, size);
    return shared->store + shared->store_used;
}

/* Publishes the blocks that were written there. Returns the offset of the first. */
CS_EXPORT uint32_t cs_store_add(struct cs_shared *shared, uint32_t size) {
    uint32_t first = shared->store_used;
    shared->store_used += size;
    for (uint32_t offset = first; offset < first + size; offset += block_at(shared, offset)->size) {
        struct cs_block *block = block_at(shared, offset);
        _Atomic uint32_t *bucket = bucket_of(shared, &block->key);
        block->next = atomic_load_explicit(bucket, memory_order_relaxed);
        atomic_store_explicit(bucket, offset, memory_order_release);
    }
    return first;
}

CS_EXPORT void cs_server_answer(struct cs_shared *shared, uint32_t segment, const uint64_t *words,
                                uint32_t count) {
    struct cs_channel *channel = cs_segment(shared, segment);
    memcpy(channel->answer, words, count * sizeof *words);
    if (atomic_exchange(&channel->waiting, CS_ANSWERED) == CS_SLEEPING_FOR_ANSWER)
        cs_futex_wake(&channel->waiting);
}

/* Takes the threads in turn, so that none can keep the others waiting. */
static uint32_t take_asker(struct cs_shared *shared) {
    _Atomic uint64_t *asking = shared->control->asking;
    uint32_t words = shared->control->highest_segment / 64 + 1, from = shared->last_asker + 1;
    for (uint32_t n = 0; n <= words; n++) {
        uint32_t word = (from / 64 + n) % words;
        uint64_t bits = asking[word] & (n ? ~0ull : ~0ull << from % 64);
        if (bits) {
            shared->last_asker = word * 64 + __builtin_ctzll(bits);
            cs_set_remove(asking, shared->last_asker);
            return shared->last_asker;
        }
    }
    return 0;
}

static uint32_t wait_for_asker(struct cs_shared *shared, uint32_t spins, uint64_t nanoseconds) {
    struct cs_bell *bell = &shared->control->server;
    uint32_t segment = take_asker(shared);
    if (!segment && spins && cs_should_poll(&shared->polling)) {
        for (; !segment && spins && !shared->is_nudged; spins--) {
            cs_relax();
            if (spins % CS_SPINS_PER_YIELD == 1)
                sched_yield();
            segment = take_asker(shared);
        }
        cs_note_poll(&shared->polling, segment);
    }
    if (segment)
        return segment;
    uint32_t rings = cs_bell_listen(bell);
    if (!(segment = take_asker(shared)) && !atomic_exchange(&shared->is_nudged, false))
        cs_futex_wait(&bell->rings, rings, nanoseconds);
    bell->sleeping = 0;
    return segment ? segment : take_asker(shared);
}

/* Publishes the block that has been written to the store's room. */
static uint32_t add_new_block(struct cs_shared *shared, uint64_t object, uint32_t size) {
    uint32_t offset = cs_store_add(shared, size);
    if (object < shared->object_count) {
        struct new_blocks *blocks = &shared->by_object[object];
        CS_GROW(blocks->offsets, blocks->capacity, blocks->count + 1);
        blocks->offsets[blocks->count++] = offset;
    }
    return offset;
}

/* Python has loaded what the disk cache has of that object and variant. From here on `assembler`,
 * unless it is NULL, answers the requests that it can. */
CS_EXPORT void cs_server_delegate(struct cs_shared *shared, uint32_t object, uint8_t variant,
                                  struct cs_assembler *assembler) {
    for (; shared->object_count <= object; shared->object_count++) {
        shared->by_object = cs_reallocate(shared->by_object,
                                          (shared->object_count + 1) * sizeof *shared->by_object);
        shared->by_object[shared->object_count] = (struct new_blocks){0};
    }
    shared->by_object[object].loaded_variants |= 1u << variant % CS_VARIANTS;
    shared->assemblers[variant % CS_VARIANTS] = assembler;
}

/* Returns the block's offset in the store, or 0 if that takes Python. */
static uint32_t translate(struct cs_shared *shared, uint64_t object, const struct cs_block_key *key,
                          const uint8_t *bytes) {
    unsigned variant = key->variant % CS_VARIANTS;
    /* Another process may have asked for the same block meanwhile. */
    uint32_t offset = find(shared, key, bytes);
    void *room = cs_store_room(shared, CS_MAX_BLOCK_SIZE);
    if (offset || !room || !shared->assemblers[variant] || object >= shared->object_count ||
        !(shared->by_object[object].loaded_variants >> variant & 1) ||
        key->available > CS_BLOCK_BYTES)
        return offset;
    int32_t size =
        cs_assemble(shared->assemblers[variant], key, bytes, key->available, key->limit, room);
    return size > 0 ? add_new_block(shared, object, size) : 0;
}

/* How far ahead the program goes on if the block's branches are not taken and its call returns, or
 * no more than 0 if that is unknown or behind. */
static int64_t likely_successor(const struct cs_block *block) {
    const struct cs_exit *exits = cs_block_exits(block), *last = &exits[block->exit_count - 1];
    if (last->kind == CS_EXIT_RETURNED)
        return last->target;
    while (exits->kind == CS_EXIT_ELEMENTS)
        exits++;
    return exits->kind == CS_EXIT_ONWARD || exits->kind == CS_EXIT_TAKEN ? exits->target : 0;
}

/* A request costs several times as much as a translation. So while the thread runs its new block,
 * this makes the next ones, under the keys that the runtime will look for. */
static void translate_ahead(struct cs_shared *shared, const struct cs_request *request,
                            uint32_t offset) {
    uint64_t in_page = request->arguments[1], at = 0;
    while (offset && shared->assemblers[request->key.variant % CS_VARIANTS]) {
        int64_t distance = likely_successor(block_at(shared, offset));
        if (distance <= 0 || (at += distance) + CS_LONGEST_INSTRUCTION > in_page)
            return;
        struct cs_block_key key = {.variant = request->key.variant};
        key.limit = key.available = in_page - at < CS_BLOCK_BYTES ? in_page - at : CS_BLOCK_BYTES;
        if (at + key.available > sizeof request->onward)
            return;
        key.phase = key.variant & CS_CHANGEABLE ? (request->key.phase + at) % 4 : 0;
        key.hash = cs_hash_of_code(request->onward + at, key.available);
        offset = translate(shared, request->arguments[0], &key, request->onward + at);
    }
}

/* Copies out the next request that is for Python, and returns its channel. It returns 0 after the
 * time, a nudge, or a run of other requests. One request is soon followed by another, so `is_busy`
 * polls for a while before it sleeps. */
CS_EXPORT uint32_t cs_server_next(struct cs_shared *shared, struct cs_request *request,
                                  bool is_busy, uint64_t nanoseconds) {
    enum { MAX_RUN = 256 };
    for (unsigned answered = 0; answered < MAX_RUN; answered++) {
        uint32_t spins = is_busy || answered ? shared->control->spins : 0;
        uint32_t segment = wait_for_asker(shared, spins, nanoseconds);
        if (!segment)
            break;
        *request = ((struct cs_channel *)cs_segment(shared, segment))->request;
        uint64_t offset = 0;
        if (request->kind == CS_ASK_TRANSLATION)
            offset = translate(shared, request->arguments[0], &request->key, request->bytes);
        if (!offset)
            return segment;
        cs_server_answer(shared, segment, &offset, 1);
        translate_ahead(shared, request, offset);
    }
    return 0;
}

CS_EXPORT void cs_server_answer_block(struct cs_shared *shared, uint32_t segment, uint32_t object,
                                      const void *block, uint32_t size) {
    void *room = cs_store_room(shared, size);
    uint64_t offset = room ? (memcpy(room, block, size), add_new_block(shared, object, size)) : 0;
    cs_server_answer(shared, segment, &offset, 1);
}

/* Copies an object's new blocks of that variant to `out`, unless it is NULL, and returns their
 * size. Those of rseq sections go with the rest. */
CS_EXPORT uint64_t cs_store_new_blocks(struct cs_shared *shared, uint32_t object, uint8_t variant,
                                       uint8_t *out) {
    uint64_t size = 0;
    uint32_t count = object < shared->object_count ? shared->by_object[object].count : 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct cs_block *block = block_at(shared, shared->by_object[object].offsets[i]);
        if ((block->key.variant & ~CS_RESTARTABLE) != variant)
            continue;
        if (out)
            memcpy(out + size, block, block->size);
        size += block->size;
    }
    return size;
}

CS_EXPORT void cs_server_nudge(struct cs_shared *shared) {
    shared->is_nudged = true;
    cs_bell_ring(&shared->control->server);
}

CS_EXPORT struct cs_channel *cs_server_channel(struct cs_shared *shared, uint32_t segment) {
    return cs_segment(shared, segment);
}

/* From here on the runtime says when that file is opened for writing. False if it cannot. */
CS_EXPORT bool cs_server_watch_file(struct cs_shared *shared, uint64_t inode) {
    _Atomic uint32_t *slot = cs_code_file_slot(shared->control, inode);
    if (slot)
        *slot = cs_code_file_key(inode);
    return slot;
}
