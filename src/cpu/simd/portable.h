/* The vector types, and each operation in plain C for the instruction sets that have no better.
 *
 * An instruction set's header defines RK_LANES and RK_PICK_WINDOW, includes this file, and then
 * defines every portable_NAME below as vNAME. Arithmetic and comparisons are C operators on the
 * compiler's vector types; a comparison gives a mask of all ones or all zeros in each lane. */
#ifndef RK_CPU_SIMD_PORTABLE_H
#define RK_CPU_SIMD_PORTABLE_H

#include <string.h>

#include "geometry/real.h"

/* For loops whose length is a constant once inlined. Given a count, Clang unrolls before that. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define RK_UNROLL _Pragma("clang loop unroll(full)")
#else
#define RK_UNROLL _Pragma("GCC unroll 16")
#endif

#define RK_NOINLINE __attribute__((noinline, unused))

/* An integer as wide as rk_real. */
#if defined(RK_FLOAT64)
typedef int64_t rk_lane_int;
#else
typedef int32_t rk_lane_int;
#endif

enum { RK_VECTOR_BYTES = RK_LANES * sizeof(rk_real) };
typedef rk_real vreal __attribute__((vector_size(RK_VECTOR_BYTES)));
typedef rk_lane_int vint __attribute__((vector_size(RK_VECTOR_BYTES)));

/* Subtracting 0 keeps every value, -0 too, and compiles to a broadcast. */
RK_INLINE vreal vsplat(rk_real value) { return value - (vreal){0}; }
RK_INLINE vint vsplat_int(rk_lane_int value) { return value - (vint){0}; }

/* For integers that fit in 32 bits, which is all that most instruction sets can convert. */
typedef int32_t vint32 __attribute__((vector_size(RK_LANES * sizeof(int32_t))));

RK_INLINE vreal vreal_of(vint value) {
    return __builtin_convertvector(__builtin_convertvector(value, vint32), vreal);
}

/* Rounds toward 0. */
RK_INLINE vint vint_of(vreal value) {
    return __builtin_convertvector(__builtin_convertvector(value, vint32), vint);
}

RK_INLINE vreal vload(const void *from) {
    vreal value;
    memcpy(&value, from, sizeof value);
    return value;
}

RK_INLINE void vstore(void *to, vreal value) { memcpy(to, &value, sizeof value); }

RK_INLINE vint vlane_numbers(void) {
    vint numbers = {0};
    RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) { numbers[lane] = lane; }
    return numbers;
}

/* Copies less than a vector without a call, as two pieces that may overlap. */
RK_INLINE void copy_few(void *to, const void *from, size_t bytes) {
    RK_UNROLL for (size_t piece = RK_VECTOR_BYTES / 2; piece > 0; piece /= 2) {
        if (bytes >= piece) {
            memcpy(to, from, piece);
            memcpy((char *)to + bytes - piece, (const char *)from + bytes - piece, piece);
            return;
        }
    }
}

/* Inlined at every load and store, these would be a third of the code. */
static RK_NOINLINE vreal load_some_bytes(const void *from, size_t bytes) {
    vreal value = {0};
    copy_few(&value, from, bytes);
    return value;
}

static RK_NOINLINE void store_some_bytes(void *to, vreal value, size_t bytes) {
    copy_few(to, &value, bytes);
}

/* The first `bytes` of a vector, fewer than all; the rest is 0 and its memory is not touched. */
RK_INLINE vreal portable_load_bytes(const void *from, size_t bytes) {
    if (!__builtin_constant_p(bytes)) {
        return load_some_bytes(from, bytes);
    }
    vreal value = {0};
    memcpy(&value, from, bytes);
    return value;
}

RK_INLINE void portable_store_bytes(void *to, vreal value, size_t bytes) {
    if (__builtin_constant_p(bytes)) {
        memcpy(to, &value, bytes);
    } else {
        store_some_bytes(to, value, bytes);
    }
}

/* An aligned store that may bypass the cache; a fence makes such stores visible to other cores. */
RK_INLINE void portable_stream(void *to, vreal value) { vstore(to, value); }
RK_INLINE void portable_fence(void) {}

RK_INLINE vreal portable_fma(vreal a, vreal b, vreal sum) { return a * b + sum; }

