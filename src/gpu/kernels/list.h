/* The kernels that exist. Each row is X(body, type, packed, width, blocks): see rk_variant, and
 * `blocks` is how many should fit on one CUDA multiprocessor, which caps their registers. A call
 * whose type has no row takes the RK_ANY one. */
#ifndef RK_GPU_KERNELS_LIST_H
#define RK_GPU_KERNELS_LIST_H

/* clang-format off */

/* These serve any call that they suit, and are compiled for float64 too. */
#define RK_GENERAL_KERNELS(X)                                                                      \
    X(survey,                RK_ANY,  0, 1, 1)                                                     \
    X(forward_taps,          RK_ANY,  0, 4, 2)                                                     \
    X(forward_window,        RK_ANY,  0, 4, 2)                                                     \
    X(forward_rotated,       RK_ANY,  0, 4, 2)                                                     \
    X(forward_maximum,       RK_ANY,  0, 4, 2)                                                     \
    X(forward_tangent,       RK_ANY,  0, 1, 2)                                                     \
    X(span_indices,          RK_ANY,  0, 1, 4)                                                     \
    X(mark,                  RK_ANY,  0, 1, 1)                                                     \
    X(scatter_to_indices,    RK_ANY,  0, 1, 4)                                                     \
    X(scatter_to_samples,    RK_ANY,  0, 1, 3)                                                     \
    X(scatter_to_rotated,    RK_ANY,  0, 1, 2)                                                     \
    X(scatter_to_winners,    RK_ANY,  0, 1, 2)                                                     \
    X(box_slopes,            RK_ANY,  0, 4, 1)                                                     \
    X(box_totals,            RK_ANY,  0, 1, 1)

#define RK_TUNED_KERNELS(X)                                                                        \
    X(repack,                RK_F32,  0, 1, 4)                                                     \
    X(repack,                RK_F16,  0, 1, 4)                                                     \
    X(repack,                RK_U8,   0, 1, 4)                                                     \
    X(forward_taps,          RK_F32,  1, 8, 2)                                                     \
    X(forward_taps,          RK_F16,  1, 8, 2)                                                     \
    X(forward_taps,          RK_BF16, 1, 8, 2)                                                     \
    X(forward_taps,          RK_U8,   1, 8, 2)                                                     \
    X(forward_taps,          RK_F32,  0, 4, 3)                                                     \
    X(forward_taps,          RK_F16,  0, 4, 3)                                                     \
    X(forward_taps,          RK_BF16, 0, 4, 3)                                                     \
    X(forward_taps,          RK_U8,   0, 4, 3)                                                     \
    X(forward_blends,        RK_F32,  0, 4, 3)                                                     \
    X(forward_blends,        RK_F16,  0, 4, 3)                                                     \
    X(forward_blends,        RK_BF16, 0, 4, 3)                                                     \
    X(forward_blends,        RK_ANY,  0, 4, 3)                                                     \
    X(forward_window,        RK_F32,  1, 4, 3)                                                     \
    X(forward_window,        RK_F16,  1, 4, 3)                                                     \
    X(forward_window,        RK_BF16, 1, 4, 3)                                                     \
    X(forward_window,        RK_U8,   1, 4, 3)                                                     \
    X(forward_rotated,       RK_F32,  1, 8, 2)                                                     \
    X(forward_rotated,       RK_ANY,  1, 8, 2)                                                     \
    X(forward_maximum,       RK_ANY,  1, 8, 2)                                                     \
    X(gather_upright,        RK_F32,  1, 4, 2)                                                     \
    X(gather_upright,        RK_F16,  1, 4, 2)                                                     \
    X(gather_upright,        RK_BF16, 1, 4, 2)                                                     \
    X(gather_upright,        RK_ANY,  0, 4, 2)                                                     \
    X(gather_rotated,        RK_ANY,  1, 4, 2)                                                     \
    X(gather_rotated,        RK_ANY,  0, 4, 2)                                                     \
    X(gather_planes,         RK_F32,  0, 4, 2)                                                     \
    X(gather_planes,         RK_F16,  0, 4, 2)                                                     \
    X(gather_planes,         RK_BF16, 0, 4, 2)                                                     \
    X(gather_rotated_planes, RK_ANY,  0, 4, 2)                                                     \
    X(count_boxes,           RK_ANY,  0, 1, 4)                                                     \
    X(gather_columns,        RK_F32,  0, 4, 2)                                                     \
    X(gather_columns,        RK_ANY,  0, 4, 2)                                                     \
    X(scatter_to_indices,    RK_F32,  0, 1, 4)

#define RK_OPENCL_KERNELS(X)                                                                       \
    X(copy_from_image,       RK_ANY,  0, 4, 1)                                                     \
    X(copy_to_image,         RK_ANY,  0, 4, 1)

#define RK_ALL_KERNELS(X) RK_GENERAL_KERNELS(X) RK_TUNED_KERNELS(X) RK_OPENCL_KERNELS(X)

/* clang-format on */

#endif
