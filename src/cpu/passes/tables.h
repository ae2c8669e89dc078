/* One axis of one tile as a sparse matrix: for each result, its sources and their weights. Forward,
 * results are bins and sources are pixels; backward uses the transpose. */
#ifndef RK_CPU_PASSES_TABLES_H
#define RK_CPU_PASSES_TABLES_H

#include "cpu/passes/lane_geometry.h"
#include "geometry/slopes.h"

typedef struct {
    rk_span results;
    rk_span sources; /* from the least to the greatest */
    int longest;     /* no result has more taps */
    int *first;      /* each result's first tap, and then the number of taps */
    int *source;     /* ascending within a result */
    rk_real *weight;
} table;

/* For `slope`: the weights themselves, not their derivative by an end of the box. */
enum { NO_SLOPE = -1 };

enum { SHORT_GRID = 6 };

/* Neighbouring bins share two pixels, or a few more where rounding is as coarse as at 2^24. A short
 * grid has all its taps listed before they are clipped. */
RK_INLINE int most_taps(int pixels, int bins) {
    return pixels + 2 * SHORT_GRID * (bins + 1) + RK_LANES;
}

RK_INLINE int taps_in(const table *t) { return t->first[length_of(t->results)]; }

/* Whether listing the sources is shorter than taking all from the least to the greatest. */
RK_INLINE bool has_gaps(const table *t) { return taps_in(t) < length_of(t->sources); }

/* Appends a bin's samples from tap `first`, one tap for each pixel, and gives the new count. */
RK_INLINE int merge_samples(rk_rules rules, rk_axis axis, rk_bin bin, int slope, int first,
                            int *source, rk_real *weight) {
    bool descends = axis.step < 0 && axis.sampling == RK_GRID;
    int k = descends ? bin.samples.end - 1 : bin.samples.first;
    int at = first;
    int end = first;
    rk_taps held = {INT_MIN / 2, INT_MIN / 2, 0, 0}; /* the last two taps, which may yet grow */
    for (int left = length_of(bin.samples); left > 0; left--, k += descends ? -1 : 1) {
        rk_taps taps = slope == NO_SLOPE ? rk_taps_of(rules, axis, bin, k)
                                         : rk_slopes_of(rules, axis, bin, k, slope);
        if (__builtin_expect(taps.high == taps.low, axis.sampling == RK_RANGE)) {
            taps.low_weight += taps.high_weight;
            taps.high_weight = 0;
        }
        /* Arithmetic in place of branches, which would be a coin toss. */
        int stays = taps.low == held.low;
        int follows = (taps.low == held.high) & !stays;
        at = end - follows - (stays ? end - at : 0);
        taps.low_weight += (rk_real)stays * held.low_weight + (rk_real)follows * held.high_weight;
        taps.high_weight += (rk_real)stays * held.high_weight;
        source[at] = taps.low;
        source[at + 1] = taps.high;
        weight[at] = taps.low_weight * bin.weight;
        weight[at + 1] = taps.high_weight * bin.weight;
        end = at + 1 + (taps.high != taps.low);
        held = taps;
    }
    return end;
}

/* The same for many samples that lie so close that they leave no pixel out. */
RK_INLINE int merge_dense_samples(const rk_rules *rules, rk_axis axis, rk_bin bin, int first,
                                  int *source, rk_real *weight) {
    rk_taps head = rk_taps_of(*rules, axis, bin, bin.samples.first);
    rk_taps tail = rk_taps_of(*rules, axis, bin, bin.samples.end - 1);
    int least = rk_min(head.low, tail.low);
    int count = rk_max(head.high, tail.high) + 1 - least;
    for (int i = 0; i < count; i += RK_LANES) {
        vstore(weight + first + i, vsplat(0));
        RK_FOR_LANES { source[first + i + lane] = least + i + lane; }
    }
    for (int k = bin.samples.first; k < bin.samples.end; k += RK_LANES) {
        lane_samples now = axis_samples(rules, axis, vsplat_int(bin.index), vlane_numbers() + k);
        now.low += first - least;
        now.high += first - least;
        now.low_weight *= bin.weight;
        now.high_weight *= bin.weight;
        for (int lane = 0; lane < rk_min(RK_LANES, bin.samples.end - k); lane++) {
            weight[now.low[lane]] += now.low_weight[lane];
            weight[now.high[lane]] += now.high_weight[lane];
        }
    }
    return first + count;
}

