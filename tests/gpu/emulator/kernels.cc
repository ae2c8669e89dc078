/* kernels.cu for the host, with as much of CUDA's language as it uses. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "block.h"

extern "C" {
#include "support/element.h"
}

#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads, blocks)
#define __align__(bytes)

/* A card faults on these unless they are aligned, and so does the sanitizer. */
struct alignas(8) uint2 {
    uint32_t x, y;
};

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

template <typename T> static T __ldg(const T *at) { return *at; }

template <typename To, typename From> static To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

#define __uint_as_float same_bits<float>
#define __float_as_uint same_bits<uint32_t>
#define __longlong_as_double same_bits<double>
#define __double_as_longlong same_bits<long long>
#define __popc __builtin_popcount

/* A card's may be two units off in the last place. */
static float __fdividef(float a, float b) {
    return a / b * (blockIdx.x % 2 ? 1 + 0x1p-22F : 1 - 0x1p-22F);
}

/* Only one thread runs at a time. */
static uint32_t exchange(uint32_t *cell, uint32_t value) {
    uint32_t old = *cell;
    *cell = value;
    return old;
}

static uint32_t atomicAdd(uint32_t *cell, uint32_t value) { return exchange(cell, *cell + value); }
static void atomicOr(uint32_t *cell, uint32_t value) { *cell |= value; }
static void atomicMax(uint32_t *cell, uint32_t value) { *cell = value > *cell ? value : *cell; }
static void atomicMin(uint32_t *cell, uint32_t value) { *cell = value < *cell ? value : *cell; }

/* The prelude's two lines of PTX convert between `value` and `bits`, whose type tells which way. */
static void convert_half(float &value, uint32_t bits) {
    uint16_t half = (uint16_t)bits;
    value = (float)element_load(ROIKIT_FLOAT16, &half);
}

static void convert_half(float value, uint16_t &bits) {
    element_store(ROIKIT_FLOAT16, &bits, value);
}

#define asm(...) convert_half(value, bits)

#include "gpu/cuda/kernels.cu"
