/* Which of a kernel's builds this host can run. CMake gives *_avx2.c and *_avx512.c their flags. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "trace.h"

/* The widest vectors, in bits, that there is a build for, up to `limit`; 0 for the portable one. */
static inline unsigned cs_vector_bits(unsigned limit) {
#ifdef __x86_64__
    int has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                   __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
    int has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                     __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    if (has_avx2 && limit >= 256)
        return has_avx512 && limit >= 512 ? 512 : 256;
#endif
    (void)limit;
    return 0;
}

#define INLINE static inline __attribute__((always_inline))
#define SEPARATE static __attribute__((noinline))
/* Keeps the compiler from deriving more variables from this one than it has registers for. */
#define OPAQUE(variable) __asm__("" : "+r"(variable))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* The item for a record's path, where items have a power of two of bytes up to 256. */
INLINE void *by_header(const void *items, size_t bytes, uint32_t header) {
    return (char *)items + (header / (uint32_t)(256 / bytes) & -(uint32_t)bytes);
}

/* Takes `*header` from the record's to that of the next, which it returns. Each record must wait
 * for the length of the one before, so a walk does this ahead of its other work. */
INLINE const uint64_t *read_ahead(const uint64_t *record, uint32_t *header) {
    const uint64_t *next = record + cs_record_words(*header);
    *header = *(const volatile uint64_t *)next;
    __asm__ volatile("" ::: "memory");
    __builtin_prefetch(next + 128); /* The trace comes from another core. */
    return next;
}

/* 2^64 divided by the golden ratio: its multiples are spread as evenly as any can be. */
#define GOLDEN 0x9e3779b97f4a7c15ull
