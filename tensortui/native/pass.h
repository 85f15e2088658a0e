/* One pass over a block: what numpy_kernel.py computes, in chunks that fit the L1 cache.
 *
 * It is compiled once per instruction set. The including file supplies the few operations that
 * have no operator; its `lower` and `higher` must pass over a NaN in their first argument.
 */

#include <math.h>
#include <string.h>

#define CHUNK 2048 /* elements, at most; a chunk lies within one row */

typedef struct {
    _Alignas(64) Floats ref[CHUNK / LANES], test[CHUNK / LANES];
} Buffers;

/* Both sides in whole vectors of f32. */
typedef struct {
    const Floats *ref, *test;
    int vectors;
} Chunk;

typedef struct {
    Floats min, max;
} Extremes;

/* Eleven vectors: with those that a step needs, they just fit 16 registers. */
typedef struct {
    Doubles ref, ref_squares, test_squares, products, diff_squares, abs_diff, peak;
    Extremes of_ref, of_test;
} Sums;

INLINE Floats magnitude(Floats x) { return (Floats)((Bits)x & INT32_MAX); }
INLINE double larger(double a, double b) { return a > b ? a : b; }
INLINE double smaller(double a, double b) { return a < b ? a : b; }

INLINE double total(Doubles x) {
    double sum = x[0];
    for (int lane = 1; lane < LANES / 2; lane++) sum += x[lane];
    return sum;
}

INLINE int count_of(Mask summed) {
    int count = 0;
    for (int lane = 0; lane < LANES; lane++) count -= summed[lane];
    return count;
}

/* The elements as f32, in place if they can be. NaN fills up the last vector. */
INLINE const Floats *decoded(Side *side, int64_t first, int count, Floats *buffer) {
    const char *bytes = bytes_at(side, first, count);
    int whole = count / LANES, rest = count % LANES;
    if (side->type == F32) {
        if (!rest) return (const Floats *)bytes;
        memcpy(buffer, bytes, count * sizeof(float));
    } else {
        const Shorts *shorts = (const Shorts *)bytes;
        Shorts last = {0};
        if (rest) memcpy(&last, shorts + whole, rest * sizeof(uint16_t));
        if (rest) buffer[whole] = side->type == F16 ? from_f16(last) : from_bf16(last);
        if (side->type == F16)
            for (int at = 0; at < whole; at++) buffer[at] = from_f16(shorts[at]);
        else
            for (int at = 0; at < whole; at++) buffer[at] = from_bf16(shorts[at]);
    }
    for (int lane = rest; rest && lane < LANES; lane++) buffer[whole][lane] = NAN;
    return buffer;
}

INLINE Chunk chunk_at(Side *ref, Side *test, int64_t first, int count, Buffers *buffers) {
    return (Chunk){decoded(ref, first, count, buffers->ref),
                   decoded(test, first, count, buffers->test), (count + LANES - 1) / LANES};
}

INLINE int count_unknown(const uint8_t *known, int count) {
    if (!known || !memchr(known, 0, count)) return 0;
    if (!memchr(known, 1, count)) return count;
    uint16_t sum = 0;
    for (int at = 0; at < count; at++) sum += known[at];
    return count - sum;
}

/* With NaN for the unknown elements, as for those that fill up the last vector. */
INLINE Chunk only_known(Chunk chunk, const uint8_t *known, int count, Buffers *buffers) {
    _Alignas(64) int32_t nan[CHUNK];
    for (int at = 0; at < count; at++) nan[at] = known[at] - 1; /* all bits set is a NaN */
    for (int at = count; at < chunk.vectors * LANES; at++) nan[at] = 0;
    for (int at = 0; at < chunk.vectors; at++) {
        Mask unknown;
        memcpy(&unknown, nan + at * LANES, sizeof unknown);
        buffers->ref[at] = (Floats)((Mask)chunk.ref[at] | unknown);
        buffers->test[at] = (Floats)((Mask)chunk.test[at] | unknown);
    }
    return (Chunk){buffers->ref, buffers->test, chunk.vectors};
}

INLINE Extremes stretched(Extremes old, Floats x) {
    return (Extremes){lower(x, old.min), higher(x, old.max)};
}

