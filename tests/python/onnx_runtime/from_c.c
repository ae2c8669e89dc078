/* Runs one box through the model argv[2], with the provider argv[1], and prints the result or the
 * error. argv[3] is the box's image index. use_roikit comes from the manual. */
#include <stdio.h>
#include <stdlib.h>

#include <onnxruntime_c_api.h>

OrtStatus *use_roikit(const OrtApi *ort, OrtEnv *env, OrtSessionOptions *options,
                      const char *library);

static const OrtApi *ort;

static void check(OrtStatus *status) {
    if (status) {
        puts(ort->GetErrorMessage(status));
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 4) {
        return 2;
    }
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "test", &env));
    check(ort->DisableTelemetryEvents(env));
    check(ort->CreateSessionOptions(&options));
    check(use_roikit(ort, env, options, argv[1]));
    check(ort->CreateSession(env, argv[2], options, &session));

    int64_t image = strtol(argv[3], NULL, 10);
    OrtMemoryInfo *memory;
    OrtValue *input;
    OrtValue *output = NULL;
    float *result;
    check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    check(ort->CreateTensorWithDataAsOrtValue(memory, &image, sizeof image, (int64_t[]){1}, 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &input));
    check(ort->Run(session, NULL, (const char *[]){"images"}, (const OrtValue *[]){input}, 1,
                   (const char *[]){"y"}, 1, &output));
    check(ort->GetTensorMutableData(output, (void **)&result));
    printf("%g\n", *result);

    ort->ReleaseValue(output);
    ort->ReleaseValue(input);
    ort->ReleaseMemoryInfo(memory);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
