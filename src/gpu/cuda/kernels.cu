/* The CUDA entry points. Compiled twice: with RK_FLOAT64 and without. */
#include "gpu/cuda/prelude.h"

#include "gpu/kernels/bodies.h"
#include "gpu/kernels/list.h"

static_assert(sizeof(rk_forward_head) <= RK_FORWARD_HEAD &&
                  sizeof(rk_tile_head) <= RK_LISTING_BYTES &&
                  sizeof(rk_tap) <= 4 * sizeof(rk_real) &&
                  (sizeof(rk_real) == 8 || 2 * sizeof(rk_box_side) <= RK_COLUMN_BOX_BYTES),
              "the planner counts on these sizes");

#define RK_ENTRY(body, type, packed, width, blocks)                                                \
    extern "C" __global__ void __launch_bounds__(RK_MAX_THREADS, blocks)                           \
        roikit_##body##_##type##_##packed(const __grid_constant__ rk_call call,                    \
                                          const __grid_constant__ rk_memory memory) {              \
        extern __shared__ __align__(16) char shared[];                                             \
        rk_##body(&call, &memory, shared, rk_variant_of(type, packed, width));                     \
    }

RK_GENERAL_KERNELS(RK_ENTRY)
#if !defined(RK_FLOAT64)
RK_TUNED_KERNELS(RK_ENTRY)
#endif
