/* The device code's vocabulary, in CUDA. opencl/prelude.h has the same names. */
#ifndef RK_GPU_CUDA_PRELUDE_H
#define RK_GPU_CUDA_PRELUDE_H

#include "gpu/kernels/call.h"

#define RK_DEVICE static __device__ __forceinline__
#define RK_DEVICE_CALL static __device__ __noinline__
#define RK_GLOBAL
#define RK_SHARED
#define RK_UNROLL _Pragma("unroll")
#define RK_NO_UNROLL _Pragma("unroll 1")

typedef uint32_t rk_u32;
typedef uint64_t rk_u64;

typedef struct {
    char *slot[RK_SLOTS];
    char *buffer[RK_BUFFERS];
} rk_memory;

/* The parameters of every kernel's body, and of what it passes them all to. */
#define RK_PARAMETERS const rk_call *call, const rk_memory *memory, char *shared
#define RK_ARGUMENTS call, memory, shared

/* Where maps are read from. */
#define RK_SOURCE const char *
#define RK_SLOT_SOURCE(i) rk_slot_data(memory, i)
#define RK_TANGENT_SOURCE(i) rk_slot_data(memory, i)

RK_DEVICE char *rk_slot_data(const rk_memory *memory, int i) { return memory->slot[i]; }
RK_DEVICE rk_slot rk_slot_of(const rk_call *call, int i) { return call->slot[i]; }

RK_DEVICE int rk_thread(void) { return (int)threadIdx.x; }
RK_DEVICE int rk_threads(void) { return (int)blockDim.x; }
RK_DEVICE rk_int64 rk_block(const rk_call *call) { return call->first_block + blockIdx.x; }
RK_DEVICE void rk_barrier(void) { __syncthreads(); }

RK_DEVICE rk_u32 rk_atomic_add(rk_u32 *cell, rk_u32 value) { return atomicAdd(cell, value); }
RK_DEVICE rk_u32 rk_take_ticket(rk_u32 *counter) { return atomicAdd(counter, 1U); }
RK_DEVICE void rk_atomic_or(rk_u32 *cell, rk_u32 value) { atomicOr(cell, value); }
RK_DEVICE void rk_atomic_max(rk_u32 *cell, rk_u32 value) { atomicMax(cell, value); }
RK_DEVICE void rk_atomic_min(rk_u32 *cell, rk_u32 value) { atomicMin(cell, value); }

RK_DEVICE int rk_count_bits(rk_u32 word) { return __popc(word); }

/* To within a few units in the last place. */
RK_DEVICE float rk_rough_inverse(float value) { return __fdividef(1, value); }

RK_DEVICE float rk_as_float(rk_u32 bits) { return __uint_as_float(bits); }
RK_DEVICE rk_u32 rk_float_bits(float value) { return __float_as_uint(value); }
RK_DEVICE double rk_as_double(rk_u64 bits) { return __longlong_as_double((long long)bits); }
RK_DEVICE rk_u64 rk_double_bits(double value) { return (rk_u64)__double_as_longlong(value); }

/* In PTX, since cuda_fp16.h takes longer to parse than a kernel to compile. */
RK_DEVICE float rk_from_half(rk_u32 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
    return value;
}

RK_DEVICE rk_u32 rk_to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

/* Reads of memory that the launch does not write, each aligned to its size. */
RK_DEVICE rk_u32 rk_read1(const char *at) { return __ldg((const unsigned char *)at); }
RK_DEVICE rk_u32 rk_read2(const char *at) { return __ldg((const unsigned short *)at); }
RK_DEVICE rk_u32 rk_read4(const char *at) { return __ldg((const rk_u32 *)at); }
RK_DEVICE uint2 rk_read8(const char *at) { return __ldg((const uint2 *)at); }
RK_DEVICE uint4 rk_read16(const char *at) { return __ldg((const uint4 *)at); }

#endif
