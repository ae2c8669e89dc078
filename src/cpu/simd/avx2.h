/* AVX2 with FMA and F16C. portable.h says what each operation does. */
#ifndef RK_CPU_SIMD_AVX2_H
#define RK_CPU_SIMD_AVX2_H

#include <immintrin.h>

#define RK_LANES 8
#define RK_PICK_WINDOW 16
#include "cpu/simd/portable.h"

/* Up to 16 bytes. */
static RK_NOINLINE void store_some_words(char *to, __m128i value, size_t bytes) {
    if (bytes >= 8) {
        _mm_storeu_si64(to, value);
        value = _mm_unpackhi_epi64(value, value);
        to += 8;
        bytes -= 8;
    }
    uint64_t word = (uint64_t)_mm_cvtsi128_si64(value);
    RK_UNROLL for (size_t piece = 8; piece > 0; piece /= 2) {
        if (bytes == 0) {
            return;
        }
        if (bytes >= piece) {
            memcpy(to, &word, piece);
            word >>= 8 * (piece % 8);
            to += piece;
            bytes -= piece;
        }
    }
}

/* A masked store takes tens of cycles on AMD's cores. */
RK_INLINE void vstore_bytes(void *to, vreal value, size_t bytes) {
    if (bytes > 16 && bytes % 4 == 0) {
        vreal last =
            _mm256_permutevar8x32_ps(value, (__m256i)(vlane_numbers() + (int)(bytes / 4 - 4)));
        _mm_storeu_ps(to, _mm256_castps256_ps128(value));
        _mm_storeu_ps((float *)((char *)to + bytes - 16), _mm256_castps256_ps128(last));
    } else if (bytes <= 16 && !__builtin_constant_p(bytes)) {
        store_some_words(to, (__m128i)_mm256_castps256_ps128(value), bytes);
    } else {
        portable_store_bytes(to, value, bytes);
    }
}

/* Up to 8 bytes, as two pieces that may overlap. */
RK_INLINE int64_t load_word(const char *from, size_t bytes) {
    uint32_t low = 0;
    uint32_t high = 0;
    size_t piece = 1;
    if (bytes >= 4) {
        memcpy(&low, from, piece = 4);
        memcpy(&high, from + bytes - 4, 4);
    } else if (bytes >= 2) {
        memcpy(&low, from, piece = 2);
        memcpy(&high, from + bytes - 2, 2);
    } else {
        memcpy(&low, from, 1);
    }
    return (int64_t)(low | (uint64_t)high << 8 * (bytes - piece));
}

/* Elements of under 4 bytes fill half a vector at most. */
RK_INLINE __m128i load_words(const char *from, size_t bytes) {
    return bytes <= 8 ? _mm_cvtsi64_si128(load_word(from, bytes))
                      : _mm_insert_epi64(_mm_loadu_si64(from), load_word(from + 8, bytes - 8), 1);
}

static RK_NOINLINE __m128i load_some_words(const char *from, size_t bytes) {
    return load_words(from, bytes);
}

RK_INLINE vreal vload_bytes(const void *from, size_t bytes) {
    if (__builtin_constant_p(bytes) && bytes <= 16) {
        return (vreal)_mm256_zextsi128_si256(bytes == 16 ? _mm_loadu_si128(from)
                                                         : load_words(from, bytes));
    }
    if (bytes % 4 != 0) {
        return (vreal)_mm256_zextsi128_si256(load_some_words(from, bytes));
    }
    return _mm256_maskload_ps(from, (__m256i)(vlane_numbers() < (int)(bytes / 4)));
}

RK_INLINE void vstream(void *to, vreal value) { _mm256_stream_ps(to, value); }
RK_INLINE void vfence(void) { _mm_sfence(); }
RK_INLINE vreal vfma(vreal a, vreal b, vreal sum) { return _mm256_fmadd_ps(a, b, sum); }

RK_INLINE vreal vselect(vint mask, vreal set, vreal clear) {
    return _mm256_blendv_ps(clear, set, (vreal)mask);
}

RK_INLINE vreal vmax(vreal value, vreal best) { return _mm256_max_ps(value, best); }
RK_INLINE vreal vmin(vreal value, vreal least) { return _mm256_min_ps(value, least); }
RK_INLINE bool vany(vint mask) { return _mm256_movemask_ps((vreal)mask) != 0; }

RK_INLINE void vtranspose(vreal rows[8]) {
    vreal halves[8];
    RK_UNROLL for (int i = 0; i < 4; i++) {
        halves[i] = _mm256_insertf128_ps(rows[i], _mm256_castps256_ps128(rows[i + 4]), 1);
        halves[i + 4] = _mm256_permute2f128_ps(rows[i], rows[i + 4], 0x31);
    }
    RK_UNROLL for (int i = 0; i < 8; i += 4) {
        vreal low01 = _mm256_unpacklo_ps(halves[i], halves[i + 1]);
        vreal high01 = _mm256_unpackhi_ps(halves[i], halves[i + 1]);
        vreal low23 = _mm256_unpacklo_ps(halves[i + 2], halves[i + 3]);
        vreal high23 = _mm256_unpackhi_ps(halves[i + 2], halves[i + 3]);
        rows[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        rows[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        rows[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        rows[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
}

RK_INLINE vreal vgather(const rk_real *from, vint index) {
    return _mm256_i32gather_ps(from, (__m256i)index, 4);
}

RK_INLINE vreal vpermute(const rk_real *from, vint index) {
    return _mm256_permutevar8x32_ps(vload(from), (__m256i)index);
}

RK_INLINE vreal vpick(const rk_real *from, vint index) {
    return vselect((vint)((vbits)index << 28), vpermute(from + 8, index), vpermute(from, index));
}

/* A broadcast is free in a load, and a shuffle within each half costs less than a widening. */
RK_INLINE vreal vload_bf16(const void *from) {
    __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128(from));
    return (vreal)_mm256_shuffle_epi8(twice,
                                      (__m256i)((vbits)vlane_numbers() * 0x02020000 + 0x01008080));
}

RK_INLINE vint vload_u8(const void *from) {
    __m256i copies = _mm256_broadcastq_epi64(_mm_loadu_si64(from));
    return (vint)_mm256_shuffle_epi8(copies, (__m256i)((vbits)vlane_numbers() | 0x80808000));
}

RK_INLINE vint vload_i8(const void *from) {
    return (vint)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}
RK_INLINE vreal vload_f16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }

RK_INLINE __m128i pack_words(vint value) {
    return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)value),
                            _mm256_extracti128_si256((__m256i)value, 1));
}

RK_INLINE vreal vpack_u16(vint value) { return (vreal)_mm256_castsi128_si256(pack_words(value)); }

RK_INLINE vreal vpack_u8(vint value) {
    return (vreal)_mm256_castsi128_si256(_mm_packus_epi16(pack_words(value), _mm_setzero_si128()));
}

RK_INLINE vreal vpack_f16(vreal value) {
    return (vreal)_mm256_castsi128_si256(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

#endif
