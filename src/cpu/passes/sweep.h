/* Wide pixels in place: one box's pixels fill L2, so the next box would find few of them there.
 * Instead, neighbouring boxes are noted down and then advance together, a row of the map at a time.
 */
#ifndef RK_CPU_PASSES_SWEEP_H
#define RK_CPU_PASSES_SWEEP_H

#include "cpu/passes/separable.h"

enum { MOST_SWEPT = 64 };

typedef struct {
    int count;
    uint64_t strip;
    pixels from;
    const tile_recipe *tile[MOST_SWEPT];
    destination to[MOST_SWEPT];
} sweep;

/* The first row of the map that row j of a tile reads; -1 if none, and INT_MAX past the last. */
RK_INLINE int first_source_row(const tile_recipe *tile, int j) {
    const table *y = &tile->y;
    if (j == length_of(y->results)) {
        return INT_MAX;
    }
    return y->first[j + 1] > y->first[j] ? y->source[y->first[j]] : -1;
}

static void finish_sweep(worker *w, sweep *boxes) {
    int done[MOST_SWEPT] = {0};
    int waits_for[MOST_SWEPT] = {0};
    for (int y = 0, next = 0; boxes->count > 0 && y < INT_MAX; y = next) {
        next = INT_MAX;
        for (int i = 0; i < boxes->count; i++) {
            const tile_recipe *tile = boxes->tile[i];
            while (waits_for[i] <= y && (waits_for[i] = first_source_row(tile, done[i])) <= y) {
                int j = done[i]++;
                const destination *to = &boxes->to[i];
                terms rows = row_terms(tile, j);
                sum_row(&tile->x, pixel_at(&boxes->from, tile->x.first_source, 0, 0), &rows,
                        pixel_at(&to->at, 0, j, 0));
                row_is_done(w, to, j, 0);
            }
            next = rk_min(next, waits_for[i]);
        }
    }
    boxes->count = 0;
    w->notes.pages.used = w->notes.read = 0;
}

/* False if the box has to be done by itself. */
static bool add_to_sweep(worker *w, const placed_box *box, const channel_group *group,
                         sweep *boxes) {
    const plan *p = w->plan;
    const rk_view *map = &p->job->maps[box->level];
    uint64_t key = w->boxes->key[box->row];
    uint64_t strip = key - key % w->boxes->keys_per_map % (uint64_t)map->size[RK_Y];
    if (boxes->count == MOST_SWEPT || strip != boxes->strip) {
        finish_sweep(w, boxes);
        boxes->strip = strip;
    }
    const block bins = block_of_size(p->tile);
    block reach = reach_of(&p->job->rules, box, &bins);
    windows all = first_window(p, box->level, &reach);
    destination to = destination_for(w, patch_slice(p, &p->job->patches, box->row, group), &bins,
                                     w->tile[0], IN_PLACE);
    if (block_is_empty(&reach) || !is_only_window(&all) || to.how == BY_TILE) {
        return false;
    }
    build_tables(w, box, &bins, &reach);
    slice channels = map_slice(p, map, box->image, group);
    boxes->from = pixels_in_place(&channels);
    tile_recipe tile;
    tile.sources = reach;
    make_recipe(w, box, w->tables, &boxes->from, group, group->count, &to, &tile);
    boxes->tile[boxes->count] = keep_note(w, &tile);
    boxes->to[boxes->count] = to;
    return boxes->tile[boxes->count] != NULL && ++boxes->count > 0;
}

#endif
