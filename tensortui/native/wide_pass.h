/* The pass where a side is f64. It follows `narrow_pass`, with every value as a double. */

#define WIDE (LANES / 2)
#define WIDE_CHUNK (CHUNK / 2)

typedef struct {
    _Alignas(64) Doubles ref[WIDE_CHUNK / WIDE], test[WIDE_CHUNK / WIDE];
} WideBuffers;

typedef struct {
    const Doubles *ref, *test;
} WideChunk;

/* Of a whole block. The least value is kept negated, so that `higher_doubles` finds it. */
typedef struct {
    Doubles ref_low, ref_high, test_low, test_high;
} WideExtremes;

INLINE const Doubles *as_doubles(Side *side, int64_t first, int count, Doubles *buffer) {
    if (side->type == F64) {
        const char *bytes = bytes_at(side, first, count);
        return count % WIDE ? memcpy(buffer, bytes, count * sizeof(double)) : (const void *)bytes;
    }
    Floats narrow[WIDE_CHUNK / LANES];
    const Floats *floats = decoded(side, first, count, narrow);
    for (int at = 0; at < (count + LANES - 1) / LANES; at++)
        buffer[2 * at] = widened(floats + at, 0), buffer[2 * at + 1] = widened(floats + at, 1);
    return buffer;
}

INLINE WideChunk wide_chunk_at(Side *ref, Side *test, int64_t first, int count, WideBuffers *in) {
    return (WideChunk){as_doubles(ref, first, count, in->ref),
                       as_doubles(test, first, count, in->test)};
}

INLINE double element(const Doubles *values, int at) { return values[at / WIDE][at % WIDE]; }

INLINE WideExtremes wide_stretched(WideExtremes old, Doubles r, Doubles t) {
    return (WideExtremes){higher_doubles(-r, old.ref_low), higher_doubles(r, old.ref_high),
                          higher_doubles(-t, old.test_low), higher_doubles(t, old.test_high)};
}

INLINE Sums wide_summed(WideChunk chunk, int vectors, WideExtremes *extremes) {
    Sums sums = {0};
    WideExtremes found = *extremes;
    for (int at = 0; at < vectors; at++) {
        found = wide_stretched(found, chunk.ref[at], chunk.test[at]);
        add_vector(&sums, chunk.ref[at], chunk.test[at]);
    }
    *extremes = found;
    return sums;
}

/* As `only_known`, `keep_finite` and `count_nonfinite`, but one element at a time. Returns the
 * number of known elements that are not finite. */
INLINE int wide_keep_finite(WideChunk chunk, const uint8_t *known, int count, WideBuffers *clean,
                            WideExtremes *extremes, Totals *totals) {
    int nonfinite = 0;
    clean->ref[(count - 1) / WIDE] = clean->test[(count - 1) / WIDE] = (Doubles){0};
    for (int at = 0; at < count; at++) {
        double r = element(chunk.ref, at), t = element(chunk.test, at);
        if (known && !known[at]) {
            r = t = 0;
        } else if (isfinite(r) && isfinite(t)) {
            *extremes = wide_stretched(*extremes, (Doubles){0} + r, (Doubles){0} + t);
        } else {
            nonfinite++;
            totals->ref_nan += r != r;
            totals->test_nan += t != t;
            totals->both_nan += r != r && t != t;
            totals->ref_inf += fabs(r) == INFINITY;
            totals->test_inf += fabs(t) == INFINITY;
            totals->same_inf += r == t;
            r = t = 0;
        }
        clean->ref[at / WIDE][at % WIDE] = r, clean->test[at / WIDE][at % WIDE] = t;
    }
    return nonfinite;
}

INLINE bool wide_fraction(WideChunk chunk, int count) {
    for (int at = 0; at < count; at++) {
        double r = element(chunk.ref, at), t = element(chunk.test, at);
        if (r != rint(r) || t != rint(t)) return true;
    }
    return false;
}

INLINE int wide_find_peak(WideChunk chunk, const uint8_t *known, int count, double peak) {
    for (int at = 0; at < count; at++) {
        double r = element(chunk.ref, at), t = element(chunk.test, at);
        if ((!known || known[at]) && isfinite(r) && isfinite(t) && fabs(t - r) == peak) return at;
    }
    return 0;
}

INLINE double highest(Doubles lanes) {
    double most = lanes[0];
    for (int lane = 1; lane < WIDE; lane++) most = larger(lanes[lane], most);
    return most;
}

INLINE Totals wide_pass(Side *ref, Side *test, const uint8_t *known, int64_t start,
                        int64_t row_length, Row *row) {
    Totals totals = {.peak = -1, .peak_at = -1};
    Doubles none = (Doubles){0} - INFINITY;
    WideExtremes extremes = {none, none, none, none};
    WideBuffers doubles, clean;
    int64_t left_in_row = row_length - start % row_length, worst = 0;
    int worst_size = 0;
    for (int64_t done = 0; done < ref->count;) {
        int size = smaller(WIDE_CHUNK, smaller(left_in_row, ref->count - done)), nonfinite = 0;
        if (size > LANES) size -= size % LANES;
        WideChunk chunk = wide_chunk_at(ref, test, done, size, &doubles);
        const uint8_t *flags = known ? known + done : NULL;
        int unknown = count_unknown(flags, size);

        WideExtremes if_finite = extremes;
        Sums sums = wide_summed(chunk, size / WIDE, &if_finite);
        if (!unknown && size % WIDE == 0 && isfinite(total(sums.diff_squares))) {
            extremes = if_finite;
        } else {
            nonfinite = wide_keep_finite(chunk, flags, size, &clean, &extremes, &totals);
            chunk = (WideChunk){clean.ref, clean.test};
            sums = wide_summed(chunk, (size + WIDE - 1) / WIDE, &if_finite);
        }
        double peak = add_sums(&sums, row, &totals);
        int finite = size - unknown - nonfinite;
        totals.known += size - unknown;
        row->finite += finite;
        row->nonfinite += nonfinite;
        if (!totals.fractional) totals.fractional = wide_fraction(chunk, size);
        if (finite && peak > totals.peak) totals.peak = peak, worst = done, worst_size = size;

        done += size;
        left_in_row -= size;
        if (!left_in_row) row++, left_in_row = row_length;
    }
    totals.ref_min = -highest(extremes.ref_low), totals.ref_max = highest(extremes.ref_high);
    totals.test_min = -highest(extremes.test_low), totals.test_max = highest(extremes.test_high);
    if (worst_size) {
        WideChunk chunk = wide_chunk_at(ref, test, worst, worst_size, &doubles);
        const uint8_t *flags = known ? known + worst : NULL;
        totals.peak_at = start + worst + wide_find_peak(chunk, flags, worst_size, totals.peak);
    }
    return totals;
}
