/* NEON on AArch64, and on ARMv7 with VFPv4. portable.h says what each operation does. */
#ifndef RK_CPU_SIMD_NEON_H
#define RK_CPU_SIMD_NEON_H

#include <arm_neon.h>

#define RK_LANES 4
#define RK_PICK_WINDOW 0
#include "cpu/simd/portable.h"

#define vload_bytes portable_load_bytes
#define vstore_bytes portable_store_bytes
#define vstream portable_stream
#define vfence portable_fence
#define vgather portable_gather
#define vpick portable_gather
#define vpermute portable_gather

RK_INLINE vreal vfma(vreal a, vreal b, vreal sum) {
    return (vreal)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
}

RK_INLINE vreal vselect(vint mask, vreal set, vreal clear) {
    return (vreal)vbslq_f32((uint32x4_t)mask, (float32x4_t)set, (float32x4_t)clear);
}

/* NEON's own maximum spreads NaN, and puts +0 above -0. */
RK_INLINE vreal vmax(vreal value, vreal best) { return vselect(value > best, value, best); }

RK_INLINE vreal vmin(vreal value, vreal least) { return vselect(value < least, value, least); }

RK_INLINE bool vany(vint mask) {
    return vget_lane_u64(vreinterpret_u64_u16(vmovn_u32((uint32x4_t)mask)), 0) != 0;
}

RK_INLINE void vtranspose(vreal rows[4]) {
    float32x4x2_t even = vzipq_f32((float32x4_t)rows[0], (float32x4_t)rows[2]);
    float32x4x2_t odd = vzipq_f32((float32x4_t)rows[1], (float32x4_t)rows[3]);
    RK_UNROLL for (int half = 0; half < 2; half++) {
        float32x4x2_t columns = vzipq_f32(even.val[half], odd.val[half]);
        rows[2 * half] = (vreal)columns.val[0];
        rows[2 * half + 1] = (vreal)columns.val[1];
    }
}

RK_INLINE uint8x8_t load_32_bits(const void *from) {
    uint32_t bits;
    memcpy(&bits, from, sizeof bits);
    return vreinterpret_u8_u32(vdup_n_u32(bits));
}

RK_INLINE vreal vload_bf16(const void *from) { return (vreal)vshll_n_u16(vld1_u16(from), 16); }

RK_INLINE vint vload_u8(const void *from) {
    return (vint)vmovl_u16(vget_low_u16(vmovl_u8(load_32_bits(from))));
}

RK_INLINE vint vload_i8(const void *from) {
    return (vint)vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(load_32_bits(from)))));
}

RK_INLINE vreal vpack_u16(vint value) {
    uint16x4_t words = vmovn_u32((uint32x4_t)value);
    return (vreal)vcombine_u16(words, words);
}

RK_INLINE vreal vpack_u8(vint value) {
    uint8x8_t bytes = vmovn_u16((uint16x8_t)vpack_u16(value));
    return (vreal)vcombine_u8(bytes, bytes);
}

#if defined(__ARM_FP16_FORMAT_IEEE)
RK_INLINE vreal vload_f16(const void *from) {
    return (vreal)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

RK_INLINE vreal vpack_f16(vreal value) {
    uint16x4_t words = vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)value));
    return (vreal)vcombine_u16(words, words);
}
#else
#define vload_f16 portable_load_f16
#define vpack_f16 portable_pack_f16
#endif

#endif
