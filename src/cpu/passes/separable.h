/* Applying three tables, one for each axis: the weighted sum, forward and backward alike. */
#ifndef RK_CPU_PASSES_SEPARABLE_H
#define RK_CPU_PASSES_SEPARABLE_H

#include "cpu/passes/destination.h"
#include "cpu/passes/slab.h"

/* From this many bytes in a pixel, the kernel's two passes take turns. */
enum { WIDE_PIXEL_BYTES = 512 };

/* The column that holds a tap's source. */
RK_INLINE int column_of(const row_recipe *recipe, const table *x, int tap) {
    return recipe->source != NULL ? tap : x->source[tap] - x->sources.first;
}

/* Makes the slots a ring, just long enough to keep each column until its last use. */
static void take_turns(worker *w, const table *x, row_recipe *recipe) {
    int needed = 0;
    int kept = 1;
    for (int i = 0; i < recipe->results; i++) {
        if (x->first[i + 1] > x->first[i]) {
            needed = rk_max(needed, column_of(recipe, x, x->first[i + 1] - 1) + 1);
            kept = rk_max(kept, needed - column_of(recipe, x, x->first[i]));
        }
        w->needs[i] = needed;
    }
    recipe->needs = w->needs;
    recipe->slot_mask = kept > 1 ? (int)(UINT_MAX >> __builtin_clz((unsigned)kept - 1)) : 0;
    /* Slots a multiple of 4 KB apart would evict each other. */
    recipe->slot_pitch += CACHE_LINE / sizeof(rk_real);
}

typedef int few_ints __attribute__((vector_size(FEW_TERMS * sizeof(int))));
typedef ptrdiff_t few_offsets __attribute__((vector_size(FEW_TERMS * sizeof(ptrdiff_t))));
typedef rk_lane_int few_weights
    __attribute__((vector_size(FEW_TERMS * sizeof(rk_real)))); /* bits */

static void list_terms(worker *w, const table *x, row_recipe *recipe) {
    bool is_mostly_empty = taps_in(x) < recipe->results;
    int few = x->longest <= FEW_TERMS && !is_mostly_empty ? x->longest : MANY_TERMS;
    int slot_bytes = recipe->slot_pitch * (int)sizeof(rk_real);
    int zeros = (int)((char *)w->zeros - (char *)w->slots);
    ptrdiff_t *offset = w->column_offset;
    rk_real *weight = w->column_weight;
    const table taps = *x;
    const row_recipe columns = *recipe;
    for (ptrdiff_t i = 0; few != MANY_TERMS && i < columns.results; i++) {
        /* FEW_TERMS at once; the next result writes over those past `few`. */
        const few_ints numbers = {0, 1, 2, 3};
        int first = taps.first[i];
        few_ints is_tap = numbers < taps.first[i + 1] - first;
        few_ints column = numbers + first;
        if (columns.source == NULL) {
            memcpy(&column, taps.source + first, sizeof column);
            column -= taps.sources.first;
        }
        column = ((column & columns.slot_mask & is_tap) * slot_bytes) | (zeros & ~is_tap);
        few_offsets offsets = __builtin_convertvector(column, few_offsets);
        few_weights weights;
        memcpy(&weights, taps.weight + first, sizeof weights);
        weights &= __builtin_convertvector(is_tap, few_weights);
        memcpy(offset + i * few, &offsets, sizeof offsets);
        memcpy(weight + i * few, &weights, sizeof weights);
    }
    for (int tap = 0; few == MANY_TERMS && tap < taps_in(&taps); tap++) {
        offset[tap] = (ptrdiff_t)(column_of(&columns, &taps, tap) & columns.slot_mask) * slot_bytes;
    }
    recipe->few = few;
    recipe->first_term = x->first;
    recipe->offset = w->column_offset;
    recipe->weight = few != MANY_TERMS ? w->column_weight : x->weight;
}

