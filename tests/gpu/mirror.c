#include "mirror.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/check.h"
#include "support/element.h"

enum { SKIPPED = 77 };

void need_device(roikit_backend backend, const char *name) {
    const char *wanted = getenv("ROIKIT_TEST_BACKENDS");
    if (roikit_device_count(backend) == 0) {
        CHECK_THAT(wanted == NULL || strstr(wanted, name) == NULL, "there is no %s device", name);
        printf("skipped: there is no %s device\n", name);
        exit(SKIPPED);
    }
}

static void send(mirror *self, roikit_tensor *tensor, bool is_misaligned) {
    const call *host = self->host;
    for (int i = 0; tensor->ndim > 0 && i < host->input_count + host->output_count; i++) {
        bool is_output = i >= host->input_count;
        guarded memory = is_output ? host->outputs[i - host->input_count] : host->inputs[i];
        if (memory.data != tensor->data || memory.pages_size == 0) {
            continue;
        }
        mirrored_memory copy = {memory.data, NULL, is_misaligned ? element_size(tensor->dtype) : 0,
                                memory.pages + memory.pages_size - (char *)memory.data, is_output};
        char *contents = calloc(copy.lead + copy.bytes, 1);
        CHECK(contents != NULL);
        memcpy(contents + copy.lead, copy.host, copy.bytes);
        copy.device = tensor->data = device_allocate(copy.lead + copy.bytes, contents);
        tensor->byte_offset += (int64_t)copy.lead;
        free(contents);
        self->memories[self->count++] = copy;
        return;
    }
    tensor->data = NULL;
}

mirror *mirror_create(const problem *wanted, bool is_misaligned) {
    device_context(0);
    problem touching_guard = *wanted;
    touching_guard.form.at_end = true;
    mirror *self = calloc(1, sizeof *self);
    CHECK(self != NULL);
    self->host = call_create(&touching_guard);
    self->tensors = *self->host;
    roikit_operands *operands = &self->tensors.operands;
    const struct {
        const roikit_tensor **field;
        roikit_tensor *tensors;
        int count;
    } kinds[] = {{&operands->maps, self->tensors.maps, wanted->levels},
                 {&operands->map_grads, self->tensors.map_grads, wanted->levels},
                 {&operands->patches, &self->tensors.patches, 1},
                 {&operands->indices, &self->tensors.indices, 1},
                 {&operands->boxes, &self->tensors.boxes, 1},
                 {&operands->box_images, &self->tensors.box_images, 1},
                 {&operands->box_levels, &self->tensors.box_levels, 1},
                 {&operands->box_grads, &self->tensors.box_grads, 1}};
    for (int kind = 0; kind < COUNT(kinds); kind++) {
        for (int i = 0; *kinds[kind].field != NULL && i < kinds[kind].count; i++) {
            *kinds[kind].field = kinds[kind].tensors;
            send(self, &kinds[kind].tensors[i], is_misaligned);
        }
    }
    return self;
}

void mirror_destroy(mirror *self) {
    for (int i = 0; i < self->count; i++) {
        device_free(self->memories[i].device);
    }
    call_destroy(self->host);
    free(self);
}

void mirror_fetch(mirror *self, int stream) {
    device_wait(stream);
    for (const mirrored_memory *copy = self->memories; copy < self->memories + self->count;
         copy++) {
        char *contents = malloc(copy->lead + copy->bytes);
        CHECK(contents != NULL);
        device_read(copy->device, copy->lead + copy->bytes, contents);
        CHECK_THAT(copy->lead == 0 || contents[copy->lead - 1] == 0,
                   "a byte before a tensor was written");
        if (copy->is_output) {
            memcpy(copy->host, contents + copy->lead, copy->bytes);
        } else {
            CHECK_THAT(memcmp(copy->host, contents + copy->lead, copy->bytes) == 0,
                       "an input was written");
        }
        free(contents);
    }
}

result mirror_take(mirror *self, int stream) {
    mirror_fetch(self, stream);
    return call_take(self->host);
}

void mirror_run(mirror *self) {
    roikit_context context = device_context(0);
    context.workspace_size = call_workspace_size(&self->tensors, &context);
    if (context.workspace_size > 0) {
        /* Fresh memory is often zeros, which would hide a read of what nothing has written. */
        guarded dirt = guarded_create(context.workspace_size, false, INPUT_FILLER);
        context.workspace = device_allocate(context.workspace_size, dirt.data);
        guarded_destroy(dirt);
    }
    CHECK_OK(call_run(&self->tensors, &context));
    device_wait(0);
    if (context.workspace != NULL) {
        device_free(context.workspace);
    }
}

result solve_on_device(const problem *wanted, bool is_misaligned) {
    mirror *made = mirror_create(wanted, is_misaligned);
    mirror_run(made);
    result solved = mirror_take(made, 0);
    mirror_destroy(made);
    return solved;
}
