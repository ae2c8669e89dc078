/* One axis of one tile as a sparse matrix: for each result, its sources and their weights. Forward,
 * results are bins and sources are pixels; backward uses the transpose. */
#ifndef RK_CPU_PASSES_TABLES_H
#define RK_CPU_PASSES_TABLES_H

#include "cpu/kernels/pixels.h"
#include "geometry/slopes.h"

typedef struct {
    rk_span results;
    rk_span sources; /* from the least to the greatest */
    int longest;     /* the most taps of one result */
    int *first;      /* each result's first tap, and then the number of taps */
    int *source;     /* ascending within a result */
    rk_real *weight;
} table;

/* For `slope`: the weights themselves, not their derivative by an end of the box. */
enum { NO_SLOPE = -1 };

/* Neighbouring bins share two pixels, or a few more where rounding is as coarse as at 2^24. */
RK_INLINE int most_taps(int pixels, int bins) { return pixels + 12 * bins + 4; }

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

RK_INLINE void fill_table(rk_rules rules, rk_axis axis, rk_span bins, rk_span pixels, int slope,
                          table *t) {
    int *source = t->source;
    rk_real *weight = t->weight;
    int *firsts = t->first;
    rk_span sources = {INT_MAX, 0};
    int longest = 0;
    int count = 0;
    for (int p = bins.first; p < bins.end; p++) {
        int first = firsts[p - bins.first] = count;
        count = merge_samples(rules, axis, rk_bin_of(rules, axis, p, pixels), slope, first, source,
                              weight);
        if (count > first && (source[first] < pixels.first || source[count - 1] >= pixels.end)) {
            count = clip_taps(t, first, count, pixels);
        }
        if (count > first) {
            sources = rk_span_of(rk_min(sources.first, source[first]),
                                 rk_max(sources.end, source[count - 1] + 1));
            longest = rk_max(longest, count - first);
        }
    }
    firsts[length_of(bins)] = count;
    t->results = bins;
    t->sources = count > 0 ? sources : rk_span_of(pixels.first, pixels.first);
    t->longest = longest;
}

/* The taps of some bins that lie in `pixels`. A tap's weight does not depend on either span. */
static void build_table(const rk_rules *rules, const rk_axis *axis, rk_span bins, rk_span pixels,
                        int slope, table *t) {
    if (axis->sampling == RK_UNIT) {
        t->results = t->sources = rk_span_of(0, 1);
        t->first[0] = t->source[0] = 0;
        t->first[1] = t->longest = 1;
        t->weight[0] = 1;
    } else if (axis->sampling == RK_GRID && slope == NO_SLOPE &&
               rules->spacing == RK_SPACING_DIVIDED && rules->border == RK_BORDER_CLAMP) {
        /* NOLINTNEXTLINE(bugprone-branch-clone): a copy in which the usual options are constants */
        fill_table(*rules, *axis, bins, pixels, NO_SLOPE, t);
    } else {
        fill_table(*rules, *axis, bins, pixels, slope, t);
    }
}

static void transpose_table(const table *t, table *transposed) {
    int results = length_of(t->sources);
    int *next = transposed->first;
    memset(next, 0, (size_t)(results + 2) * sizeof *next);
    for (int i = 0; i < taps_in(t); i++) {
        next[t->source[i] - t->sources.first + 2]++;
    }
    int longest = 0;
    for (int i = 2; i < results + 2; i++) {
        longest = rk_max(longest, next[i]);
        next[i] += next[i - 1];
    }
    rk_span used = {t->results.end, t->results.first};
    for (int p = t->results.first; p < t->results.end; p++) {
        const int *first = t->first + (p - t->results.first);
        for (int i = first[0]; i < first[1]; i++) {
            int at = next[t->source[i] - t->sources.first + 1]++;
            transposed->source[at] = p;
            transposed->weight[at] = t->weight[i];
            used = rk_span_of(rk_min(used.first, p), p + 1);
        }
    }
    transposed->results = t->sources;
    transposed->sources = used;
    transposed->longest = longest;
}

#endif
