/* The runtime's memory. It lies far from where the kernel puts the program's, so each area can
 * begin small and grow in place, and takes only the address space that it uses. */
#include <sys/mman.h>

#include "runtime.h"

static _Atomic uint64_t addresses_used;
struct cs_own_ranges own_ranges;

/* `area` has replaced the one at `old_start`, or is new if that is NULL. */
static void list_area(const uint8_t *old_start, const struct area *area) {
    uint64_t i = 0;
    while (i < own_ranges.count && own_ranges.ranges[i].start != (uint64_t)old_start)
        i++;
    if (i < CS_OWN_RANGES) {
        own_ranges.ranges[i] = (struct cs_range){(uint64_t)area->start, area->size};
        own_ranges.count = MAX(own_ranges.count, i + 1);
    }
}

/* Before more is mapped, so that the program's limits allow it; or after some is unmapped. */
static void account(const struct area *area, int64_t bytes) {
    count_own_memory(bytes, area->is_data ? bytes : 0);
}

bool is_own_address(uint64_t address) {
    return address >= ARCH_RUNTIME_AREA - CS_STORE_AT &&
           address < ARCH_RUNTIME_AREA + addresses_used;
}

static bool resize(struct area *area, size_t size, int flags) {
    /* Only the last page is named, since the kernel may have split the area. */
    size_t kept = area->size - runtime.page_size;
    account(area, size - area->size);
    long last = REQUIRED(mremap, area->start + kept, runtime.page_size, size - kept, flags);
    if (failed(last)) {
        account(area, area->size - size);
        return false;
    }
    uint8_t *old_start = area->start;
    area->start = (uint8_t *)last - kept;
    area->size = size;
    list_area(old_start, area);
    return true;
}

/* Private zeroed memory. Where its address is taken, all of `capacity` is mapped at once. */
bool area_open(struct area *area, size_t size, size_t capacity, int protection) {
    capacity = ROUND_UP(capacity, runtime.page_size);
    uint64_t hint = ARCH_RUNTIME_AREA + atomic_fetch_add(&addresses_used,
                                                         ROUND_UP(capacity + 1, 2 << 20));
    *area = (struct area){NULL, runtime.page_size, capacity, 0, protection & PROT_WRITE};
    account(area, area->size);
    long page = REQUIRED(mmap, hint, area->size, protection,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!failed(page)) {
        /* It grows from one page and keeps that page's flags, so that mlockall(MCL_FUTURE) does
         * not make it resident. */
        area->start = (uint8_t *)page;
        list_area(NULL, area);
        SYSCALL(munlock, page, area->size);
        SYSCALL(madvise, page, area->size, MADV_DONTDUMP);
        SYSCALL(madvise, page, area->size, MADV_NOHUGEPAGE);
        size = MIN(ROUND_UP(size, runtime.page_size), capacity);
        if (((uint64_t)page == hint && resize(area, size, 0)) ||
            resize(area, capacity, MREMAP_MAYMOVE))
            return true;
    }
    area_close(area);
    return false;
}

bool area_grow(struct area *area, size_t needed) {
    if (needed <= area->size || needed > area->capacity)
        return needed <= area->size;
    needed = ROUND_UP(needed, runtime.page_size);
    return resize(area, MIN(MAX(needed, 2 * area->size), area->capacity), 0) ||
           resize(area, needed, 0);
}

void populate(uint8_t *start, size_t size) {
    enum { POPULATE_WRITE = 23 }; /* advice that older headers lack */
    size_t into_page = (size_t)start % runtime.page_size;
    SYSCALL(madvise, start - into_page, into_page + size, POPULATE_WRITE);
}

void area_populate(struct area *area, size_t used) {
    enum { STEP = 32 << 10 };
    if (used >= area->populated) {
        area->populated = MIN(used + STEP, area->size);
        populate(area->start + used, area->populated - used);
    }
}

void area_close(struct area *area) {
    struct area closed = *area; /* It may lie in the memory that it describes. */
    *area = (struct area){0};
    if (closed.start) {
        list_area(closed.start, &(struct area){0});
        SYSCALL(munmap, closed.start, closed.size);
    }
    account(&closed, -closed.size);
}

/* For part of an area that was opened with no access, and that stays mapped for good. */
bool make_writable(void *start, size_t size) {
    count_own_memory(0, size);
    return !failed(REQUIRED(mprotect, start, size, PROT_READ | PROT_WRITE));
}

void *reserve(size_t size, int protection) {
    struct area area;
    return area_open(&area, size, size, protection) ? area.start : NULL;
}

/* Two views of the same memory, for a process that may not have any that is both writable and
 * executable. They are shared with a forked child, and cannot grow. */
bool areas_open_aliased(struct area *writable, struct area *executable, size_t size) {
    if (!area_open(executable, size, size, PROT_NONE) ||
        failed(REQUIRED(mmap, executable->start, size, PROT_READ | PROT_EXEC,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0)))
        return false;
    SYSCALL(munlock, executable->start, size);
    SYSCALL(madvise, executable->start, size, MADV_DONTDUMP);
    return area_open(writable, size, size, PROT_NONE) &&
           !failed(REQUIRED(mremap, executable->start, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                            writable->start)) &&
           !failed(REQUIRED(mprotect, writable->start, size, PROT_READ | PROT_WRITE));
}
