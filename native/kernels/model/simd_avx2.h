/* simd.h with a set of eight ways in two vectors. */
#pragma once

INLINE __m256i load_four(const uint64_t *words) { return _mm256_loadu_si256((const void *)words); }

/* A bit for each of up to 64 words that equals `key` under `mask`. */
INLINE uint64_t matches(const uint64_t *words, unsigned count, uint64_t key, uint64_t mask) {
    __m256i keys = _mm256_set1_epi64x(key & mask), masks = _mm256_set1_epi64x(mask);
    uint64_t found = 0;
    for (unsigned i = 0; i < count; i += 4) {
        __m256i equal = _mm256_cmpeq_epi64(load_four(words + i) & masks, keys);
        found |= (uint64_t)_mm256_movemask_pd((__m256d)equal) << i;
    }
    return found;
}

INLINE void mark_matches(const uint64_t *keys, unsigned count, uint64_t key, uint64_t mask,
                         uint8_t *marks, uint8_t mark) {
    uint64_t found = _bzhi_u64(matches(keys, (count + 7) & ~7u, key, mask), count);
    for (; found; found &= found - 1)
        marks[__builtin_ctzll(found)] = mark;
}

INLINE uint64_t equal_bytes(const uint8_t *bytes, uint8_t value) {
    const __m256i *halves = (const __m256i *)bytes, values = _mm256_set1_epi8(value);
    uint32_t low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(halves[0], values));
    return (uint64_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(halves[1], values)) << 32 | low;
}

INLINE void shift_in(uint64_t *set, unsigned count, unsigned way, uint64_t entry) {
    __m256i before = _mm256_set1_epi64x(entry), last = _mm256_set1_epi64x(way);
    __m256i ways = _mm256_setr_epi64x(0, 1, 2, 3);
    for (unsigned i = 0; i < count; i += 4, ways += 4) {
        __m256i old = load_four(set + i);
        __m256i rotated = _mm256_permute4x64_epi64(old, _MM_SHUFFLE(2, 1, 0, 3));
        __m256i moved = _mm256_blend_epi32(rotated, before, 3);
        __m256i stays = _mm256_cmpgt_epi64(ways, last);
        _mm256_store_si256((void *)(set + i), _mm256_blendv_epi8(moved, old, stays));
        before = rotated;
    }
}

INLINE bool make_data_keys(const struct plan *plan, const uint64_t *slots, unsigned line_shift,
                           uint64_t *keys) {
    enum { FLAG_WORDS = 0x88, EVEN_WORDS = 0x88 };
    __m256i bytes = _mm256_broadcastsi128_si256(_mm_load_si128((void *)plan->flags));
    __m256i addresses[2];
    for (int half = 0; half < 2; half++) {
        __m128i displacements = _mm_load_si128((void *)&plan->displacements[4 * half]);
        addresses[half] = load_four(slots + 4 * half) + _mm256_cvtepi32_epi64(displacements);
        /* In a shuffle, an index with its top bit set gives zero. */
        __m256i lanes = (_mm256_setr_epi64x(0, 1, 2, 3) + 4 * half) << ADDRESS_BITS | INT64_MIN;
        __m256i flags = _mm256_shuffle_epi8(bytes, lanes);
        _mm256_storeu_si256((void *)(keys + 4 * half),
                            _mm256_blend_epi16(addresses[half], flags, FLAG_WORDS));
    }
    /* The low halves of all eight fit one vector, in the order 0 1 4 5 2 3 6 7. */
    __v8si lows = (__v8si)_mm256_shuffle_ps((__m256)addresses[0], (__m256)addresses[1], EVEN_WORDS);
    __v8si order = ((__v8si){0, 1, 4, 5, 2, 3, 6, 7} + DATA_LANES) | ~UINT8_MAX;
    __v8si rooms = (__v8si)_mm256_shuffle_epi8(bytes, (__m256i)order);
    return _mm256_movemask_ps((__m256)(rooms > (lows & ((1 << line_shift) - 1)))) != 0xff;
}
