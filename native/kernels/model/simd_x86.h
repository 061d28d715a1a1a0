/* simd.h for x86-64: what AVX2 and AVX-512 do alike, from each one's `matches`. */
#pragma once
#include <immintrin.h>

#if VECTOR_BITS == 512
#include "simd_avx512.h"
#else
#include "simd_avx2.h"
#endif

INLINE uint64_t bit_field(uint64_t word, unsigned first, unsigned count) {
    return _bextr_u64(word, first, count);
}

INLINE bool find_way(const uint64_t *set, unsigned stride, uint64_t name, unsigned *way) {
    for (unsigned first = 0; first < stride; first += 64) {
        uint64_t found =
            matches(set + first, stride - first < 64 ? stride - first : 64, name, NAME);
        if (found) {
            *way = first + __builtin_ctzll(found);
            return true;
        }
    }
    return false;
}

INLINE unsigned oldest_way(const stamp *stamps, unsigned stride) {
    if (stride == 8) {
        const __m128i *fours = (const __m128i *)stamps;
        __m128i least = _mm_minpos_epu16(_mm_packus_epi32(fours[0], fours[1]));
        return (unsigned)_mm_cvtsi128_si32(least) >> 16;
    }
    __m256i least = _mm256_set1_epi32(-1);
    __v8su ways = {0, 1, 2, 3, 4, 5, 6, 7};
    for (unsigned i = 0; i < stride / 8; i++, ways += 8)
        least = _mm256_min_epu32(least, (__m256i)(((const __v8su *)stamps)[i] << 8 | ways));
    __m128i four = _mm_min_epu32(_mm256_castsi256_si128(least), _mm256_extracti128_si256(least, 1));
    __m128i two = _mm_min_epu32(four, _mm_srli_si128(four, 8));
    return (uint8_t)_mm_cvtsi128_si32(_mm_min_epu32(two, _mm_srli_epi64(two, 32)));
}

INLINE void make_origins(const struct plan_details *details, origin record, origin *origins) {
    __m256i instructions = _mm256_cvtepu8_epi32(_mm_loadu_si64(details->data_instructions));
    _mm256_storeu_si256((void *)origins, _mm256_add_epi32(instructions, _mm256_set1_epi32(record)));
}

INLINE void add_counts(static_counts *sums, const uint8_t counts[STATIC_COUNTERS]) {
    *sums += (static_counts)_mm256_cvtepu8_epi32(_mm_loadu_si64(counts));
}
