/* What the parts of the extension share. The names are those of sums.py. */

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#define HAS_X86_BUILDS
#endif

enum type { F32, F16, BF16, F64 };

static inline int width(enum type type) { return type == F64 ? 8 : type == F32 ? 4 : 2; }

/* A file as it was when it was listed. */
typedef struct {
    const char *path;
    long long size;
    unsigned long long modified_ns; /* it wraps */
    int descriptor;
    bool failed; /* a read fell short */
} File;

/* What `stat` says of a regular file. */
typedef struct {
    long long size, modified_ns, changed_ns;
    bool found; /* else it is something else, or its times do not fit */
} Status;

Status status_of(const char *path);
bool open_file(File *file);
void read_file(File *file, char *out, int64_t offset, int64_t length);
bool close_file(File *file); /* whether every read was whole, and the file is as it was listed */

#define WINDOW (1 << 18) /* bytes: what the system has just copied is still in the L2 cache */

/* Elements in memory, or in a file that is read through a window. */
typedef struct {
    char *bytes; /* at any alignment */
    enum type type;
    int64_t first, end; /* the elements that `bytes` holds */
    File file;          /* without a path if they are all in memory */
    long long start;    /* the file's byte of element 0 */
    int64_t count;
} Side;

void move_window(Side *side, int64_t first);

static inline const char *bytes_at(Side *side, int64_t first, int count) {
    if (first < side->first || first + count > side->end) move_window(side, first);
    return side->bytes + (first - side->first) * width(side->type);
}

typedef struct {
    double finite, ref_squares, test_squares, products, diff_squares, peak, nonfinite;
} Row;

typedef struct {
    long long known, ref_nan, test_nan, both_nan, ref_inf, test_inf, same_inf;
    double ref_sum, abs_diff, ref_min, test_min, ref_max, test_max;
    bool fractional;
    double peak;
    long long peak_at;
} Totals;

/* Add the elements, which begin at flat position `start`, to the rows that they touch.
 * `known` is NULL, or has 0 for each element to leave out and 1 for the others. */
typedef Totals Pass(Side *ref, Side *test, const uint8_t *known, int64_t start, int64_t row_length,
                    Row *rows);

Pass pass_portable, pass_avx2, pass_avx512;

/* Copy an 8x8 square of 4-byte items, turned. The pitches are in bytes. */
typedef void Turn(const char *in, int64_t in_pitch, char *out, int64_t out_pitch);

Turn turn_avx2;

typedef struct {
    double finite, ref_squares, test_squares, products, diff_squares;
    double scaled_finite, scaled_ref_squares, scaled_products, scaled_diff_squares;
    double gain_squares, finite_rows, least_scale;
} OverRows;

/* Also fills `scale`, which has one number for each row. */
OverRows over_rows(const Row *rows, int64_t count, double magnitude, double *scale);
