/* No intrinsics: 16 bytes at a time in plain C, for any CPU, and for float64 on all of them. */
#ifndef RK_CPU_SIMD_SCALAR_H
#define RK_CPU_SIMD_SCALAR_H

#if defined(RK_FLOAT64)
#define RK_LANES 2
#else
#define RK_LANES 4
#endif
#define RK_PICK_WINDOW 0
#include "cpu/simd/portable.h"

#define vload_bytes portable_load_bytes
#define vstore_bytes portable_store_bytes
#define vstream portable_stream
#define vfence portable_fence
#define vfma portable_fma
#define vselect portable_select
#define vmax portable_max
#define vmin portable_min
#define vany portable_any
#define vtranspose portable_transpose
#define vgather portable_gather
#define vpick portable_gather
#define vpermute portable_gather
#define vload_bf16 portable_load_bf16
#define vload_u8 portable_load_u8
#define vload_i8 portable_load_i8
#define vload_f16 portable_load_f16
#define vpack_u16 portable_pack_u16
#define vpack_u8 portable_pack_u8
#define vpack_f16 portable_pack_f16

#endif
