/* The number types of geometry, for C, CUDA and OpenCL C.
 *
 * Geometry has to match each framework bit for bit, so every unit that includes it is compiled
 * without FMA contraction. Its functions take and return values: OpenCL C ties a pointer to one
 * address space. Define RK_FLOAT64 for float64 features. */
#ifndef RK_GEOMETRY_REAL_H
#define RK_GEOMETRY_REAL_H

#if defined(__OPENCL_VERSION__)
#pragma OPENCL FP_CONTRACT OFF
#define RK_INLINE static inline
typedef long rk_int64;
#else
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#if defined(__CUDACC__)
#define RK_INLINE static __host__ __device__ __forceinline__
#else
#define RK_INLINE static inline __attribute__((always_inline))
#endif
typedef int64_t rk_int64;
#endif

#if defined(RK_FLOAT64)
typedef double rk_real;
#else
typedef float rk_real;
#endif

/* The libm function for rk_real. OpenCL C overloads the plain name. */
#if defined(RK_FLOAT64) || defined(__OPENCL_VERSION__)
#define RK_MATH(name) name
#else
#define RK_MATH(name) name##f
#endif

RK_INLINE int rk_min(int a, int b) { return a < b ? a : b; }
RK_INLINE int rk_max(int a, int b) { return a > b ? a : b; }
RK_INLINE int rk_clamp(int value, int low, int high) { return rk_min(rk_max(value, low), high); }
RK_INLINE rk_real rk_min_real(rk_real a, rk_real b) { return a < b ? a : b; }
RK_INLINE rk_real rk_max_real(rk_real a, rk_real b) { return a > b ? a : b; }
RK_INLINE int rk_floor(rk_real value) { return (int)RK_MATH(floor)(value); }
RK_INLINE int rk_ceil(rk_real value) { return (int)RK_MATH(ceil)(value); }

/* Halves go away from zero, as in round(), which is a call on x86. Adding all of 0.5 would carry
 * the number just below it up to 1. */
RK_INLINE int rk_round(rk_real value) {
#if defined(RK_FLOAT64)
    return (int)(value + copysign(0.49999999999999994, value));
#else
    return (int)(value + RK_MATH(copysign)(0.49999997f, value));
#endif
}

/* The integers in [first, end). */
typedef struct {
    int first, end;
} rk_span;

RK_INLINE rk_span rk_span_of(int first, int end) {
    rk_span span = {first, end};
    return span;
}

RK_INLINE rk_span rk_overlap(rk_span a, rk_span b) {
    return rk_span_of(rk_max(a.first, b.first), rk_min(a.end, b.end));
}

RK_INLINE bool rk_is_empty(rk_span span) { return span.end <= span.first; }
RK_INLINE bool rk_holds(rk_span span, int value) { return value >= span.first && value < span.end; }

#endif