INLINE void report_extremes(Extremes lanes, double *min, double *max) {
    *min = INFINITY, *max = -INFINITY;
    for (int lane = 0; lane < LANES; lane++)
        *min = smaller(lanes.min[lane], *min), *max = larger(lanes.max[lane], *max);
}

INLINE void add_vector(Sums *sums, Doubles r, Doubles t) {
    sums->ref += r;
    sums->ref_squares += r * r;
    sums->test_squares += t * t;
    sums->products += r * t;
    Doubles size = (Doubles)((DoubleBits)(t - r) & INT64_MAX);
    sums->diff_squares += size * size;
    sums->abs_diff += size;
    sums->peak = higher_doubles(size, sums->peak);
}

/* With the extremes of the first. */
INLINE Sums merged(Sums sums, Sums more) {
    sums.ref += more.ref;
    sums.ref_squares += more.ref_squares;
    sums.test_squares += more.test_squares;
    sums.products += more.products;
    sums.diff_squares += more.diff_squares;
    sums.abs_diff += more.abs_diff;
    sums.peak = higher_doubles(more.peak, sums.peak);
    return sums;
}

/* A NaN or an infinity in the chunk leaves `diff_squares` not finite, and the rest useless. */
INLINE Sums summed(Chunk chunk, Extremes ref, Extremes test) {
    /* With registers for a second set of sums, neither half of a vector waits for the other. */
    const bool two_sets = LANES >= 16;
    Sums sums = {.of_ref = ref, .of_test = test}, second = {0};
    for (int at = 0; at < chunk.vectors; at++) {
        sums.of_ref = stretched(sums.of_ref, chunk.ref[at]);
        sums.of_test = stretched(sums.of_test, chunk.test[at]);
        for (int half = 0; half < 2; half++)
            add_vector(two_sets && half ? &second : &sums, widened(&chunk.ref[at], half),
                       widened(&chunk.test[at], half));
    }
    return two_sets ? merged(sums, second) : sums;
}

/* Copies the chunk with 0 wherever one side is not finite, and takes the extremes of the other
 * elements. Returns their number. */
INLINE int keep_finite(Chunk chunk, Buffers *clean, Extremes *ref, Extremes *test) {
    Mask finite = {0};
    for (int at = 0; at < chunk.vectors; at++) {
        Floats r = chunk.ref[at], t = chunk.test[at];
        Floats poison = (r - r) * t; /* 0 if both are finite, else NaN */
        Mask kept = poison == 0;
        finite += kept;
        clean->ref[at] = (Floats)((Mask)r & kept);
        clean->test[at] = (Floats)((Mask)t & kept);
        *ref = stretched(*ref, r + poison);
        *test = stretched(*test, t + poison);
    }
    return count_of(finite);
}

/* Returns the largest difference. */
INLINE double add_sums(const Sums *sums, Row *row, Totals *totals) {
    double peak = 0;
    for (int lane = 0; lane < LANES / 2; lane++) peak = larger(sums->peak[lane], peak);
    row->peak = larger(peak, row->peak);
    row->ref_squares += total(sums->ref_squares);
    row->test_squares += total(sums->test_squares);
    row->products += total(sums->products);
    row->diff_squares += total(sums->diff_squares);
    totals->ref_sum += total(sums->ref);
    totals->abs_diff += total(sums->abs_diff);
    return peak;
}

INLINE void count_nonfinite(Chunk chunk, int count, Totals *totals) {
    Mask ref_nan = {0}, test_nan = {0}, both_nan = {0};
    Mask ref_inf = {0}, test_inf = {0}, same_inf = {0};
    for (int at = 0; at < chunk.vectors; at++) {
        Floats r = chunk.ref[at], t = chunk.test[at];
        ref_nan += r != r;
        test_nan += t != t;
        both_nan += (r != r) & (t != t);
        ref_inf += magnitude(r) == INFINITY;
        test_inf += magnitude(t) == INFINITY;
        same_inf += (magnitude(r) == INFINITY) & (r == t);
    }
    int padding = chunk.vectors * LANES - count;
    totals->ref_nan += count_of(ref_nan) - padding;
    totals->test_nan += count_of(test_nan) - padding;
    totals->both_nan += count_of(both_nan) - padding;
    totals->ref_inf += count_of(ref_inf);
    totals->test_inf += count_of(test_inf);
    totals->same_inf += count_of(same_inf);
}