/* Narrow pixels: lane l of a row is channel l % length of result l / length. */
static void list_lanes(worker *w, const table *x, row_recipe *recipe) {
    int length = recipe->length;
    lane_group *group = w->groups;
    lane_taps *taps = w->lanes;
    int widest = 0;
    recipe->few = x->longest == 2 && taps_in(x) >= recipe->results ? 2 : MANY_TERMS;
    for (int result = 0, channel = 0; result < recipe->results; group++) {
        int end = rk_min(result + (channel + RK_LANES + length - 1) / length, recipe->results);
        rk_span columns = {INT_MAX, 0};
        int count = recipe->few;
        for (int i = result; i < end; i++) {
            if (x->first[i + 1] > x->first[i]) {
                count = rk_max(count, x->first[i + 1] - x->first[i]);
                columns.first = rk_min(columns.first, column_of(recipe, x, x->first[i]));
                columns.end = rk_max(columns.end, column_of(recipe, x, x->first[i + 1] - 1) + 1);
            }
        }
        columns.first = rk_min(columns.first, columns.end);
        *group = (lane_group){count, columns.first * length};
        widest = rk_max(widest, length_of(columns) * length);
        memset(taps, 0, (size_t)count * sizeof *taps);
        for (int lane = 0; lane < RK_LANES && result < recipe->results; lane++) {
            for (int j = 0, tap = x->first[result]; tap < x->first[result + 1]; j++, tap++) {
                taps[j].index[lane] =
                    (column_of(recipe, x, tap) - columns.first) * length + channel;
                taps[j].weight[lane] = x->weight[tap];
                taps[j].is_tap[lane] = -1;
            }
            channel = channel + 1 < length ? channel + 1 : 0;
            result += channel == 0;
        }
        taps += count;
    }
    recipe->groups = w->groups;
    recipe->lanes = w->lanes;
    recipe->access =
        widest <= RK_LANES ? FROM_VECTOR : (widest <= RK_PICK_WINDOW ? FROM_WINDOW : FROM_ANYWHERE);
}

RK_INLINE void make_recipe(worker *w, const table *x, const pixels *from, int length,
                           const destination *to, row_recipe *recipe) {
    const plan *p = w->plan;
    /* Narrow pixels come several to a vector, so gaps have to be long to be worth skipping. */
    bool skips =
        p->is_narrow ? length_of(x->sources) * length > 2 * RK_LANES * taps_in(x) : has_gaps(x);
    bool is_one_run = !skips && length == p->pitch &&
                      from->stride[RK_X] == (ptrdiff_t)length * rk_dtype_size(from->dtype);
    *recipe = (row_recipe){.length = length,
                           .dtype = from->dtype,
                           .quant = p->quant,
                           .slots = w->slots,
                           .slot_pitch = p->pitch,
                           .slot_mask = INT_MAX,
                           .columns = skips ? taps_in(x) : length_of(x->sources),
                           .source = skips ? x->source : NULL,
                           .first_source = x->sources.first,
                           .source_step = from->stride[RK_X],
                           .run_length = is_one_run ? length_of(x->sources) * length : 0,
                           .results = length_of(x->results),
                           .mode = to->mode,
                           .result_step = to->at.stride[RK_X]};
    if (p->is_narrow) {
        list_lanes(w, x, recipe);
        return;
    }
    bool fits_in_cache = to->mode == ACCUMULATE && recipe->columns * pixel_bytes(p) <= 16 << 10;
    if (pixel_bytes(p) >= WIDE_PIXEL_BYTES && !fits_in_cache) {
        take_turns(w, x, recipe);
    }
    list_terms(w, x, recipe);
}

/* Some rows of one plane, in each of the planes that result plane i is made from. */
static terms rows_in_planes(worker *w, const table *z, int i, const pixels *from, terms rows) {
    int count = 0;
    for (int tap = z->first[i]; tap < z->first[i + 1]; tap++) {
        for (int j = 0; j < rows.count; j++, count++) {
            w->volume_offset[count] = pixel_offset(from, RK_Z, z->source[tap]) + rows.offset[j];
            w->volume_weight[count] = z->weight[tap] * rows.weight[j];
        }
    }
    return (terms){w->volume_offset, w->volume_weight, count};
}

/* Narrow rows are short and far apart, so the hardware's prefetcher never gets going. Asks for the
 * start of each new row among taps [first, end), and gives `end`. */
RK_INLINE int prefetch_rows(const row_recipe *recipe, const char *column, const pixels *from,
                            int planes, const ptrdiff_t *offset, int first, int end) {
    int bytes = rk_min(recipe->run_length * rk_dtype_size(recipe->dtype), 16 * CACHE_LINE);
    for (int tap = first; tap < end; tap++) {
        bool is_new = tap < 2 || (offset[tap] != offset[tap - 1] && offset[tap] != offset[tap - 2]);
        for (int plane = 0; is_new && plane < planes; plane++) {
            const char *row = column + offset[tap] + plane * from->plane_stride;
            for (int i = 0; i < bytes + CACHE_LINE - 1; i += CACHE_LINE) {
                __builtin_prefetch(advance(row, i));
            }
        }
    }
    return end;
}

