/* roikit: region-of-interest operators.
 *
 * An operator cuts one fixed-size patch out of a feature map for each box. A call has three parts:
 *
 *   parameters  what to compute; roikit_init fills them with a framework's convention
 *   operands    the tensors, all owned by the caller
 *   context     where to run: device, threads, workspace; NULL means the CPU with the defaults
 *
 *   roikit_align_params align;
 *   roikit_init(&align.op, sizeof align, ROIKIT_ROI_ALIGN, ROIKIT_TORCHVISION, ROIKIT_AVG,
 *               ROIKIT_SHIFT_AFTER_SCALE);
 *   align.pyramid.scale[0] = 0.25;
 *   roikit_operands operands = {.struct_size = sizeof operands, .levels = 1,
 *                               .maps = &map, .boxes = &boxes, .patches = &patches};
 *   roikit_status status = roikit_run(ROIKIT_FORWARD, &align.op, &operands, NULL);
 *
 * Every function may be called from several threads at once. None prints or aborts. Structs that
 * carry their own size may grow at the end: a field that the caller's version lacks counts as 0.
 */
#ifndef ROIKIT_H
#define ROIKIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(ROIKIT_BUILDING_SHARED)
#define ROIKIT_API __attribute__((visibility("default")))
#else
#define ROIKIT_API
#endif

#define ROIKIT_VERSION "0.1.0"

/* ---- Limits. Input past one is refused with ROIKIT_BAD_VALUE before any work is done. ---- */

#define ROIKIT_MAX_DIMS 6
#define ROIKIT_MAX_LEVELS 8
#define ROIKIT_MAX_SAMPLING_RATIO 1024
#define ROIKIT_MAX_OUTPUT_SIZE 65536            /* bins along one axis */
#define ROIKIT_MAX_ACCUMULATED_OUTPUT_SIZE 1024 /* the same, with ROIKIT_EDGES_ACCUMULATED */
#define ROIKIT_MAX_MAP_SIZE 16777216            /* pixels along one axis */
#define ROIKIT_MAX_COUNT 2147483647 /* boxes; images; channels; pixels of a map with indices */
#define ROIKIT_MAX_THREADS 1024

/* ---- Status ---- */

typedef enum roikit_code {
    ROIKIT_OK = 0,
    ROIKIT_BAD_VALUE,   /* a shape, stride, option or limit */
    ROIKIT_BAD_TYPE,    /* an element type */
    ROIKIT_BAD_BOX,     /* a box or its image index; `row` says which */
    ROIKIT_NO_MEMORY,   /* an allocation failed, or the workspace is too small */
    ROIKIT_UNAVAILABLE, /* the back end was not built, or its driver or device is missing */
    ROIKIT_DEVICE_ERROR
} roikit_code;

/* With any code but ROIKIT_OK and ROIKIT_DEVICE_ERROR, no output has been written. */
typedef struct roikit_status {
    roikit_code code;
    int32_t row;       /* the first bad box, else -1 */
    char message[248]; /* empty on success */
} roikit_status;

/* ---- Tensors ---- */

typedef enum roikit_dtype {
    ROIKIT_FLOAT32 = 0,
    ROIKIT_FLOAT16,
    ROIKIT_BFLOAT16,
    ROIKIT_FLOAT64,
    ROIKIT_UINT8,
    ROIKIT_INT8,
    ROIKIT_INT32,
    ROIKIT_INT64
} roikit_dtype;

typedef enum roikit_storage {
    ROIKIT_LINEAR = 0,
    /* OpenCL only: MNN's RGBA image2d, float or half. The shape is [N,C,H,W] whatever the layout,
     * and strides are ignored. Element (n,c,h,w) is component c % 4 of the texel at column
     * (c / 4) * W + w and row n * H + h. A call's maps are all images or all linear. */
    ROIKIT_IMAGE2D
} roikit_storage;

