/* A box's tables are the same for every group of channels, and cost as much as a narrow group's
 * sums. So a worker notes them down, and reads them back if its next task has the same boxes. */
#ifndef RK_CPU_PASSES_NOTES_H
#define RK_CPU_PASSES_NOTES_H

#include "cpu/passes/recipes.h"

typedef struct {
    int position; /* of the box, in sorted order */
    size_t bytes; /* with the arrays that follow */
    tile_recipe tile;
} note;

/* Starts a task. `subject` names its boxes and their windows. */
RK_INLINE void open_notes(worker *w, int64_t subject, const channel_group *group) {
    notebook *notes = &w->notes;
    const rk_view *patches = &w->plan->job->patches;
    /* The last group differs if it is short, or has padding to clear. */
    bool is_plain =
        group->first + w->plan->group + has_padding(w->plan, patches) <= patches->channels;
    notes->is_open = w->plan->keeps_notes && is_plain;
    notes->read = 0;
    if (notes->is_open && notes->subject != subject) {
        notes->subject = subject;
        notes->pages.used = 0;
    }
}

/* Boxes are asked for in order. NULL if this one has no note. */
RK_INLINE const tile_recipe *recall(worker *w, int position) {
    notebook *notes = &w->notes;
    notes->position = position;
    if (!notes->is_open || notes->read == notes->pages.used) {
        return NULL;
    }
    const note *next = (const note *)(notes->pages.memory + notes->read);
    if (next->position != position) {
        return NULL;
    }
    notes->read += next->bytes;
    RK_UNROLL for (int line = 0; line < 12; line++) {
        __builtin_prefetch(advance(next, (ptrdiff_t)next->bytes + line * CACHE_LINE));
    }
    return &next->tile;
}

RK_INLINE void *append(char **end, const void *array, int count, size_t size) {
    void *copy = memcpy(*end, array, (size_t)count * size);
    *end += (size_t)count * size;
    return copy;
}

/* Notes the box that was last asked for, if that keeps the notes in order and there is room. */
static const tile_recipe *keep_note(worker *w, const tile_recipe *tile) {
    notebook *notes = &w->notes;
    const row_recipe *x = &tile->x;
    int x_terms = x->few != MANY_TERMS ? x->few * x->results : x->first_term[x->results];
    int y_terms = taps_in(&tile->y);
    size_t most =
        sizeof(note) + CACHE_LINE +
        (size_t)(x_terms + x->columns + x->results + y_terms + length_of(tile->y.results) + 2) * 24;
    if (notes->read != notes->pages.used || notes->pages.used + most > w->plan->note_bytes) {
        return NULL;
    }
    note *kept = (note *)(notes->pages.memory + notes->pages.used);
    tile_recipe *copy = &kept->tile;
    *copy = *tile;
    char *end = (char *)(kept + 1);
    copy->x.weight = append(&end, x->weight, x_terms, sizeof *x->weight);
    end += -(uintptr_t)end % sizeof(double);
    copy->x.offset = append(&end, x->offset, x_terms, sizeof *x->offset);
    copy->row_offset = append(&end, tile->row_offset, y_terms, sizeof *tile->row_offset);
    end += -(uintptr_t)end % sizeof(double);
    copy->y.weight = append(&end, tile->y.weight, y_terms, sizeof *tile->y.weight);
    copy->y.source = append(&end, tile->y.source, y_terms, sizeof(int));
    copy->y.first = append(&end, tile->y.first, length_of(tile->y.results) + 1, sizeof(int));
    copy->x.source = x->source != NULL ? append(&end, x->source, x->columns, sizeof(int)) : NULL;
    copy->x.first_term =
        x->few == MANY_TERMS ? append(&end, x->first_term, x->results + 1, sizeof(int)) : NULL;
    copy->x.place = x->place != NULL ? append(&end, x->place, x->results, sizeof(int)) : NULL;
    copy->x.needs = x->needs != NULL ? append(&end, x->needs, x->results, sizeof(int)) : NULL;
    take(&notes->pages, (uint64_t)(end - (char *)kept), 1);
    kept->position = notes->position;
    kept->bytes = (size_t)(notes->pages.used - notes->read);
    notes->read = notes->pages.used;
    return copy;
}

#endif
