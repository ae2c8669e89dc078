/* The lanes that pad a blocked layout's last block. */
#ifndef RK_CPU_PASSES_PADDING_H
#define RK_CPU_PASSES_PADDING_H

#include "cpu/kernels/constants.h"
#include "cpu/passes/plan.h"

/* A few channels run faster with the padding that fills their last vector. Whatever it holds stays
 * in its own lanes, which are cleared afterwards. That rules out streaming. The smallest jobs have
 * kernels for one or two channels. */
RK_INLINE const rk_job *take_padding(const rk_job *job, bool is_large, plan *p) {
    const int channels = job->patches.channels;
    const bool is_least =
        channels <= 2 && (job->rules.reduce != RK_AVG || rk_view_pixels(&job->patches) <= 64);
    p->padding = 0;
    if (job->patches.stored_channels == channels || channels >= (is_large ? 16 : 64) || is_least ||
        job->rules.position_sensitive || job->pass == ROIKIT_BOX_BACKWARD) {
        return job;
    }
    rk_job *padded = &p->padded_job;
    *padded = *job;
    rk_view *views[2 * RK_MAX_LEVELS + 2] = {&padded->patches, &padded->indices};
    int count = 1 + job->has_indices;
    for (int level = 0; level < job->levels; level++) {
        views[count] = &padded->maps[level];
        count += job->reads_maps;
        views[count] = &padded->map_grads[level];
        count += job->pass != ROIKIT_FORWARD;
    }
    p->padding = whole_vectors(channels) - channels;
    for (int i = 0; i < count; i++) {
        p->padding = rk_min(p->padding, views[i]->stored_channels - channels);
    }
    for (int i = 0; i < count; i++) {
        views[i]->channels += p->padding;
    }
    return padded;
}

RK_INLINE bool has_padding(const plan *p, const rk_view *view) {
    return view->stored_channels > view->channels - p->padding;
}

/* Clears the lanes that pad a view's last block: with 0, or with -1 for indices. That is left to
 * the last group, once it has stored its own. */
RK_INLINE void clear_padding(const plan *p, const channel_group *group, const rk_view *view,
                             int image, const block *part) {
    if (has_padding(p, view) && group->first + group->count == p->job->patches.channels) {
        int first = view->channels - p->padding;
        slice padding = {view, image, first, 1, view->stored_channels - first, {0, 0}};
        fill_block(&padding, part, view->dtype == ROIKIT_INT32 ? -1 : 0, false);
    }
}

#endif
