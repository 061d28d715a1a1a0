/* simd.h with a set of eight ways in one vector. */
#pragma once

/* A bit for each of up to 64 words that equals `key` under `mask`. */
INLINE uint64_t matches(const uint64_t *words, unsigned count, uint64_t key, uint64_t mask) {
    __m512i keys = _mm512_set1_epi64(key), masks = _mm512_set1_epi64(mask);
#define EIGHT(i) _mm512_testn_epi64_mask(_mm512_loadu_si512(words + (i)) ^ keys, masks)
#define SIXTEEN(i) _mm512_kunpackb(EIGHT((i) + 8), EIGHT(i))
    if (count == 32)
        return _mm512_kunpackw(SIXTEEN(16), SIXTEEN(0));
    if (count == 16)
        return SIXTEEN(0);
    uint64_t found = 0;
    for (unsigned i = 0; i < count; i += 8)
        found |= (uint64_t)EIGHT(i) << i;
    return found;
#undef SIXTEEN
#undef EIGHT
}

INLINE void mark_matches(const uint64_t *keys, unsigned count, uint64_t key, uint64_t mask,
                         uint8_t *marks, uint8_t mark) {
    uint64_t found = matches(keys, (count + 7) & ~7u, key, mask);
    if (count == 32)
        _mm256_mask_storeu_epi8(marks, found, _mm256_set1_epi8(mark));
    else
        _mm512_mask_storeu_epi8(marks, _bzhi_u64(found, count), _mm512_set1_epi8(mark));
}

INLINE uint64_t equal_bytes(const uint8_t *bytes, uint8_t value) {
    return _mm512_cmpeq_epi8_mask(_mm512_load_si512(bytes), _mm512_set1_epi8(value));
}

INLINE void shift_in(uint64_t *set, unsigned count, unsigned way, uint64_t entry) {
    __m512i before = _mm512_set1_epi64(entry);
    for (unsigned i = 0; i < count; i += 8) {
        __m512i old = _mm512_load_si512(set + i);
        __mmask8 moves = count <= 32 ? ((2u << way) - 1) >> i
                         : way < i   ? 0
                                     : _bzhi_u32(0xff, way - i < 8 ? way - i + 1 : 8);
        _mm512_store_si512(set + i, _mm512_mask_alignr_epi64(old, moves, old, before, 7));
        before = old;
    }
}

INLINE bool make_data_keys(const struct plan *plan, const uint64_t *slots, unsigned line_shift,
                           uint64_t *keys) {
    __m512i addresses = _mm512_loadu_si512(slots) +
                        _mm512_cvtepi32_epi64(_mm256_load_si256((void *)plan->displacements));
    __m512i flags = _mm512_cvtepu8_epi64(_mm_loadu_si64(plan->flags)) << ADDRESS_BITS;
    __m512i rooms = _mm512_cvtepu8_epi64(_mm_loadu_si64(plan->rooms));
    _mm512_storeu_si512(keys, (addresses & (long long)address_in(UINT64_MAX)) | flags);
    return _mm512_cmple_epu64_mask(rooms, addresses & ((1ll << line_shift) - 1));
}