static void apply_tables(worker *w, const table t[RK_AXES], const pixels *from, int length,
                         const destination *to) {
    row_recipe recipe;
    make_recipe(w, &t[RK_X], from, length, to, &recipe);
    const table y = t[RK_Y];
    const pixels source = *from;
    ptrdiff_t *offset = w->row_offset;
    for (int tap = 0; tap < taps_in(&y); tap++) {
        offset[tap] = pixel_offset(&source, RK_Y, y.source[tap]);
    }
    const char *first_column = from->data + pixel_offset(from, RK_X, recipe.first_source);
    bool is_volume = w->plan->job->rules.dims == 3;
    int planes = w->plan->planes;
    bool prefetches = w->plan->is_narrow && !is_volume && length_of(y.results) >= 16;
    int prefetched = 0;
    set_pace(w->next, length_of(y.results) * length_of(t[RK_Z].results));
    for (int z = t[RK_Z].results.first; z < t[RK_Z].results.end; z++) {
        char *row = pixel_at(&to->at, t[RK_X].results.first, y.results.first, z);
        for (int j = 0; j < length_of(y.results); j++, row += to->at.stride[RK_Y]) {
            terms rows = {offset + y.first[j], y.weight + y.first[j], y.first[j + 1] - y.first[j]};
            look_ahead(w->next);
            if (is_volume) {
                rows = rows_in_planes(w, &t[RK_Z], z - t[RK_Z].results.first, from, rows);
            }
            if (prefetches) {
                prefetched = prefetch_rows(&recipe, first_column, from, planes, offset, prefetched,
                                           y.first[rk_min(j + 4, length_of(y.results))]);
            }
            if (rows.count == 0 && recipe.mode == ACCUMULATE) {
                continue;
            }
            sum_row(&recipe, first_column, &rows, row);
            for (int i = 1; i < planes; i++) {
                sum_row(&recipe, first_column + i * from->plane_stride, &rows,
                        row + i * to->at.plane_stride);
            }
            row_is_done(w, to, y.results.first + j, z);
        }
    }
}

/* Which axis' weights are replaced by their slopes, and by which end of the box. */
typedef struct {
    int axis, end;
} derivative;

static const derivative no_derivative = {RK_X, NO_SLOPE};

/* False if some axis has no taps. */
static bool build_tables(worker *w, const placed_box *box, const block *bins, const block *pixels,
                         derivative by) {
    bool has_taps = true;
    for (int axis = 0; axis < w->plan->job->rules.dims; axis++) {
        build_table(&w->plan->job->rules, &box->axis[axis], bins->along[axis], pixels->along[axis],
                    axis == by.axis ? by.end : NO_SLOPE, &w->tables[axis]);
        has_taps &= taps_in(&w->tables[axis]) > 0;
    }
    return has_taps;
}

/* Position-sensitive: makes each bin's own channels of a pixel a pixel of their own. */
RK_INLINE void split_pixels(int set_size, table *x, pixels *at) {
    if (set_size == 1) {
        return;
    }
    for (int i = 0; i < length_of(x->results); i++) {
        for (int tap = x->first[i]; tap < x->first[i + 1]; tap++) {
            x->source[tap] = x->source[tap] * set_size + i;
        }
    }
    x->sources = rk_span_of(x->sources.first * set_size, x->sources.end * set_size);
    at->origin[RK_X] *= set_size;
    at->stride[RK_X] /= set_size;
}

/* Forward. With several windows, the destination has to be BY_TILE. */
static void sum_tile(worker *w, const placed_box *box, const channel_group *group, windows all,
                     derivative by, destination to) {
    const plan *p = w->plan;
    slice map = map_slice(p, &p->job->maps[box->level], box->image, group);
    bool is_exact = p->maps_in_place || to.how == IN_PLACE;
    do {
        if (build_tables(w, box, &to.bins, &all.now, by) || to.mode != ACCUMULATE) {
            pixels from = fetch_sources(w, &map, box->level, &all.now);
            split_pixels(p->set_size, &w->tables[RK_X], &from);
            apply_tables(w, w->tables, &from, is_exact ? exact_length(p, group) : group->length,
                         &to);
        }
        to.mode = ACCUMULATE;
    } while (next_window(&all));
}

/* Backward: adds a tile's gradient to the sums of a region. */
static void spread_sum_tile(worker *w, const placed_box *box, const channel_group *group,
                            const block *bins, const block *region, const pixels *sums) {
    const plan *p = w->plan;
    if (!build_tables(w, box, bins, region, no_derivative)) {
        return;
    }
    destination to = {.at = *sums, .mode = ACCUMULATE};
    split_pixels(p->set_size, &w->tables[RK_X], &to.at);
    block used = *bins;
    for (int axis = 0; axis < p->job->rules.dims; axis++) {
        transpose_table(&w->tables[axis], &w->transposed[axis]);
        used.along[axis] = w->transposed[axis].sources;
    }
    used.along[RK_X] = bins->along[RK_X]; /* whole rows load as one run */
    slice patch = patch_slice(p, &p->job->patches, box->row, group);
    pixels grad = read_patch(w, &patch, &used, w->tile[0], true);
    int length = can_read_in_place(p, patch.view, true) ? exact_length(p, group) : group->length;
    apply_tables(w, w->transposed, &grad, length, &to);
}

#endif
