/* Applying three tables, one for each axis: the weighted sum, forward and backward alike. */
#ifndef RK_CPU_PASSES_SEPARABLE_H
#define RK_CPU_PASSES_SEPARABLE_H

#include "cpu/passes/kept_rows.h"
#include "cpu/passes/notes.h"
#include "cpu/passes/slab.h"

/* Some rows of one plane, in each of the planes that result plane i is made from. */
static terms rows_in_planes(worker *w, const table *z, int i, const pixels *from, terms rows) {
    int count = 0;
    for (int tap = z->first[i]; tap < z->first[i + 1]; tap++) {
        for (int j = 0; j < rows.count; j++, count++) {
            w->volume_offset[count] = pixel_offset(from, RK_Z, z->source[tap]) + rows.offset[j];
            w->volume_weight[count] = z->weight[tap] * rows.weight[j];
        }
    }
    return (terms){w->volume_offset, w->volume_weight, count, 0};
}

/* Narrow rows are short and far apart, so the hardware's prefetcher never gets going. Asks for the
 * start of each new row among taps [first, end), and gives `end`. */
RK_INLINE int prefetch_rows(const row_recipe *recipe, const char *column, const ptrdiff_t *offset,
                            int first, int end) {
    int bytes = rk_min(recipe->run_length * rk_dtype_size(recipe->dtype), 16 * CACHE_LINE);
    for (int tap = first; tap < end; tap++) {
        bool is_new = tap < 2 || (offset[tap] != offset[tap - 1] && offset[tap] != offset[tap - 2]);
        for (int plane = 0; is_new && plane < recipe->planes; plane++) {
            const char *row = column + offset[tap] + plane * recipe->source_plane_step;
            for (int i = 0; i < bytes + CACHE_LINE - 1; i += CACHE_LINE) {
                __builtin_prefetch(advance(row, i));
            }
        }
    }
    return end;
}

static void apply_recipe(worker *w, const tile_recipe *tile, const pixels *from,
                         const destination *to) {
    const row_recipe *recipe = &tile->x;
    const table y = tile->y;
    const ptrdiff_t *offset = tile->row_offset;
    const char *first_column = from->data + pixel_offset(from, RK_X, recipe->first_source);
    bool is_volume = w->plan->job->rules.dims == 3;
    bool prefetches = w->plan->is_narrow && !is_volume && length_of(y.results) >= 16;
    int prefetched = 0;
    kept_rows kept;
    if (tile->keeps_rows) {
        start_keeping(recipe, &kept);
    }
    set_pace(&w->next, length_of(y.results) * length_of(tile->z.results) *
                           (recipe->next != NULL ? recipe->results : 1));
    for (int z = tile->z.results.first; z < tile->z.results.end; z++) {
        char *row = pixel_at(&to->at, tile->first_result, y.results.first, z);
        for (int j = 0; j < length_of(y.results); j++, row += to->at.stride[RK_Y]) {
            terms rows = row_terms(tile, j);
            step_background(&w->next);
            if (is_volume) {
                rows = rows_in_planes(w, &tile->z, z - tile->z.results.first, from, rows);
            }
            if (prefetches) {
                prefetched = prefetch_rows(recipe, first_column, offset, prefetched,
                                           y.first[rk_min(j + 4, length_of(y.results))]);
            }
            if (rows.count == 0 && recipe->mode == ACCUMULATE) {
                continue;
            }
            if (tile->keeps_rows && rows.count > 0 &&
                y.source[y.first[j + 1] - 1] - y.source[y.first[j]] < FEW_TERMS) {
                sum_row_from_kept(w, tile, j, first_column, &kept, row);
            } else if (recipe->lines > 0) {
                add_lines(recipe, first_column, &rows, row, &w->lines);
            } else {
                sum_row(recipe, first_column, &rows, row);
            }
            row_is_done(w, to, y.results.first + j, z);
        }
    }
    if (w->lines.count > 0) {
        blend_lines(recipe, &w->lines);
    }
}