/* A view of the caller's memory, aligned to its element type. */
typedef struct roikit_tensor {
    void *data;          /* a host pointer, a CUDA device pointer or a cl_mem */
    int64_t byte_offset; /* from `data` to the element whose indices are all 0 */
    roikit_dtype dtype;
    roikit_storage storage;
    int32_t ndim;
    int64_t shape[ROIKIT_MAX_DIMS];
    int64_t strides[ROIKIT_MAX_DIMS]; /* in elements; may be negative, and 0 in an input */
} roikit_tensor;

/* A view of densely packed, row-major elements. */
ROIKIT_API roikit_tensor roikit_dense(void *data, roikit_dtype dtype, int ndim,
                                      const int64_t *shape);

/* The meaning of the axes of maps and patches; strides give their order in memory. In patches the
 * box takes the place of N. 1D operators have W alone where this says H,W, and 3D ones D,H,W. */
typedef enum roikit_layout {
    ROIKIT_NCHW = 0,
    ROIKIT_NHWC,
    ROIKIT_NCHWC, /* [N,Cb,H,W,k]: nChw8c, nChw16c and the older NC4HW4 */
    ROIKIT_CNHWC  /* [Cb,N,H,W,k]: MNN's NC4HW4 since 1.2.2 */
} roikit_layout;

/* ---- Operators and conventions ---- */

typedef enum roikit_operator {
    /* These take roikit_align_params. */
    ROIKIT_ROI_ALIGN = 0,        /* boxes (x1,y1,x2,y2) */
    ROIKIT_MULTISCALE_ROI_ALIGN, /* the same, as each framework's pyramid pooler has it */
    ROIKIT_PS_ROI_ALIGN,         /* position-sensitive: bin b of channel c reads c * bins + b */
    ROIKIT_ROI_ALIGN_ROTATED,    /* boxes (centre x, centre y, width, height, angle) */
    ROIKIT_ROI_ALIGN_1D,         /* boxes (x1,x2) */
    ROIKIT_ROI_ALIGN_3D,         /* boxes (x1,y1,z1,x2,y2,z2) */
    /* These take roikit_pool_params. */
    ROIKIT_ROI_POOL,
    ROIKIT_PS_ROI_POOL,
    /* This takes roikit_crop_params. */
    ROIKIT_CROP_AND_RESIZE,
    /* This takes roikit_precise_params. */
    ROIKIT_PRECISE_ROI_POOL
} roikit_operator;

/* Operators that torchvision lacks and that have one definition (crop and resize, precise pooling,
 * 1D and 3D) go by ROIKIT_TORCHVISION, the default. */
typedef enum roikit_convention {
    ROIKIT_TORCHVISION = 0,
    ROIKIT_ONNX,
    ROIKIT_OPENVINO,
    ROIKIT_TVM,
    ROIKIT_MNN,
    ROIKIT_MEGENGINE,
    ROIKIT_MMCV,
    ROIKIT_DETECTRON2
} roikit_convention;

typedef enum roikit_mode {
    ROIKIT_AVG = 0,
    ROIKIT_MAX,
    ROIKIT_BILINEAR, /* crop and resize; OpenVINO's RoIPool over normalised boxes */
    ROIKIT_NEAREST   /* crop and resize */
} roikit_mode;

/* RoIAlign's `aligned`: how a coordinate c at scale s lands on the map. */
typedef enum roikit_alignment {
    ROIKIT_DEFAULT_ALIGNMENT = 0, /* the framework's own; the only value for other operators */
    ROIKIT_UNALIGNED,             /* c*s, and in most frameworks boxes grow to one pixel */
    ROIKIT_SHIFT_AFTER_SCALE,     /* c*s - 0.5: what aligned=True means */
    ROIKIT_SHIFT_BEFORE_SCALE,    /* (c - 0.5)*s */
    ROIKIT_SHIFT_CENTRES,         /* (c + 0.5)*s - 0.5 */
    ROIKIT_SHIFT_NONE             /* c*s, and boxes do not grow */
} roikit_alignment;

/* The head of every parameter struct; roikit_init sets it. */
typedef struct roikit_op {
    uint32_t struct_size;
    roikit_operator kind;
} roikit_op;

