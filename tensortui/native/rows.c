/* From the sums of each row to those of all: what `over_rows` in numpy_kernel.py computes. */

#include <math.h>

#include "kernel.h"

#define VANISHING 1e-60

/* The value that sorting would put at `rank`. Reorders the values. */
static double ranked(double *values, int64_t count, int64_t rank) {
    for (int64_t low = 0, high = count - 1; low < high;) {
        double pivot = values[rank];
        int64_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot) i++;
            while (pivot < values[j]) j--;
            if (i > j) break;
            double moved = values[i];
            values[i++] = values[j];
            values[j--] = moved;
        }
        if (j < rank) low = i;
        if (rank < i) high = j;
    }
    return values[rank];
}

static double rms(const Row *row, bool of_test) {
    return sqrt((of_test ? row->test_squares : row->ref_squares) / fmax(row->finite, 1));
}

static void find_scales(const Row *rows, int64_t count, double least, double *scale) {
    for (int of_test = 0; of_test < 2; of_test++) {
        int64_t alive = 0;
        for (int64_t at = 0; at < count; at++)
            alive += (scale[alive] = rms(rows + at, of_test)) > 0;
        if (!alive) continue;
        least = fmax(least, ranked(scale, alive, (alive - 1) * 7 / 8));
        for (int64_t at = 0; at < count; at++) scale[at] = fmax(rms(rows + at, of_test), least);
        return;
    }
    for (int64_t at = 0; at < count; at++) scale[at] = 0;
}

OverRows over_rows(const Row *rows, int64_t count, double magnitude, double *scale) {
    find_scales(rows, count, VANISHING * magnitude, scale);
    OverRows all = {.least_scale = count ? scale[0] : 0};
    for (int64_t at = 0; at < count; at++) {
        Row row = rows[at];
        double weight = scale[at] ? 1 / (scale[at] * scale[at]) : 0;
        double along = row.products - row.ref_squares;
        all.finite += row.finite;
        all.ref_squares += row.ref_squares;
        all.test_squares += row.test_squares;
        all.products += row.products;
        all.diff_squares += row.diff_squares;
        all.scaled_finite += weight * row.finite;
        all.scaled_ref_squares += weight * row.ref_squares;
        all.scaled_products += weight * row.products;
        all.scaled_diff_squares += weight * row.diff_squares;
        all.gain_squares += weight * (along * along / (row.ref_squares + 1e-300));
        all.finite_rows += row.finite > 0;
        all.least_scale = fmin(all.least_scale, scale[at]);
    }
    return all;
}