/* Drops the taps from `first` on that lie outside `pixels`, and gives the new count. */
static int clip_taps(table *t, int first, int end, rk_span pixels) {
    int kept = first;
    for (int i = first; i < end; i++) {
        t->source[kept] = t->source[i];
        t->weight[kept] = t->weight[i];
        kept += rk_holds(pixels, t->source[i]);
    }
    return kept;
}

/* Any operator and any number of samples, a bin at a time. */
static void fill_bin_by_bin(const rk_rules *given_rules, const rk_axis *given_axis, rk_span bins,
                            rk_span pixels, int slope, table *t) {
    const rk_rules rules = *given_rules;
    const rk_axis axis = *given_axis;
    /* Past that many samples, their positions are rounded too coarsely. */
    bool is_dense = axis.sampling == RK_GRID && slope == NO_SLOPE && axis.grid < 1 << 16 &&
                    RK_MATH(fabs)(axis.step) < 1.5f * (rk_real)axis.grid;
    int count = 0;
    for (int p = bins.first; p < bins.end; p++) {
        int first = t->first[p - bins.first] = count;
        rk_bin bin = rk_bin_of(rules, axis, p, pixels);
        count = is_dense && !rk_is_empty(bin.samples)
                    ? merge_dense_samples(&rules, axis, bin, first, t->source, t->weight)
                    : merge_samples(rules, axis, bin, slope, first, t->source, t->weight);
        if (count > first &&
            (t->source[first] < pixels.first || t->source[count - 1] >= pixels.end)) {
            count = clip_taps(t, first, count, pixels);
        }
        if (count > first) {
            t->sources = rk_span_of(rk_min(t->sources.first, t->source[first]),
                                    rk_max(t->sources.end, t->source[count - 1] + 1));
            t->longest = rk_max(t->longest, count - first);
        }
    }
    t->first[length_of(bins)] = count;
}

/* Crops, and RoIAlign with a short grid, which is nearly all of its use: a vector of bins at a
 * time. Tap j of each lane is merged into row j. Gives all taps on the map. */
RK_INLINE void fill_lanes(int grid, const rk_rules *rules, rk_axis axis, rk_span bins, table *t) {
    int *source = t->source;
    rk_real *weight = t->weight;
    int *first = t->first;
    rk_real bin_weight = 1 / (rk_real)grid;
    int count = 0;
    vint least = vsplat_int(INT_MAX);
    vint most = vsplat_int(-1);
    vint longest = {0};
    for (int p = bins.first; p < bins.end; p += RK_LANES) {
        vint sources[2 * SHORT_GRID];
        vreal weights[2 * SHORT_GRID];
        vint low = vsplat_int(-2);
        vint high = low;
        vint at = {0};
        vint end = {0};
        _Pragma("GCC unroll 2") for (int k = 0; k < grid; k++) {
            lane_samples now = axis_samples(rules, axis, vlane_numbers() + p,
                                            vsplat_int(axis.step < 0 ? grid - 1 - k : k));
            /* Masks are -1 where set. */
            at = select_int((vint)(now.low == low), at, end + (vint)(now.low == high));
            vint low_at = at | ~now.is_on_map;
            vint high_at = (at - (vint)(now.high != now.low)) | ~now.is_on_map;
            end = select_int(now.is_on_map, high_at + 1, end);
            low = select_int(now.is_on_map, now.low, low);
            high = select_int(now.is_on_map, now.high, high);
            sources[2 * k] = sources[2 * k + 1] = (vint){0};
            weights[2 * k] = weights[2 * k + 1] = vsplat(0);
            _Pragma("GCC unroll 4") for (int j = 0; j < 2 * k + 2; j++) {
                vint is_low = (vint)(low_at == j);
                vint is_high = (vint)(high_at == j);
                sources[j] |= (is_low & now.low) | (is_high & now.high);
                weights[j] += masked(is_low, now.low_weight) + masked(is_high, now.high_weight);
            }
        }
        _Pragma("GCC unroll 4") for (int j = 0; j < 2 * grid; j++) { weights[j] *= bin_weight; }
        const int lanes = rk_min(RK_LANES, bins.end - p);
        const vint has_taps = (vint)(vlane_numbers() < lanes) & (vint)(end > 0);
        least = select_int(has_taps & (vint)(sources[0] < least), sources[0], least);
        most = select_int(has_taps & (vint)(high > most), high, most);
        longest = select_int(has_taps & (vint)(end > longest), end, longest);
        for (int lane = 0; lane < lanes; lane++) {
            *first++ = count;
            _Pragma("GCC unroll 4") for (int j = 0; j < 2 * grid; j++) {
                source[count + j] = (int)sources[j][lane];
                weight[count + j] = weights[j][lane];
            }
            count += (int)end[lane];
        }
    }
    t->sources = rk_span_of((int)least_lane(least)[0], greatest_lane(most) + 1);
    t->longest = greatest_lane(longest);
    *first = count;
}

