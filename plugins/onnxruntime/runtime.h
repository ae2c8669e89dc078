/* ONNX Runtime's function table, and its statuses and tensors in roikit's terms. */
#ifndef ROIKIT_ONNXRUNTIME_RUNTIME_H
#define ROIKIT_ONNXRUNTIME_RUNTIME_H

#include <stdbool.h>

#include <onnxruntime_c_api.h>
#include <roikit.h>

/* ONNX Runtime 1.24, whichever headers the build had. */
enum { API_VERSION = 24 };

#define EXPORTED __attribute__((visibility("default")))

#define RETURN_IF_FAILED(call)                                                                     \
    do {                                                                                           \
        OrtStatus *failure = (call);                                                               \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

extern const OrtApi *ort;

/* Sets `ort`. Every entry point of the library calls this first. */
OrtStatus *attach_runtime(const OrtApiBase *base);

/* Releases the status. */
bool succeeded(OrtStatus *status);

__attribute__((format(printf, 2, 3))) OrtStatus *fail(OrtErrorCode code, const char *format, ...);
OrtStatus *out_of_memory(void);

bool find_dtype(ONNXTensorElementDataType type, roikit_dtype *dtype);
OrtStatus *view_tensor(const OrtValue *value, roikit_tensor *view);
int64_t element_count(const roikit_tensor *tensor);
size_t element_size(const roikit_tensor *tensor);

/* Element `index` of a dense int32 or int64 tensor. */
int64_t integer_at(const roikit_tensor *tensor, int64_t index);

#endif