/* False if some axis has no taps. */
static bool build_tables(worker *w, const placed_box *box, const block *bins, const block *pixels) {
    bool has_taps = true;
    for (int axis = 0; axis < w->plan->job->rules.dims; axis++) {
        build_table(&w->plan->job->rules, &box->axis[axis], bins->along[axis], pixels->along[axis],
                    NO_SLOPE, &w->tables[axis]);
        has_taps &= taps_in(&w->tables[axis]) > 0;
    }
    return has_taps;
}

/* Forward. With several windows, the destination has to be BY_TILE. */
static void sum_tile(worker *w, const placed_box *box, const channel_group *group, windows all,
                     destination to) {
    const plan *p = w->plan;
    slice map = map_slice(p, &p->job->maps[box->level], box->image, group);
    bool is_exact = p->maps_in_place || to.how == IN_PLACE;
    bool takes_note = w->notes.is_open && is_only_window(&all);
    do {
        if (build_tables(w, box, &to.bins, &all.now) || to.mode != ACCUMULATE) {
            tile_recipe tile;
            tile.sources = all.now;
            tile.sources.along[RK_X] = w->tables[RK_X].sources;
            const pixels *from =
                fetch_rows(w, &map, box->level, &tile.sources, &w->tables[RK_Y], &w->tables[RK_Z]);

            make_recipe(w, box, w->tables, from, group,
                        is_exact ? exact_length(p, group) : group->length, &to, &tile);
            apply_recipe(w, &tile, from, &to);
            if (takes_note) {
                keep_note(w, &tile);
            }
        }
        to.mode = ACCUMULATE;
    } while (next_window(&all));
}

/* The same from a note, for a box of one tile. */
static void sum_noted_tile(worker *w, int row, const channel_group *group,
                           const tile_recipe *tile) {
    const plan *p = w->plan;
    const int level = w->boxes->level[row];
    slice map = map_slice(p, &p->job->maps[level], w->boxes->image[row], group);
    const pixels *from = fetch_rows(w, &map, level, &tile->sources, &tile->y, &tile->z);
    block bins = block_of_size(p->tile);
    destination to = destination_for(w, patch_slice(p, &p->job->patches, row, group), &bins,
                                     w->tile[0], IN_PLACE);
    apply_recipe(w, tile, from, &to);
    tile_is_done(w, &to);
}

/* Backward: adds a tile's gradient to the sums of a region. */
static void spread_sum_tile(worker *w, const placed_box *box, const channel_group *group,
                            const block *bins, const block *region, const pixels *sums) {
    const plan *p = w->plan;
    if (!build_tables(w, box, bins, region)) {
        return;
    }
    destination to = {.at = *sums, .mode = ACCUMULATE};

    tile_recipe tile;
    tile.sources = *bins;
    for (int axis = 0; axis < p->job->rules.dims; axis++) {
        transpose_table(&w->tables[axis], &w->transposed[axis]);
        tile.sources.along[axis] = w->transposed[axis].sources;
    }
    tile.sources.along[RK_X] = bins->along[RK_X]; /* whole rows load as one run */
    slice patch = patch_slice(p, &p->job->patches, box->row, group);
    pixels grad = read_patch(w, &patch, &tile.sources, w->tile[0], true);
    int length = can_read_in_place(p, patch.view, true) ? exact_length(p, group) : group->length;
    make_recipe(w, box, w->transposed, &grad, group, length, &to, &tile);
    apply_recipe(w, &tile, &grad, &to);
    if (w->notes.is_open) {
        keep_note(w, &tile);
    }
}

/* The same from a note. */
static void spread_noted_tile(worker *w, int row, const channel_group *group,
                              const tile_recipe *tile, const pixels *sums) {
    slice patch = patch_slice(w->plan, &w->plan->job->patches, row, group);
    pixels grad = read_patch(w, &patch, &tile->sources, w->tile[0], true);
    apply_recipe(w, tile, &grad, &(destination){.at = *sums, .mode = ACCUMULATE});
}

#endif
