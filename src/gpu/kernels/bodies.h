/* All the device code. A prelude comes before it, and entry points after. */
#ifndef RK_GPU_KERNELS_BODIES_H
#define RK_GPU_KERNELS_BODIES_H

#include "gpu/kernels/box_gradients.h"
#include "gpu/kernels/columns.h"
#include "gpu/kernels/forward.h"
#include "gpu/kernels/gather.h"
#include "gpu/kernels/repack.h"
#include "gpu/kernels/scatter.h"

#endif
