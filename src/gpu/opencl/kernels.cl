/* The OpenCL entry point. A program holds one kernel, which its build options choose, so that a
 * call waits only for what it uses. */
#include "gpu/opencl/prelude.h"

#include "gpu/kernels/bodies.h"
#include "gpu/opencl/texels.h"

__kernel void roikit(const rk_call call, __local uint4 *pool, __global char *patches,
                     __global char *extra, __global char *boxes, __global char *box_images,
                     __global char *box_levels, __global char *workspace,
#if defined(RK_IMAGE_MAPS)
                     __read_only image2d_t image, __read_only image2d_t tangent_image,
                     __global char *slot0
#elif defined(RK_IMAGE_RESULT)
                     __write_only image2d_t image
#else
                     __global char *slot0, __global char *slot1, __global char *slot2,
                     __global char *slot3
#endif
) {
    rk_memory memory = {{0}, {patches, extra, boxes, box_images, box_levels, workspace}};
    rk_variant variant = rk_variant_of(RK_TYPE, RK_PACKED, RK_WIDTH);
#if defined(RK_IMAGE_MAPS)
    memory.slot[0] = slot0;
    RK_BODY(&call, &memory, (__local char *)pool, image, tangent_image, variant);
#elif defined(RK_IMAGE_RESULT)
    RK_BODY(&call, &memory, image);
#else
    memory.slot[0] = slot0;
    memory.slot[1] = slot1;
    memory.slot[2] = slot2;
    memory.slot[3] = slot3;
    RK_BODY(&call, &memory, (__local char *)pool, variant);
#endif
}