/* Fills the parameter struct that starts at `op` and is `struct_size` bytes long with a framework's
 * convention, at scale 1. Each option may then be changed on its own. A pairing that the framework
 * lacks is refused. */
ROIKIT_API roikit_status roikit_init(roikit_op *op, size_t struct_size, roikit_operator kind,
                                     roikit_convention convention, roikit_mode mode,
                                     roikit_alignment alignment);

/* The scale of each map and, with more than one, the rule that picks a box's map:
 *
 *   level = floor(canonical_level + log2(sqrt(area) / canonical_size + inner_epsilon)
 *                 + outer_epsilon)
 *
 * clamped to the levels present. A box of negative area gives zeros. */
typedef struct roikit_pyramid {
    double scale[ROIKIT_MAX_LEVELS]; /* map pixels per box unit, finest first */
    double canonical_size;           /* 0: the convention has no pyramid, so one map only */
    double inner_epsilon, outer_epsilon;
    int32_t canonical_level;
    /* Set: levels run from -log2 of the first scale to -log2 of the last, and a box whose level is
     * past the last map gives zeros. Clear: levels are the maps' positions. */
    int32_t levels_from_scales;
    int32_t drop_empty; /* a box of area 0 gives zeros too, and both do so on a single map */
} roikit_pyramid;

typedef enum roikit_reduce {
    ROIKIT_REDUCE_AVG = 0,
    ROIKIT_REDUCE_MAX,          /* the largest sample; those off the map count as 0 */
    ROIKIT_REDUCE_MAX_AND_ZERO, /* the same, but at least 0 */
    ROIKIT_REDUCE_TAP_MAX       /* the largest weight * pixel of any sample; 2D only */
} roikit_reduce;

typedef enum roikit_border {
    ROIKIT_BORDER_CLAMP = 0, /* samples up to one pixel off the map read its edge */
    ROIKIT_BORDER_ZERO       /* pixels off the map read 0 */
} roikit_border;

/* How sample k of G in bin p, of size B, is placed. The forms differ in the last bit. */
typedef enum roikit_spacing {
    ROIKIT_SPACING_DIVIDED = 0, /* (start + p*B) + ((k + 0.5)*B)/G */
    ROIKIT_SPACING_STEPPED,     /* (start + p*B) + (k + 0.5)*(B/G) */
    ROIKIT_SPACING_FUSED,       /* the same, with the last product and sum rounded once */
    ROIKIT_SPACING_FRACTIONAL   /* start + B*(p + (1/G)*(k + 0.5)) */
} roikit_spacing;

typedef struct roikit_align_params {
    roikit_op op;
    roikit_pyramid pyramid;
    double axis_scale[3];      /* x, y, z: multiplies the scale of every level */
    int32_t sampling_ratio[3]; /* x, y, z: samples in a bin; 0 or less: ceil(bin size) */
    float shift_before;        /* c lands on (c + shift_before)*scale + shift_after */
    float shift_after;
    float min_size; /* the least side of a scaled box; -INFINITY for none */
    roikit_reduce reduce;
    roikit_border border;
    roikit_spacing spacing;
    int32_t ends_at_minus_one; /* image index -1 ends the list: that row and the rest give 0 */
    int32_t degrees;           /* rotated: the angle is in degrees, not radians */
    int32_t clockwise;         /* rotated: the angle's sign is flipped */
} roikit_align_params;

/* The pixels of bin p of P, in a box L pixels long, with B = L/P. */
typedef enum roikit_edges {
    ROIKIT_EDGES_MULTIPLIED = 0, /* floor(p*B) to ceil((p+1)*B), from the rounded corner */
    ROIKIT_EDGES_EXACT,          /* the same in integer arithmetic */
    ROIKIT_EDGES_ACCUMULATED,    /* the same with B added up p times */
    ROIKIT_EDGES_FREE            /* the box is not rounded, and ends at (c2 + 1)*scale */
} roikit_edges;

