/* From a tile's tables to the offsets and weights that the weighted-sum kernel walks. */
#ifndef RK_CPU_PASSES_RECIPES_H
#define RK_CPU_PASSES_RECIPES_H

#include "cpu/passes/destination.h"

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

/* The second pass reads `slots`, which are `pitch` reals apart. */
static void list_terms(worker *w, const table *x, const rk_real *slots, int pitch,
                       row_recipe *recipe) {
    bool is_mostly_empty = taps_in(x) < recipe->results;
    int few = x->longest <= FEW_TERMS && !is_mostly_empty ? x->longest : MANY_TERMS;
    int slot_bytes = pitch * (int)sizeof(rk_real);
    int zeros = (int)((char *)w->zeros - (const char *)slots);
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

static void skip_first_pass(worker *w, const table *x, row_recipe *recipe) {
    ptrdiff_t *offset = w->column_offset;
    for (int tap = 0, taps = taps_in(x); tap < taps; tap++) {
        offset[tap] = (x->source[tap] - x->sources.first) * recipe->source_step;
    }
    recipe->slots = NULL;
    recipe->few = MANY_TERMS;
    recipe->first_term = x->first;
    recipe->offset = offset;
    recipe->weight = x->weight;
}

/* Narrow pixels: lane l of a row is channel l % length of result l / length. */
static void list_lanes(worker *w, const table *x, lane_taps *lanes, row_recipe *recipe) {
    int length = recipe->length;
    lane_group *group = w->groups;
    lane_taps *taps = lanes;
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
    recipe->lanes = lanes;
    recipe->access =
        widest <= RK_LANES ? FROM_VECTOR : (widest <= RK_PICK_WINDOW ? FROM_WINDOW : FROM_ANYWHERE);
}

/* Keeps the results that have taps, and lists where they were. */
static void drop_empty_results(table *x, int *place) {
    int *first = x->first;
    int kept = 0;
    for (int i = 0, count = length_of(x->results); i < count; i++) {
        int start = first[i];
        place[kept] = i;
        first[kept] = start;
        kept += first[i + 1] > start;
    }
    first[kept] = taps_in(x);
    x->results.end = x->results.first + kept;
}

/* All but the terms of the second pass. */
RK_INLINE void start_row_recipe(worker *w, table *x, const pixels *from, const channel_group *group,
                                int length, const destination *to, row_recipe *recipe) {
    const plan *p = w->plan;
    /* Narrow pixels come several to a vector, so gaps have to be long to be worth skipping. */
    bool skips =
        p->is_narrow ? length_of(x->sources) * length > 2 * RK_LANES * taps_in(x) : has_gaps(x);
    bool is_one_run = !skips && length == p->pitch &&
                      from->stride[RK_X] == (ptrdiff_t)length * rk_dtype_size(from->dtype);
    recipe->place = NULL;
    if (to->mode == ACCUMULATE && !p->is_narrow) {
        drop_empty_results(x, w->places);
        recipe->place = w->places;
    }
    recipe->length = length;
    recipe->dtype = from->dtype;
    recipe->quant = p->quant;
    recipe->planes = planes_in(p, group->count);
    recipe->source_plane_step = from->plane_stride;
    recipe->result_plane_step = to->at.plane_stride;
    recipe->slots = w->slots;
    recipe->slot_pitch = p->pitch;
    recipe->slot_mask = INT_MAX;
    recipe->columns = skips ? taps_in(x) : length_of(x->sources);
    recipe->line_pitch = whole_vectors(recipe->columns * p->pitch);
    recipe->source = skips ? x->source : NULL;
    recipe->first_source = x->sources.first;
    recipe->source_step = from->stride[RK_X];
    recipe->run_length = is_one_run ? length_of(x->sources) * length : 0;
    recipe->results = length_of(x->results);
    recipe->mode = to->mode;
    recipe->result_step = to->at.stride[RK_X];
    recipe->result_dtype = to->at.dtype;
    recipe->needs = NULL;
    recipe->lines = 0;
    recipe->groups = NULL;
    /* A large patch's gradient is too much to prefetch in one burst for each row of pixels. */
    bool is_much = p->job->pass == ROIKIT_BACKWARD && !p->is_narrow &&
                   volume_of(p->tile) * pixel_bytes(p) >= 32 << 10;
    recipe->next = is_much || pixel_bytes(p) >= WIDE_PIXEL_BYTES ? &w->next : NULL;
}

/* Up to so many results in a narrow row, starting on it costs more than its taps do. */
enum { SHORT_ROW = RK_LANES < 8 ? 24 : 64 };

/* How many lines of narrow pixels to take at once, or 0 if each is faster by itself: its taps are
 * few and far apart, or it is long and can be permuted. */
RK_INLINE int lines_for(const plan *p, const table *x, const row_recipe *recipe) {
    const int columns = recipe->columns * recipe->length;
    const int results = recipe->results * recipe->length;
    const int longer = rk_max(rk_max(columns, results), 1);
    const int least = whole_vectors(recipe->planes);
    const int vector_span = columns * RK_LANES / rk_max(results, 1) + x->longest * recipe->length;
    if (recipe->columns > 5 * taps_in(x) ||
        (results > SHORT_ROW && vector_span <= RK_PICK_WINDOW) ||
        longer * least > MOST_LINE_REALS) {
        return 0;
    }
    const int all = whole_vectors(recipe->planes * p->tile[RK_Y] * p->tile[RK_Z]);
    const int most = rk_min(MOST_LINES / recipe->length, L1_LINE_REALS / longer);
    return rk_max(rk_min(all, most / RK_LANES * RK_LANES), least);
}

RK_INLINE void list_second_pass(worker *w, const table *x, bool keeps_rows, row_recipe *recipe) {
    const plan *p = w->plan;
    if (p->is_narrow) {
        recipe->lines = keeps_rows ? 0 : lines_for(p, x, recipe);
        if (recipe->lines == 0) {
            list_lanes(w, x, w->lanes[WEIGHT], recipe);
            return;
        }
        for (int i = 0; recipe->mode == ACCUMULATE && i < recipe->results; i++) {
            w->places[i] = i;
        }
        recipe->place = w->places;
        list_terms(w, x, w->lines.columns, recipe->length * recipe->lines, recipe);
        return;
    }
    if (p->job->rules.dims == 1 && recipe->dtype == RK_REAL_DTYPE) {
        skip_first_pass(w, x, recipe);
        return;
    }
    bool fits_in_cache = recipe->mode == ACCUMULATE && recipe->columns * pixel_bytes(p) <= 16 << 10;
    if (pixel_bytes(p) >= WIDE_PIXEL_BYTES && !fits_in_cache) {
        take_turns(w, x, recipe);
    }
    list_terms(w, x, w->slots, recipe->slot_pitch, recipe);
}

/* All that it takes to make a tile, but for where its sources are. */
typedef struct {
    row_recipe x;
    int first_result; /* along x */
    table y, z;
    bool keeps_rows;             /* see kept_rows.h */
    const ptrdiff_t *row_offset; /* of each of y's taps */
    block sources; /* set by the caller: holds the pixels, or the bins, that are read */
} tile_recipe;

RK_INLINE terms row_terms(const tile_recipe *tile, int j) {
    const int *first = tile->y.first + j;
    return (terms){tile->row_offset + first[0], tile->y.weight + first[0], first[1] - first[0], 0};
}

/* Forward, the blends that are saved have to outweigh what row_lanes.h would. Backward, a row has
 * to be short and to leave no pixel out. The order of additions may follow from the box and from
 * x's table, but not from a band's rows. */
RK_INLINE bool suits_kept_rows(const plan *p, const placed_box *box, const row_recipe *row) {
    const rk_axis *x = &box->axis[RK_X];
    rk_real down = RK_MATH(fabs)(box->axis[RK_Y].step);
    rk_real across = RK_MATH(fabs)(x->step);
    if (!p->keeps_rows || row->results * pixel_bytes(p) > KEPT_ROW_BYTES) {
        return false;
    }
    if (p->job->pass != ROIKIT_BACKWARD) {
        return down < 0.8f && (rk_real)(2 * row->results * row->length) * (1 - down) > SHORT_ROW;
    }
    bool skips =
        row->place != NULL && (row->results == 0 || row->place[row->results - 1] >= row->results);
    bool has_gaps = x->sampling == RK_GRID ? across >= 1.9f * (rk_real)x->grid
                                           : x->sampling == RK_POINT && across > 1;
    return down > 1.25f && !skips && !has_gaps && across * (rk_real)x->bins < 60;
}

static void make_recipe(worker *w, const placed_box *box, table t[RK_AXES], const pixels *from,
                        const channel_group *group, int length, const destination *to,
                        tile_recipe *tile) {
    start_row_recipe(w, &t[RK_X], from, group, length, to, &tile->x);
    tile->keeps_rows = suits_kept_rows(w->plan, box, &tile->x);
    list_second_pass(w, &t[RK_X], tile->keeps_rows, &tile->x);
    tile->first_result = t[RK_X].results.first;
    tile->y = t[RK_Y];
    tile->z = t[RK_Z];
    const pixels source = *from;
    const int *row = t[RK_Y].source;
    ptrdiff_t *offset = w->row_offset;
    tile->row_offset = offset;
    for (int tap = 0, taps = taps_in(&t[RK_Y]); tap < taps; tap++) {
        offset[tap] = pixel_offset(&source, RK_Y, row[tap]);
    }
}

#endif
