/* AVX-512 F, BW, DQ and VL. portable.h says what each operation does. */
#ifndef RK_CPU_SIMD_AVX512_H
#define RK_CPU_SIMD_AVX512_H

#if defined(RK_SIMDE)
#include "simde_avx512.h"
#else
#include <immintrin.h>
#endif

#define RK_LANES 16
#define RK_PICK_WINDOW 32
#include "cpu/simd/portable.h"

/* The compiler makes this a masked move where the mask comes from a comparison. */
#define vselect portable_select

RK_INLINE vreal vload_bytes(const void *from, size_t bytes) {
    return (vreal)_mm512_maskz_loadu_epi8((1ULL << bytes) - 1, from);
}

RK_INLINE void vstore_bytes(void *to, vreal value, size_t bytes) {
    _mm512_mask_storeu_epi8(to, (1ULL << bytes) - 1, (__m512i)value);
}

RK_INLINE void vstream(void *to, vreal value) { _mm512_stream_ps(to, value); }
RK_INLINE void vfence(void) { _mm_sfence(); }
RK_INLINE vreal vfma(vreal a, vreal b, vreal sum) { return _mm512_fmadd_ps(a, b, sum); }
RK_INLINE vreal vmax(vreal value, vreal best) { return _mm512_max_ps(value, best); }
RK_INLINE vreal vmin(vreal value, vreal least) { return _mm512_min_ps(value, least); }
RK_INLINE bool vany(vint mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0; }

/* Transposes the 4x4 floats in each quarter of four rows, and then the 4x4 quarters. */
RK_INLINE void vtranspose(vreal rows[16]) {
    vreal quads[16];
    RK_UNROLL for (int i = 0; i < 16; i += 4) {
        vreal low01 = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        vreal high01 = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        vreal low23 = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vreal high23 = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        quads[i] = _mm512_shuffle_ps(low01, low23, 0x44);
        quads[i + 1] = _mm512_shuffle_ps(low01, low23, 0xee);
        quads[i + 2] = _mm512_shuffle_ps(high01, high23, 0x44);
        quads[i + 3] = _mm512_shuffle_ps(high01, high23, 0xee);
    }
    RK_UNROLL for (int i = 0; i < 4; i++) {
        vreal low01 = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x44);
        vreal high01 = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xee);
        vreal low23 = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x44);
        vreal high23 = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xee);
        rows[i] = _mm512_shuffle_f32x4(low01, low23, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(low01, low23, 0xdd);
        rows[i + 8] = _mm512_shuffle_f32x4(high01, high23, 0x88);
        rows[i + 12] = _mm512_shuffle_f32x4(high01, high23, 0xdd);
    }
}

RK_INLINE vreal vgather(const rk_real *from, vint index) {
    return _mm512_i32gather_ps((__m512i)index, from, 4);
}

RK_INLINE vreal vpermute(const rk_real *from, vint index) {
    return _mm512_permutexvar_ps((__m512i)index, vload(from));
}

RK_INLINE vreal vpick(const rk_real *from, vint index) {
    return _mm512_permutex2var_ps(vload(from), (__m512i)index, vload(from + 16));
}

RK_INLINE vreal vload_bf16(const void *from) {
    return (vreal)((vbits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
}

RK_INLINE vint vload_u8(const void *from) {
    return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}
RK_INLINE vint vload_i8(const void *from) {
    return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}
RK_INLINE vreal vload_f16(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }

RK_INLINE vreal vpack_u16(vint value) {
    return (vreal)_mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)value));
}

RK_INLINE vreal vpack_u8(vint value) {
    return (vreal)_mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)value));
}

RK_INLINE vreal vpack_f16(vreal value) {
    return (vreal)_mm512_castsi256_si512(_mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

#endif
