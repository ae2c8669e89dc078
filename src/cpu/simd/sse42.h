/* SSE4.2. portable.h says what each operation does. */
#ifndef RK_CPU_SIMD_SSE42_H
#define RK_CPU_SIMD_SSE42_H

#include <immintrin.h>

#define RK_LANES 4
#define RK_PICK_WINDOW 0
#include "cpu/simd/portable.h"

#define vload_bytes portable_load_bytes
#define vstore_bytes portable_store_bytes
#define vfma portable_fma
#define vgather portable_gather
#define vpick portable_gather
#define vpermute portable_gather
#define vload_f16 portable_load_f16
#define vpack_f16 portable_pack_f16

RK_INLINE void vstream(void *to, vreal value) { _mm_stream_ps(to, value); }
RK_INLINE void vfence(void) { _mm_sfence(); }

RK_INLINE vreal vselect(vint mask, vreal set, vreal clear) {
    return _mm_blendv_ps(clear, set, (vreal)mask);
}

RK_INLINE vreal vmax(vreal value, vreal best) { return _mm_max_ps(value, best); }
RK_INLINE vreal vmin(vreal value, vreal least) { return _mm_min_ps(value, least); }
RK_INLINE bool vany(vint mask) { return _mm_movemask_ps((vreal)mask) != 0; }
RK_INLINE void vtranspose(vreal rows[4]) { _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]); }

RK_INLINE __m128i load_32_bits(const void *from) {
    int bits;
    memcpy(&bits, from, sizeof bits);
    return _mm_cvtsi32_si128(bits);
}

RK_INLINE vreal vload_bf16(const void *from) {
    return (vreal)_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadu_si64(from));
}

RK_INLINE vint vload_u8(const void *from) { return (vint)_mm_cvtepu8_epi32(load_32_bits(from)); }
RK_INLINE vint vload_i8(const void *from) { return (vint)_mm_cvtepi8_epi32(load_32_bits(from)); }

RK_INLINE vreal vpack_u16(vint value) {
    return (vreal)_mm_packus_epi32((__m128i)value, (__m128i)value);
}

RK_INLINE vreal vpack_u8(vint value) {
    __m128i words = (__m128i)vpack_u16(value);
    return (vreal)_mm_packus_epi16(words, words);
}

#endif