static void clip_table(table *t, rk_span pixels) {
    int kept = 0;
    rk_span span = {INT_MAX, 0};
    for (int i = 0, tap = 0; i < length_of(t->results); i++) {
        for (; tap < t->first[i + 1]; tap++) {
            int source = t->source[kept] = t->source[tap];
            bool stays = rk_holds(pixels, source);
            t->weight[kept] = t->weight[tap];
            span = rk_span_of(rk_min(span.first, stays ? source : INT_MAX),
                              rk_max(span.end, stays ? source + 1 : 0));
            kept += stays;
        }
        t->first[i + 1] = kept;
    }
    t->sources = span;
}

/* The taps of some bins that lie in `pixels`. A tap's weight does not depend on either span. */
static void build_table(const rk_rules *rules, const rk_axis *axis, rk_span bins, rk_span pixels,
                        int slope, table *t) {
    t->results = bins;
    t->sources = rk_span_of(INT_MAX, 0);
    t->longest = 0;
    if ((axis->sampling != RK_GRID && axis->sampling != RK_POINT) || slope != NO_SLOPE ||
        axis->grid > SHORT_GRID || axis->grid < 1) {
        fill_bin_by_bin(rules, axis, bins, pixels, slope, t);
    } else if (axis->grid == 2) {
        fill_lanes(2, rules, *axis, bins, t);
    } else if (axis->grid == 1) {
        fill_lanes(1, rules, *axis, bins, t);
    } else {
        fill_lanes(axis->grid, rules, *axis, bins, t);
    }
    if (t->sources.first < pixels.first || t->sources.end > pixels.end) {
        clip_table(t, pixels);
    }
    if (taps_in(t) == 0) {
        t->sources = rk_span_of(pixels.first, pixels.first);
    }
}

/* The table of an axis that the operator lacks. */
static void make_unit_table(table *t) {
    t->results = t->sources = rk_span_of(0, 1);
    t->first[0] = t->source[0] = 0;
    t->first[1] = t->longest = 1;
    t->weight[0] = 1;
}

/* Needs a tap. */
static void transpose_table(const table *given, table *transposed) {
    const table t = *given;
    const int taps = taps_in(&t);
    const int results = length_of(t.sources);
    int *restrict next = transposed->first;
    int *restrict source = transposed->source;
    rk_real *restrict weight = transposed->weight;
    memset(next, 0, (size_t)(results + 2) * sizeof *next);
    for (ptrdiff_t i = 0; i < taps; i++) {
        next[(ptrdiff_t)t.source[i] - t.sources.first + 2]++;
    }
    int longest = 0;
    for (int i = 2, total = 0; i < results + 2; i++) {
        longest = rk_max(longest, next[i]);
        next[i] = total += next[i];
    }
    rk_span used = t.results;
    while (t.first[used.first - t.results.first + 1] == 0) {
        used.first++;
    }
    used.end = used.first;
    for (ptrdiff_t i = 0; i < taps; used.end++) {
        for (const ptrdiff_t end = t.first[used.end - t.results.first + 1]; i < end; i++) {
            const ptrdiff_t at = next[(ptrdiff_t)t.source[i] - t.sources.first + 1]++;
            source[at] = used.end;
            weight[at] = t.weight[i];
        }
    }
    transposed->results = t.sources;
    transposed->sources = used;
    transposed->longest = longest;
}

#endif