/* From 2^23 on every float is whole, so adding that rounds a smaller one. */
INLINE Mask has_fraction(Floats x) {
    Floats size = lower(magnitude(x), (Floats){0} + 0x1p23f);
    return (size + 0x1p23f) - 0x1p23f != size;
}

INLINE bool any_fraction(Chunk chunk) {
    Mask found = {0};
    for (int at = 0; at < chunk.vectors; at++)
        found |= has_fraction(chunk.ref[at]) | has_fraction(chunk.test[at]);
    return count_of(found);
}

/* The first element that differs by `peak`. One that is not finite never does. */
INLINE int find_peak(Chunk chunk, double peak) {
    for (int at = 0; at < chunk.vectors; at++)
        for (int lane = 0; lane < LANES; lane++)
            if (fabs((double)chunk.test[at][lane] - chunk.ref[at][lane]) == peak)
                return at * LANES + lane;
    return 0;
}

INLINE Totals narrow_pass(Side *ref, Side *test, const uint8_t *known, int64_t start,
                          int64_t row_length, Row *row) {
    Totals totals = {.peak = -1, .peak_at = -1};
    Extremes of_ref = {(Floats){0} + INFINITY, (Floats){0} - INFINITY}, of_test = of_ref;
    Buffers floats, clean;
    int64_t left_in_row = row_length - start % row_length, worst = 0;
    int worst_size = 0, nonfinite = 0;
    for (int64_t done = 0; done < ref->count;) {
        int size = smaller(CHUNK, smaller(left_in_row, ref->count - done));
        if (size > LANES) size -= size % LANES; /* padding is slow, so the rest goes alone */
        int unknown = count_unknown(known ? known + done : NULL, size);
        if (unknown < size) {
            Chunk chunk = chunk_at(ref, test, done, size, &floats);
            if (unknown) chunk = only_known(chunk, known + done, size, &floats);

            /* After a chunk without NaN or infinity, bet on another. */
            bool bet = !nonfinite && !unknown;
            Sums sums = bet ? summed(chunk, of_ref, of_test) : (Sums){0};
            if (bet && isfinite(total(sums.diff_squares))) {
                of_ref = sums.of_ref, of_test = sums.of_test;
            } else {
                nonfinite = size - unknown - keep_finite(chunk, &clean, &of_ref, &of_test);
                if (nonfinite) count_nonfinite(chunk, size - unknown, &totals);
                chunk.ref = clean.ref, chunk.test = clean.test;
                sums = summed(chunk, of_ref, of_test);
            }
            double peak = add_sums(&sums, row, &totals);
            int finite = size - unknown - nonfinite;
            totals.known += size - unknown;
            row->finite += finite;
            row->nonfinite += nonfinite;
            if (!totals.fractional) totals.fractional = any_fraction(chunk);
            if (finite && peak > totals.peak) totals.peak = peak, worst = done, worst_size = size;
        }

        done += size;
        left_in_row -= size;
        if (!left_in_row) row++, left_in_row = row_length;
    }
    report_extremes(of_ref, &totals.ref_min, &totals.ref_max);
    report_extremes(of_test, &totals.test_min, &totals.test_max);
    if (worst_size) {
        Chunk chunk = chunk_at(ref, test, worst, worst_size, &floats);
        if (known) chunk = only_known(chunk, known + worst, worst_size, &floats);
        totals.peak_at = start + worst + find_peak(chunk, totals.peak);
    }
    return totals;
}

#include "wide_pass.h"

TARGET Totals PASS(Side *ref, Side *test, const uint8_t *known, int64_t start, int64_t row_length,
                   Row *rows) {
    return ref->type == F64 || test->type == F64
               ? wide_pass(ref, test, known, start, row_length, rows)
               : narrow_pass(ref, test, known, start, row_length, rows);
}
