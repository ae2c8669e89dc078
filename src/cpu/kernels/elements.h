/* Element types: a vector of rk_real from and to memory. Int32 indices keep their value, as
 * rk_lane_int in the place of each rk_real. */
#ifndef RK_CPU_KERNELS_ELEMENTS_H
#define RK_CPU_KERNELS_ELEMENTS_H

#include RK_SIMD
#include "core/job.h"

/* NaN becomes `low`. */
RK_INLINE vreal vclamp(vreal value, rk_real low, rk_real high) {
    return vmin(vmax(value, vsplat(low)), vsplat(high));
}

/* An 8-bit element q loads as (q - zero_point) * gain, and a value stores as value + zero_point. */
typedef struct {
    int zero_point;
    rk_real gain;
} quantization;

/* RK_FOR_DTYPE calls an inline function with the type as a constant, its first argument. */
#if defined(RK_FLOAT64)

#define RK_REAL_DTYPE ROIKIT_FLOAT64
#define RK_FOR_DTYPE(dtype, function, ...)                                                         \
    ((dtype) == ROIKIT_INT32 ? function(ROIKIT_INT32, __VA_ARGS__)                                 \
                             : function(ROIKIT_FLOAT64, __VA_ARGS__))

RK_INLINE vreal load_vector(roikit_dtype dtype, const void *from, quantization quant) {
    (void)quant;
    if (dtype == ROIKIT_INT32) {
        vint32 indices;
        memcpy(&indices, from, sizeof indices);
        return (vreal) __builtin_convertvector(indices, vint);
    }
    return vload(from);
}

RK_INLINE vreal pack_vector(roikit_dtype dtype, vreal value, quantization quant) {
    (void)quant;
    if (dtype == ROIKIT_INT32) {
        vint32 indices = __builtin_convertvector((vint)value, vint32);
        memcpy(&value, &indices, sizeof indices);
    }
    return value;
}

#else

#define RK_REAL_DTYPE ROIKIT_FLOAT32
#define RK_FOR_DTYPE(dtype, function, ...)                                                         \
    ((dtype) == ROIKIT_FLOAT32 || (dtype) == ROIKIT_INT32 ? function(ROIKIT_FLOAT32, __VA_ARGS__)  \
     : (dtype) == ROIKIT_FLOAT16                          ? function(ROIKIT_FLOAT16, __VA_ARGS__)  \
     : (dtype) == ROIKIT_BFLOAT16                         ? function(ROIKIT_BFLOAT16, __VA_ARGS__) \
     : (dtype) == ROIKIT_UINT8                            ? function(ROIKIT_UINT8, __VA_ARGS__)    \
                                                          : function(ROIKIT_INT8, __VA_ARGS__))

RK_INLINE vreal load_vector(roikit_dtype dtype, const void *from, quantization quant) {
    switch (dtype) {
    case ROIKIT_FLOAT16:
        return vload_f16(from);
    case ROIKIT_BFLOAT16:
        return vload_bf16(from);
    case ROIKIT_UINT8:
        return __builtin_convertvector(vload_u8(from) - quant.zero_point, vreal) * quant.gain;
    case ROIKIT_INT8:
        return __builtin_convertvector(vload_i8(from) - quant.zero_point, vreal) * quant.gain;
    default:
        return vload(from);
    }
}

/* Rounds to nearest even. A NaN stays one: it came from a bfloat16 or from arithmetic, so its low
 * bits are clear. */
RK_INLINE vreal pack_bfloat16(vreal value) {
    vbits bits = (vbits)value;
    return vpack_u16((vint)((bits + 0x7fff + ((bits >> 16) & 1)) >> 16));
}

/* Adding 1.5 * 2^23 rounds to nearest even, and leaves the integer in the last bits. */
RK_INLINE vreal pack_8_bit(vreal value, int zero_point, int lowest) {
    value = vclamp(value, (rk_real)(lowest - zero_point), (rk_real)(lowest + 255 - zero_point));
    return vpack_u8(((vint)(value + 0x1.8p23f) + zero_point) & 0xff);
}

/* The elements are the first bytes of the result. */
RK_INLINE vreal pack_vector(roikit_dtype dtype, vreal value, quantization quant) {
    switch (dtype) {
    case ROIKIT_FLOAT16:
        return vpack_f16(value);
    case ROIKIT_BFLOAT16:
        return pack_bfloat16(value);
    case ROIKIT_UINT8:
        return pack_8_bit(value, quant.zero_point, 0);
    case ROIKIT_INT8:
        return pack_8_bit(value, quant.zero_point, INT8_MIN);
    default:
        return value;
    }
}

#endif

/* The first `lanes` elements, from 1 to RK_LANES. No other memory is touched. */
RK_INLINE vreal load_lanes(roikit_dtype dtype, const void *from, int lanes, quantization quant) {
    if (lanes == RK_LANES) {
        return load_vector(dtype, from, quant);
    }
    vreal raw = vload_bytes(from, (size_t)lanes * (size_t)rk_dtype_size(dtype));
    return load_vector(dtype, &raw, quant);
}

RK_INLINE void store_lanes(roikit_dtype dtype, void *to, vreal value, int lanes,
                           quantization quant) {
    vreal packed = pack_vector(dtype, value, quant);
    size_t bytes = (size_t)lanes * (size_t)rk_dtype_size(dtype);
    if (lanes == RK_LANES) {
        memcpy(to, &packed, RK_LANES * (size_t)rk_dtype_size(dtype));
    } else {
        vstore_bytes(to, packed, bytes);
    }
}

RK_INLINE vreal gather_elements(roikit_dtype dtype, const char *data, vint bytes,
                                quantization quant) {
#if !defined(RK_FLOAT64)
    if (rk_dtype_size(dtype) == 2) {
        portable_u16 halves;
        RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) {
            halves[lane] = *(const uint16_t *)(data + bytes[lane]);
        }
        return load_vector(dtype, &halves, quant);
    }
    if (rk_dtype_size(dtype) == 1) {
        portable_u8 elements;
        RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) {
            elements[lane] = (uint8_t)data[bytes[lane]];
        }
        return load_vector(dtype, &elements, quant);
    }
#endif
    vreal value = vgather((const rk_real *)data, bytes >> __builtin_ctz(sizeof(rk_real)));
    return load_vector(dtype, &value, quant);
}

RK_INLINE vreal load_reals(const rk_real *from, int lanes) {
    return load_lanes(RK_REAL_DTYPE, from, lanes, (quantization){0});
}

RK_INLINE void store_reals(rk_real *to, vreal value, int lanes) {
    store_lanes(RK_REAL_DTYPE, to, value, lanes, (quantization){0});
}

RK_INLINE vint select_int(vint mask, vint set, vint clear) {
    return (vint)vselect(mask, (vreal)set, (vreal)clear);
}

RK_INLINE vreal swap_lanes(vreal value, int distance) {
    return vpermute((const rk_real *)&value, vlane_numbers() ^ distance);
}

/* In every lane. */
RK_INLINE vint least_lane(vint value) {
    RK_UNROLL for (int distance = RK_LANES / 2; distance > 0; distance /= 2) {
        vint other = (vint)swap_lanes((vreal)value, distance);
        value = select_int((vint)(other < value), other, value);
    }
    return value;
}

RK_INLINE int greatest_lane(vint value) { return -(int)least_lane(-value)[0]; }

RK_INLINE vreal masked(vint mask, vreal value) { return (vreal)(mask & (vint)value); }

RK_INLINE int whole_vectors(int count) { return (count + RK_LANES - 1) / RK_LANES * RK_LANES; }

#endif
