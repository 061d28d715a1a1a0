#include "allocate.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *checked(void *memory) {
    if (!memory || memory == MAP_FAILED) {
        fputs("cpuscope: out of memory for the analysis; raise ulimit -v if it is set, or ask for "
              "fewer events\n",
              stderr);
        _exit(125);
    }
    return memory;
}

void *cs_allocate(size_t bytes) { return checked(calloc(1, bytes ? bytes : 1)); }

void *cs_reallocate(void *memory, size_t bytes) {
    return checked(realloc(memory, bytes ? bytes : 1));
}

void *cs_reserve(size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = checked(mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0));
    madvise(memory, bytes, MADV_NOHUGEPAGE); /* Where they are the default, a touch costs 2 MB. */
    return memory;
}

void *cs_reserve_more(void *memory, size_t bytes, size_t new_bytes) {
    return memory ? checked(mremap(memory, bytes, new_bytes, MREMAP_MAYMOVE))
                  : cs_reserve(new_bytes);
}

void cs_unreserve(void *memory, size_t bytes) { munmap(memory, bytes); }

void cs_populate(void *start, size_t bytes) {
    enum { POPULATE_WRITE = 23 }; /* advice that older headers lack */
    size_t into_page = (size_t)start % getpagesize();
    madvise((char *)start - into_page, into_page + bytes, POPULATE_WRITE);
}
