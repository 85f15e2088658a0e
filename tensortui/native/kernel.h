/* What the module and the two builds of the pass share. The names are those of sums.py. */

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#define HAS_AVX2_BUILD
#endif

enum type { F32, F16, BF16 };

typedef struct {
    const char *bytes; /* at any alignment */
    enum type type;
} Side;

typedef struct {
    double finite, ref_squares, test_squares, products, diff_squares, peak, nonfinite;
} Row;

typedef struct {
    long long known, ref_nan, test_nan, both_nan, ref_inf, test_inf, same_inf;
    double ref_sum, test_sum, abs_diff, ref_min, test_min, ref_max, test_max;
    bool fractional;
    double peak;
    long long peak_at;
} Totals;

/* Add `count` elements that begin at flat position `start` to the rows that they touch.
 * `known` is NULL, or has 0 for each element to leave out and 1 for the others. */
typedef Totals Pass(Side ref, Side test, const uint8_t *known, int64_t count, int64_t start,
                    int64_t row_length, Row *rows);

Pass pass_portable, pass_avx2;

static inline int width(enum type type) { return type == F32 ? 4 : 2; }
