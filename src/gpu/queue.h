/* Where the planner meets a GPU API: it turns a job into launches, and the API queues them. */
#ifndef RK_GPU_QUEUE_H
#define RK_GPU_QUEUE_H

#include "core/job.h"
#include "gpu/kernels/call.h"
#include "gpu/kernels/list.h"

/* A row of kernels/list.h. */
typedef struct {
    const char *body, *cuda_name;
    int type, is_packed, width;
} rk_kernel;

#define RK_KERNEL_NUMBER(body, type, packed, width, blocks) RK_KERNEL_##body##_##type##_##packed,
enum { RK_ALL_KERNELS(RK_KERNEL_NUMBER) RK_KERNEL_COUNT };

extern const rk_kernel rk_kernels[RK_KERNEL_COUNT];

/* A kernel is compiled in one of these ways. */
typedef enum {
    RK_PLAIN,
    RK_FOR_FLOAT64,
    RK_FOR_IMAGES,
    RK_FOR_IMAGE_RESULT,
    RK_FLAVOURS
} rk_flavour;

/* Device pointers or cl_mems; the device's rk_memory. */
typedef struct {
    void *slot[RK_SLOTS];
    void *buffer[RK_BUFFERS];
} rk_handles;

typedef struct {
    int kernel;
    rk_flavour flavour;
    int threads, shared_bytes;
    int64_t blocks;
    rk_call call;
    rk_handles handles;
} rk_launch;

/* What every device has, and what CUDA gives without being asked. */
enum { RK_LEAST_SHARED_BYTES = 32768, RK_MOST_SHARED_BYTES = 49152, RK_LEAST_THREADS = 8 };

/* Some OpenCL drivers keep a few bytes of shared memory for themselves. */
enum { RK_DRIVER_BYTES = 256 };

/* The threads that most GPUs run in step. */
enum { RK_WARP = 32 };

typedef struct rk_queue {
    /* Readies the launch's kernel, and sets its threads to the most that it can have: a power of
     * two from RK_LEAST_THREADS to RK_MAX_THREADS. */
    bool (*load)(struct rk_queue *queue, rk_launch *launch, roikit_status *status);
    bool (*launch)(struct rk_queue *queue, const rk_launch *launch, roikit_status *status);
    int slots, shared_bytes, processors;
    int64_t most_blocks; /* in one launch */
    bool has_addresses;  /* handles are pointers, which may be misaligned */
    bool threads_vary;   /* from kernel to kernel */
    bool is_cpu;         /* which compiles a kernel again for each size of block */
    void *workspace;     /* of rk_gpu_workspace_size bytes, aligned to RK_WORKSPACE_HEAD */
    const roikit_tensor *bad_row;
} rk_queue;

/* Only maps may be images, and in the tangent pass their tangents are images if they are. */
size_t rk_gpu_workspace_size(const rk_job *job);
bool rk_gpu_run(const rk_job *job, rk_queue *queue, roikit_status *status);

/* Fails if the context gives a workspace of under `needed` bytes. */
bool rk_gpu_check_workspace(const roikit_context *context, size_t needed, roikit_status *status);

#endif