RK_INLINE vint blend_bits(vint mask, vint set, vint clear) {
    return (mask & set) | (~mask & clear);
}

RK_INLINE vreal portable_select(vint mask, vreal set, vreal clear) {
    return (vreal)blend_bits(mask, (vint)set, (vint)clear);
}

/* `best` unless `value` is greater, so also if they are equal or either is NaN. */
RK_INLINE vreal portable_max(vreal value, vreal best) {
    return portable_select((vint)(value > best), value, best);
}

RK_INLINE vreal portable_min(vreal value, vreal least) {
    return portable_select((vint)(value < least), value, least);
}

RK_INLINE bool portable_any(vint mask) {
    rk_lane_int any = 0;
    RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) { any |= mask[lane]; }
    return any != 0;
}

RK_INLINE void portable_transpose(vreal rows[RK_LANES]) {
    vreal columns[RK_LANES] = {{0}};
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        RK_UNROLL for (int j = 0; j < RK_LANES; j++) { columns[i][j] = rows[j][i]; }
    }
    memcpy(rows, columns, sizeof columns);
}

/* vpick is vgather for indices below RK_PICK_WINDOW, and vpermute for those below RK_LANES. They
 * may read that many elements. */
RK_INLINE vreal portable_gather(const rk_real *from, vint index) {
    vreal value = {0};
    RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) { value[lane] = from[index[lane]]; }
    return value;
}

#if !defined(RK_FLOAT64)

/* Narrow types take up the first bytes of a vector: vload_NAME reads only those, and vpack_NAME
 * gives a vector whose other bytes mean nothing. Packed integers are already in range. */
typedef uint16_t portable_u16 __attribute__((vector_size(RK_LANES * 2)));
typedef uint8_t portable_u8 __attribute__((vector_size(RK_LANES)));
typedef int8_t portable_i8 __attribute__((vector_size(RK_LANES)));
typedef uint32_t vbits __attribute__((vector_size(RK_VECTOR_BYTES)));

RK_INLINE vint portable_load_u16(const void *from) {
    portable_u16 narrow;
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vint);
}

RK_INLINE vreal portable_load_bf16(const void *from) {
    return (vreal)((vbits)portable_load_u16(from) << 16);
}

RK_INLINE vint portable_load_u8(const void *from) {
    portable_u8 narrow;
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vint);
}

RK_INLINE vint portable_load_i8(const void *from) {
    portable_i8 narrow;
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vint);
}

RK_INLINE vreal portable_pack_u16(vint value) {
    portable_u16 narrow = __builtin_convertvector(value, portable_u16);
    vreal packed = {0};
    memcpy(&packed, &narrow, sizeof narrow);
    return packed;
}

RK_INLINE vreal portable_pack_u8(vint value) {
    portable_u8 narrow = __builtin_convertvector(value, portable_u8);
    vreal packed = {0};
    memcpy(&packed, &narrow, sizeof narrow);
    return packed;
}

/* The exponent's bias is 112 less in a half than in a float. */
RK_INLINE vreal portable_load_f16(const void *from) {
    vint half = portable_load_u16(from);
    vint magnitude = half & 0x7fff;
    vint rebias = (112 << 23) + ((magnitude >= 0x7c00) & (112 << 23));
    vreal subnormal = __builtin_convertvector(magnitude, vreal) * 0x1p-24f;
    vint bits = blend_bits(magnitude < 0x400, (vint)subnormal, (magnitude << 13) + rebias);
    return (vreal)((vbits)bits | ((vbits)(half & 0x8000) << 16));
}

/* Rounds to nearest even. Adding 0.5 leaves a subnormal half in a float's last bits. */
RK_INLINE vreal portable_pack_f16(vreal value) {
    vint magnitude = (vint)value & 0x7fffffff;
    vint subnormal = (vint)((vreal)magnitude + 0.5f) & 0x7ff;
    vint normal = (magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    vint half = blend_bits(magnitude < (113 << 23), subnormal, normal);
    vint not_finite = 0x7c00 | ((magnitude > 0x7f800000) & 0x200);
    half = blend_bits(half > 0x7c00, not_finite, half);
    return portable_pack_u16(half | (((vint)value >> 16) & 0x8000));
}

#endif

#endif