typedef struct roikit_pool_params {
    roikit_op op;
    roikit_pyramid pyramid;
    roikit_mode mode; /* ROIKIT_BILINEAR is a crop with pin_last: one map, at scale 1 */
    roikit_edges edges;
    int32_t round_half_up; /* corners round as floor(c + 0.5), not away from zero */
    int32_t inclusive_end; /* the box holds the pixel at its far corner */
    int32_t skip_last;     /* the map's last row and column are never read */
    int32_t ends_at_minus_one;
} roikit_pool_params;

/* Boxes are normalised: 0 and 1 are the centres of the first and last pixel. */
typedef struct roikit_crop_params {
    roikit_op op;
    roikit_mode mode;
    int32_t y_first;  /* boxes are (y1,x1,y2,x2), as in TensorFlow; else (x1,y1,x2,y2) */
    int32_t pin_last; /* the last sample lies exactly on the box's far edge */
    int32_t ends_at_minus_one;
    double fill; /* the value of a sample off the map */
} roikit_crop_params;

typedef struct roikit_precise_params {
    roikit_op op;
    roikit_pyramid pyramid;
} roikit_precise_params;

/* Room for any operator's parameters. */
typedef union roikit_params {
    roikit_op op;
    roikit_align_params align;
    roikit_pool_params pool;
    roikit_crop_params crop;
    roikit_precise_params precise;
} roikit_params;

/* ---- Operands ---- */

typedef enum roikit_pass {
    /* Reads maps. Writes patches and, if given to a max RoIPool, indices. */
    ROIKIT_FORWARD = 0,
    /* Reads patches, which hold the gradient of the output. Overwrites map_grads. A max RoIPool
     * also reads indices, and skips any that are off the map; a max RoIAlign also reads maps. */
    ROIKIT_BACKWARD,
    /* Reads maps, and patches as ROIKIT_BACKWARD does. Overwrites box_grads. For unrotated average
     * RoIAlign, crop and resize, bilinear RoIPool and precise pooling. */
    ROIKIT_BOX_BACKWARD,
    /* Max RoIAlign only; the derivative of its ROIKIT_BACKWARD. Reads maps to find each bin's
     * largest sample, and writes to patches that same sample of map_grads. */
    ROIKIT_TANGENT
} roikit_pass;

/* Maps, patches and map_grads share one type: a float type or, forward only, an 8-bit one. 8-bit
 * maps may also give float32 patches. Geometry and sums are float32, or float64 for float64 maps.
 * A tensor that is written may not overlap itself or another operand. Tensors that the pass does
 * not use are ignored. */
typedef struct roikit_operands {
    size_t struct_size;
    roikit_layout layout;
    int32_t levels;            /* the length of maps and of map_grads */
    const roikit_tensor *maps; /* [N,C,H,W] each, with the same N and C */
    /* One row per box, of any type: the image index, then the coordinates. With box_images, or
     * with a single image, the index may be left out. Also taken: [K,5,1,1], [K,1,5,1], [K,1,1,5],
     * and packed in blocks, [K,2,1,1,4] or, under ROIKIT_CNHWC, [2,K,1,1,4]; packed rows hold the
     * index unless box_images is given.
     *
     * A box is bad if its index is not an integer in [0,N), or a coordinate or size is not finite
     * or lies beyond 2^24 once scaled. */
    const roikit_tensor *boxes;
    const roikit_tensor *box_images; /* [K] image indices of any type, or NULL */
    const roikit_tensor *patches;    /* [K,C,Ph,Pw]: its shape sets the output size */
    const roikit_tensor *indices;    /* int32, shaped as patches: h*W + w, or -1 in an empty bin */
    const roikit_tensor *map_grads;  /* shaped as maps */
    /* Float32, or float64 for float64 maps: [K, coordinates], or with a column for the index
     * before them, which gets 0. */
    const roikit_tensor *box_grads;
    /* Blocked layouts: the maps' true channel count, so that padding lanes come out 0 (-1 in
     * indices). With 0, every lane is a channel. */
    int64_t channels;
    /* 8-bit maps and patches hold the value (q - zero_point) * quant_scale. A scale of 0 means 1.
     */
    double quant_scale;
    int32_t zero_point;
    /* NULL, or [K] of any type: the position of each box's map, in place of the pyramid's rule. Any
     * value that names no map gives zeros. */
    const roikit_tensor *box_levels;
} roikit_operands;

