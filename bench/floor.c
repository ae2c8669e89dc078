/* The memory floor: reads one buffer and writes another, and does nothing else. */
#include <stddef.h>
#include <stdint.h>

#if defined(__AVX__)
#include <immintrin.h>
#endif

typedef uint64_t Vector __attribute__((vector_size(32)));

static inline void store(Vector *target, Vector value, int streaming) {
#if defined(__AVX__)
    if (streaming) {
        _mm256_stream_si256((__m256i *)target, (__m256i)value);
        return;
    }
#endif
    (void)streaming;
    *target = value;
}

/* Both buffers go in `pieces` equal parts, a read and then a write, so that small parts overlap the
 * two. Sizes are in cache lines. What is written depends on what was read, and the sum is returned,
 * so that no load can be dropped. */
uint64_t move_lines(const Vector *source, size_t read, Vector *target, size_t written,
                    size_t pieces, int threads, int streaming) {
    (void)threads; /* only the pragma reads it */
    uint64_t total = 0;
#pragma omp parallel num_threads(threads) if (threads > 1) reduction(+ : total)
    {
        Vector low = {0};
        Vector high = {0};
#pragma omp for schedule(static) nowait
        for (size_t piece = 0; piece < pieces; piece++) {
            for (size_t line = read * piece / pieces, end = read * (piece + 1) / pieces; line < end;
                 line++) {
                low ^= source[2 * line];
                high ^= source[2 * line + 1];
            }
            for (size_t line = written * piece / pieces, end = written * (piece + 1) / pieces;
                 line < end; line++) {
                store(&target[2 * line], low, streaming);
                store(&target[2 * line + 1], high, streaming);
            }
        }
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
        low ^= high;
        total += low[0] ^ low[1] ^ low[2] ^ low[3];
    }
    return total;
}
