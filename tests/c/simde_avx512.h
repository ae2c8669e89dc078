/* AVX-512 on a CPU without it: SIMDe, and stand-ins for the intrinsics that its 0.7.4 lacks. */
#ifndef TESTS_SIMDE_AVX512_H
#define TESTS_SIMDE_AVX512_H

#include <immintrin.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef union {
    __m512 reals;
    __m512i whole;
    __m256 real_halves[2];
    __m256i halves[2];
    __m128i quarters[4];
    float f32[16];
    int32_t i32[16];
    uint16_t u16[32];
    uint8_t u8[64];
    int8_t i8[64];
} emulated_lanes;

#define STAND_IN static __attribute__((unused, noinline))

/* As the instructions do, these touch only the bytes that the mask selects. */
STAND_IN __m512i emulated_load_masked(uint64_t mask, const void *from) {
    emulated_lanes value = {0};
    for (; mask != 0; mask &= mask - 1) {
        value.u8[__builtin_ctzll(mask)] = ((const uint8_t *)from)[__builtin_ctzll(mask)];
    }
    return value.whole;
}

STAND_IN void emulated_store_masked(void *to, uint64_t mask, __m512i whole) {
    emulated_lanes value = {.whole = whole};
    for (; mask != 0; mask &= mask - 1) {
        ((uint8_t *)to)[__builtin_ctzll(mask)] = value.u8[__builtin_ctzll(mask)];
    }
}

STAND_IN void emulated_store_aligned(void *to, __m512 value) {
    if ((uintptr_t)to % sizeof value != 0) {
        __builtin_trap();
    }
    memcpy(to, &value, sizeof value);
}

STAND_IN __m512 emulated_gather(__m512i indices, const void *from, int scale) {
    emulated_lanes value = {.whole = indices};
    for (int i = 0; i < 16; i++) {
        memcpy(&value.f32[i], (const char *)from + (int64_t)value.i32[i] * scale, sizeof(float));
    }
    return value.reals;
}

STAND_IN __m512 emulated_shuffle_quarters(__m512 low, __m512 high, int order) {
    emulated_lanes from[2] = {{.reals = low}, {.reals = high}};
    emulated_lanes value;
    for (int i = 0; i < 4; i++) {
        value.quarters[i] = from[i / 2].quarters[order >> 2 * i & 3];
    }
    return value.reals;
}

#define CONVERSION(name, to_type, to_part, to_lanes, from_type, from_part, from_lanes)             \
    STAND_IN to_type name(from_type given) {                                                       \
        emulated_lanes from = {0};                                                                 \
        emulated_lanes to = {0};                                                                   \
        from.from_part = given;                                                                    \
        for (int i = 0; i < 16; i++) {                                                             \
            to.to_lanes[i] = from.from_lanes[i];                                                   \
        }                                                                                          \
        return to.to_part;                                                                         \
    }

CONVERSION(emulated_widen_u16, __m512i, whole, i32, __m256i, halves[0], u16)
CONVERSION(emulated_widen_u8, __m512i, whole, i32, __m128i, quarters[0], u8)
CONVERSION(emulated_widen_i8, __m512i, whole, i32, __m128i, quarters[0], i8)
CONVERSION(emulated_narrow_to_16, __m256i, halves[0], u16, __m512i, whole, i32)
CONVERSION(emulated_narrow_to_8, __m128i, quarters[0], u8, __m512i, whole, i32)

STAND_IN __m512 emulated_widen_f16(__m256i given) {
    emulated_lanes from = {.halves = {given}};
    emulated_lanes to = {
        .real_halves = {_mm256_cvtph_ps(from.quarters[0]), _mm256_cvtph_ps(from.quarters[1])}};
    return to.reals;
}

STAND_IN __m256i emulated_narrow_to_f16(__m512 given, int rounding) {
    if ((rounding & 7) != _MM_FROUND_TO_NEAREST_INT) {
        __builtin_trap();
    }
    emulated_lanes from = {.reals = given};
    emulated_lanes to = {
        .quarters = {_mm256_cvtps_ph(from.real_halves[0], _MM_FROUND_TO_NEAREST_INT),
                     _mm256_cvtps_ph(from.real_halves[1], _MM_FROUND_TO_NEAREST_INT)}};
    return to.halves[0];
}

/* The compiler defines some of these as macros. */
#undef _mm512_i32gather_ps
#undef _mm512_shuffle_f32x4
#undef _mm512_cvtps_ph
#define _mm512_maskz_loadu_epi8 emulated_load_masked
#define _mm512_mask_storeu_epi8 emulated_store_masked
#define _mm512_stream_ps emulated_store_aligned
#define _mm512_i32gather_ps emulated_gather
#define _mm512_shuffle_f32x4 emulated_shuffle_quarters
#define _mm512_cvtepu16_epi32 emulated_widen_u16
#define _mm512_cvtepu8_epi32 emulated_widen_u8
#define _mm512_cvtepi8_epi32 emulated_widen_i8
#define _mm512_cvtepi32_epi16 emulated_narrow_to_16
#define _mm512_cvtepi32_epi8 emulated_narrow_to_8
#define _mm512_cvtph_ps emulated_widen_f16
#define _mm512_cvtps_ph emulated_narrow_to_f16

#endif
