/* Memory traffic that goes on a few cache lines at each step of a kernel: streaming the last patch
 * out, or prefetching the next. In one burst, streamed lines stall the core until memory has taken
 * them, and prefetches are dropped. */
#ifndef RK_CPU_KERNELS_BACKGROUND_H
#define RK_CPU_KERNELS_BACKGROUND_H

#include "cpu/kernels/pixels.h"

/* Equal pieces of the caller's memory. */
typedef struct {
    char *first;
    ptrdiff_t step;
    int bytes, count;
} strided_range;

typedef struct {
    char *line;       /* the caller's */
    const char *from; /* what goes there; NULL to prefetch it */
    int lines, pace;  /* left in this piece, and at each step */
    strided_range range;
    const char *staged; /* the pieces, end to end */
    int started;
    bool has_ends; /* that are not whole lines, and have yet to be stored */
} errand;

/* The first errand streams values out, and the second indices. In a backward pass the second
 * prefetches the gradient, and the first its indices if it has any. */
typedef struct {
    errand errands[2];
} background;

/* Streaming pays only in whole lines. A piece's ends take plain stores, long after a prefetch. */
static RK_NOINLINE void start_piece(errand *now) {
    const int bytes = now->range.bytes;
    for (; now->lines == 0 && now->started < now->range.count; now->started++) {
        char *first = now->range.first + now->started * now->range.step;
        int head = bytes_to_line(first);
        if (now->staged == NULL) {
            now->line = first;
            now->lines = (bytes - head + CACHE_LINE - 1) / CACHE_LINE + (head > 0);
            continue;
        }
        if (head > 0) {
            __builtin_prefetch(first, 1);
        }
        if (bytes_to_line(first + bytes) > 0) {
            __builtin_prefetch(first + bytes - 1, 1);
        }
        now->has_ends |= (head | bytes) % CACHE_LINE != 0;
        now->line = first + head;
        now->from = now->staged + (ptrdiff_t)now->started * bytes + head;
        now->lines = (bytes - head) / CACHE_LINE;
    }
}

static RK_NOINLINE void store_ends(errand *now) {
    const int bytes = now->range.bytes;
    for (ptrdiff_t i = 0; i < now->range.count; i++) {
        char *first = now->range.first + i * now->range.step;
        const char *from = now->staged + i * bytes;
        int head = bytes_to_line(first);
        int tail = (bytes - head) % CACHE_LINE;
        copy_line_part(first, from, (size_t)head);
        copy_line_part(first + bytes - tail, from + bytes - tail, (size_t)tail);
    }
    now->has_ends = false;
}

/* Each piece is a cache line or longer. */
RK_INLINE void start_errand(errand *now, strided_range range, const char *staged) {
    now->from = now->staged = staged;
    now->lines = now->started = 0;
    now->pace = 1;
    now->range = range;
    start_piece(now);
}

/* No more than the piece has left. */
RK_INLINE void run_lines(errand *now, int lines) {
    char *line = now->line;
    const char *staged = now->from;
    now->lines -= lines;
    now->line = advance(line, (ptrdiff_t)lines * CACHE_LINE);
    if (staged == NULL) {
        for (; lines > 0; lines--, line = advance(line, CACHE_LINE)) {
            __builtin_prefetch(line);
        }
        return;
    }
    for (; lines > 0; lines--, line += CACHE_LINE, staged += CACHE_LINE) {
        RK_UNROLL for (int i = 0; i < CACHE_LINE; i += RK_VECTOR_BYTES) {
            vstream(line + i, vload(staged + i));
        }
    }
    now->from = staged;
}

/* Goes on into the next pieces. */
static RK_NOINLINE void run_errand(errand *now, int lines) {
    while (lines > 0 && now->lines > 0) {
        int done = rk_min(lines, now->lines);
        run_lines(now, done);
        lines -= done;
        if (now->lines == 0) {
            start_piece(now);
        }
    }
}

RK_INLINE void finish_errand(errand *now) {
    if (now->lines > 0) {
        run_errand(now, INT_MAX);
    }
    if (now->has_ends) {
        store_ends(now);
    }
}

RK_INLINE void pace_errand(errand *now, int steps) {
    if (now->lines > 0) {
        int lines =
            now->lines + (now->range.count - now->started) * (now->range.bytes / CACHE_LINE + 1);
        now->pace = rk_max((lines - 1) / rk_max(steps, 1) + 1, 4);
    }
}

/* Spreads what is left over so many steps. */
RK_INLINE void set_pace(background *work, int steps) {
    pace_errand(&work->errands[0], steps);
    pace_errand(&work->errands[1], steps);
}

RK_INLINE void step_background(background *work) {
    errand *first = &work->errands[0];
    errand *second = &work->errands[1];
    if ((first->lines | second->lines) == 0) {
        return;
    }
    if (first->lines > first->pace) {
        run_lines(first, first->pace);
    } else if (first->lines > 0) {
        run_errand(first, first->pace);
    }
    if (second->lines > 0) {
        run_errand(second, second->pace);
    }
}

RK_INLINE void finish_background(background *work) {
    finish_errand(&work->errands[0]);
    finish_errand(&work->errands[1]);
}

#endif