/* ---- Context ---- */

typedef enum roikit_backend { ROIKIT_CPU = 0, ROIKIT_CUDA, ROIKIT_OPENCL } roikit_backend;

/* Calls task(argument, i) once for each i in [0,count), on any threads and in any order, and
 * returns when all have. Tasks never wait for each other. */
typedef void (*roikit_task)(void *argument, size_t index);
typedef void (*roikit_parallel_for)(void *state, roikit_task task, void *argument, size_t count);

/* A call on device memory is queued and does not wait. A bad box is then no error: its patch is
 * NaN (8-bit: the zero point; indices: -1), it has no gradient, and bad_row gets its row. */
typedef struct roikit_context {
    size_t struct_size;
    roikit_backend backend;
    int32_t device; /* which of the back end's devices */
    /* CUDA: the CUstream; NULL is the default stream. OpenCL: an in-order cl_command_queue, which
     * also names the device. With no queue, the operands are host memory: the call checks the
     * boxes, copies, runs on `device` and waits. */
    void *stream;
    int32_t threads;                  /* CPU: the most to use; 0 means roikit_get_num_threads() */
    roikit_parallel_for parallel_for; /* CPU: NULL means the library's own pool */
    void *parallel_state;
    /* Memory of the operands' kind, of any alignment, that no other running call uses. Given a
     * workspace (and on the CPU a parallel_for or one thread), a call allocates nothing. With NULL
     * the library manages its own. */
    void *workspace;
    size_t workspace_size;
    const roikit_tensor *bad_row; /* GPU: NULL, or one int32 that gets the first bad row or -1 */
    /* OpenCL: NULL, or room for two cl_events, which get the call's first and last command (NULL
     * if there was none). The caller releases both. */
    void **events;
} roikit_context;

/* ---- Running ---- */

/* For one device and instruction set, the result has the same bits on every run, whatever the
 * threads and the workspace. */
ROIKIT_API roikit_status roikit_run(roikit_pass pass, const roikit_op *op,
                                    const roikit_operands *operands, const roikit_context *context);

/* The workspace that the same roikit_run needs. No tensor's data is read, so it may be NULL. The
 * size is below that of the maps plus the patches, 64 bytes a box and 4 MB a thread. */
ROIKIT_API roikit_status roikit_workspace_size(roikit_pass pass, const roikit_op *op,
                                               const roikit_operands *operands,
                                               const roikit_context *context, size_t *bytes);

/* ---- The library and the machine ---- */

ROIKIT_API const char *roikit_version(void);

/* The default number of CPU threads. It starts as ROIKIT_NUM_THREADS or, without that variable,
 * what the affinity mask and the container's CPU quota allow. Setting 0 restores that. While the
 * variable is in force and is no valid count, this gives 0 and CPU calls fail. */
ROIKIT_API int roikit_get_num_threads(void);
ROIKIT_API roikit_status roikit_set_num_threads(int threads);

/* The instruction set in use: "scalar", "sse42", "avx2", "avx512" or "neon". It is the best that
 * the CPU has, up to a cap that starts as the variable ROIKIT_ISA. While that variable names no
 * instruction set, CPU calls fail and roikit_isa gives NULL. A NULL cap lifts the cap. */
ROIKIT_API const char *roikit_isa(void);
ROIKIT_API roikit_status roikit_cap_isa(const char *cap);

/* Whether this build holds the back end. */
ROIKIT_API int roikit_is_built(roikit_backend backend);

/* The back end's devices: 0 if it is not built or has no driver. The first call opens the driver.
 */
ROIKIT_API int roikit_device_count(roikit_backend backend);
ROIKIT_API roikit_status roikit_device_name(roikit_backend backend, int device, char *name,
                                            size_t capacity);

#ifdef __cplusplus
}
#endif

#endif
