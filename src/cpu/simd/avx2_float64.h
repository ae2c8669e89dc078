/* Float64 with AVX2 and FMA. portable.h says what each operation does. */
#ifndef RK_CPU_SIMD_AVX2_FLOAT64_H
#define RK_CPU_SIMD_AVX2_FLOAT64_H

#include <immintrin.h>

#define RK_LANES 4
#define RK_PICK_WINDOW 8
#include "cpu/simd/portable.h"

#define vstore_bytes portable_store_bytes

/* Elements have 4 or 8 bytes. */
RK_INLINE vreal vload_bytes(const void *from, size_t bytes) {
    if (__builtin_constant_p(bytes) && bytes == sizeof(double)) {
        return _mm256_zextpd128_pd256(_mm_load_sd(from));
    }
    __m256i words = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return (vreal)_mm256_maskload_ps(
        from, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)(bytes / 4)), words));
}

RK_INLINE void vstream(void *to, vreal value) { _mm256_stream_pd(to, value); }
RK_INLINE void vfence(void) { _mm_sfence(); }
RK_INLINE vreal vfma(vreal a, vreal b, vreal sum) { return _mm256_fmadd_pd(a, b, sum); }

RK_INLINE vreal vselect(vint mask, vreal set, vreal clear) {
    return _mm256_blendv_pd(clear, set, (vreal)mask);
}

RK_INLINE vreal vmax(vreal value, vreal best) { return _mm256_max_pd(value, best); }
RK_INLINE vreal vmin(vreal value, vreal least) { return _mm256_min_pd(value, least); }
RK_INLINE bool vany(vint mask) { return _mm256_movemask_pd((vreal)mask) != 0; }

RK_INLINE void vtranspose(vreal rows[4]) {
    vreal pairs[4];
    RK_UNROLL for (int i = 0; i < 4; i += 2) {
        pairs[i] = _mm256_unpacklo_pd(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_pd(rows[i], rows[i + 1]);
    }
    RK_UNROLL for (int i = 0; i < 2; i++) {
        rows[i] = _mm256_permute2f128_pd(pairs[i], pairs[i + 2], 0x20);
        rows[i + 2] = _mm256_permute2f128_pd(pairs[i], pairs[i + 2], 0x31);
    }
}

RK_INLINE vreal vgather(const rk_real *from, vint index) {
    return _mm256_i64gather_pd(from, (__m256i)index, 8);
}

/* As two floats each. */
RK_INLINE vreal vpermute(const rk_real *from, vint index) {
    __m256i twice = _mm256_shuffle_epi32((__m256i)(index + index), 0xa0);
    return (vreal)_mm256_permutevar8x32_ps((__m256)vload(from), (__m256i)((vint)twice | 1LL << 32));
}

RK_INLINE vreal vpick(const rk_real *from, vint index) {
    return vselect((vint)(index > 3), vpermute(from + 4, index), vpermute(from, index));
}

#endif
