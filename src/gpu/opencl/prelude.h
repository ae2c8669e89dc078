/* The device code's vocabulary, in OpenCL C 1.2. cuda/prelude.h has the same names. */
#ifndef RK_GPU_OPENCL_PRELUDE_H
#define RK_GPU_OPENCL_PRELUDE_H

#include "gpu/kernels/call.h"

#define RK_DEVICE static inline __attribute__((always_inline))
/* A real call would need the kernel's arguments copied to each thread's stack. */
#define RK_DEVICE_CALL RK_DEVICE
#define RK_GLOBAL __global
#define RK_SHARED __local
/* A CPU gains little from unrolling, and its compiler takes much longer. */
#if defined(RK_ON_CPU)
#define RK_UNROLL _Pragma("unroll 1")
#else
#define RK_UNROLL _Pragma("unroll")
#endif
#define RK_NO_UNROLL _Pragma("unroll 1")

typedef uint rk_u32;
typedef ulong rk_u64;

typedef struct {
    __global char *slot[RK_OPENCL_SLOTS];
    __global char *buffer[RK_BUFFERS];
} rk_memory;

/* The planner gives an image strides that put the row in the upper half of an offset. */
RK_DEVICE int2 rk_texel_at(rk_int64 offset) {
    return (int2)((uint)offset / 16, (int)(offset >> 32));
}

/* An image can only be a parameter, so a launch that reads images has one level. */
#if defined(RK_IMAGE_MAPS)
#define RK_PARAMETERS                                                                              \
    const rk_call *call, const rk_memory *memory, __local char *shared,                            \
        __read_only image2d_t image, __read_only image2d_t tangent_image
#define RK_ARGUMENTS call, memory, shared, image, tangent_image
#define RK_SOURCE __read_only image2d_t
#define RK_SLOT_SOURCE(i) image
#define RK_TANGENT_SOURCE(i) tangent_image

RK_DEVICE uint4 rk_read_texel(__read_only image2d_t image, rk_int64 offset) {
    const sampler_t exact = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
    return as_uint4(read_imagef(image, exact, rk_texel_at(offset)));
}
#else
#define RK_PARAMETERS const rk_call *call, const rk_memory *memory, __local char *shared
#define RK_ARGUMENTS call, memory, shared
#define RK_SOURCE const __global char *
#define RK_SLOT_SOURCE(i) rk_slot_data(memory, i)
#define RK_TANGENT_SOURCE(i) rk_slot_data(memory, i)
#endif

/* These select where they could index, which would copy the arguments to each thread's stack. */
RK_DEVICE __global char *rk_slot_data(const rk_memory *memory, int i) {
    __global char *data = memory->slot[0];
    RK_UNROLL
    for (int j = 1; j < RK_SLOTS; j++) {
        __global char *other = memory->slot[j];
        data = i == j ? other : data;
    }
    return data;
}

RK_DEVICE rk_slot rk_slot_of(const rk_call *call, int i) {
    rk_slot slot = call->slot[0];
    RK_UNROLL
    for (int j = 1; j < RK_SLOTS; j++) {
        rk_slot other = call->slot[j];
        if (i == j) {
            slot = other;
        }
    }
    return slot;
}

RK_DEVICE int rk_thread(void) { return (int)get_local_id(0); }
RK_DEVICE int rk_threads(void) { return (int)get_local_size(0); }
RK_DEVICE rk_int64 rk_block(const rk_call *call) { return call->first_block + get_group_id(0); }
RK_DEVICE void rk_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }

RK_DEVICE rk_u32 rk_atomic_add(__local rk_u32 *cell, rk_u32 value) {
    return atomic_add(cell, value);
}
RK_DEVICE rk_u32 rk_take_ticket(__global rk_u32 *counter) { return atomic_add(counter, 1U); }
RK_DEVICE void rk_atomic_or(__local rk_u32 *cell, rk_u32 value) { atomic_or(cell, value); }
RK_DEVICE void rk_atomic_max(__local rk_u32 *cell, rk_u32 value) { atomic_max(cell, value); }
RK_DEVICE void rk_atomic_min(__local rk_u32 *cell, rk_u32 value) { atomic_min(cell, value); }

RK_DEVICE int rk_count_bits(rk_u32 word) { return (int)popcount(word); }

/* To within a few units in the last place, which native_recip does not promise. */
RK_DEVICE float rk_rough_inverse(float value) { return 1 / value; }

RK_DEVICE float rk_as_float(rk_u32 bits) { return as_float(bits); }
RK_DEVICE rk_u32 rk_float_bits(float value) { return as_uint(value); }
#if !defined(RK_NO_FLOAT64)
RK_DEVICE double rk_as_double(rk_u64 bits) { return as_double(bits); }
RK_DEVICE rk_u64 rk_double_bits(double value) { return as_ulong(value); }
#endif

RK_DEVICE float rk_from_half(rk_u32 bits) {
    ushort narrow = (ushort)bits;
    return vload_half(0, (const half *)&narrow);
}

RK_DEVICE rk_u32 rk_to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}

/* Reads of memory that the launch does not write, each aligned to its size. */
RK_DEVICE rk_u32 rk_read1(const __global char *at) { return *(const __global uchar *)at; }
RK_DEVICE rk_u32 rk_read2(const __global char *at) { return *(const __global ushort *)at; }
RK_DEVICE rk_u32 rk_read4(const __global char *at) { return *(const __global uint *)at; }
RK_DEVICE uint2 rk_read8(const __global char *at) { return *(const __global uint2 *)at; }
RK_DEVICE uint4 rk_read16(const __global char *at) { return *(const __global uint4 *)at; }

#endif
