/* The Python face of the extension. Its functions are described in _extension.pyi. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel.h"

#ifdef HAS_X86_BUILDS
#include <cpuid.h>
#endif

static Pass *passes[3] = {pass_portable}; /* those that this processor runs, the slowest first */
static int builds = 1;
static Turn *turn;

static PyObject *misfit(void) {
    PyErr_SetString(PyExc_ValueError, "the blocks and the rows do not fit each other");
    return NULL;
}

static int parse_build(PyObject *number, Pass **pass) {
    long build = PyLong_AsLong(number);
    if (build >= 0 && build < builds) return *pass = passes[build], 1;
    PyErr_SetString(PyExc_ValueError, "this processor does not run that build");
    return 0;
}

/* It is borrowed. One that is not UTF-8 names no file here, and so is left to Python. */
static const char *path_of(PyObject *text) {
    const char *path = PyUnicode_AsUTF8AndSize(text, NULL);
    return path ? path : (PyErr_Clear(), "");
}

/* An `InFile`. */
static bool parse_file(PyObject *in_file, File *file, long long *start) {
    PyObject *path;
    if (!PyArg_ParseTuple(in_file, "ULKL", &path, &file->size, &file->modified_ns, start))
        return false;
    file->path = path_of(path);
    return true;
}

/* From an `InFile`, or from an array, which `buffer` then holds. */
static bool parse_side(PyObject *object, int type, int64_t count, Side *side, Py_buffer *buffer) {
    *side = (Side){.type = type, .count = count};
    if (type < F32 || type > F64 || count < 0) return misfit();
    if (PyTuple_Check(object)) return parse_file(object, &side->file, &side->start);
    if (!buffer) return misfit();
    if (PyObject_GetBuffer(object, buffer, PyBUF_SIMPLE) < 0) return false;
    side->bytes = buffer->buf, side->end = count;
    return buffer->len == count * width(type) || misfit();
}

/* False if a file cannot be read as it was listed. `windows` has room for two. */
static bool run_pass(Pass *pass, Side sides[2], char *windows, const uint8_t *known, int64_t start,
                     int64_t row_length, Row *rows, Totals *totals) {
    bool whole = true;
    for (int at = 0; at < 2; at++)
        if (sides[at].file.path)
            sides[at].bytes = windows + at * WINDOW, whole &= open_file(&sides[at].file);
    if (whole) *totals = pass(sides, sides + 1, known, start, row_length, rows);
    for (int at = 0; at < 2; at++)
        if (sides[at].file.path) whole &= close_file(&sides[at].file);
    return whole;
}

static PyObject *totals_tuple(Totals t) {
    return Py_BuildValue("LLLLLLLddddddOdL", t.known, t.ref_nan, t.test_nan, t.both_nan, t.ref_inf,
                         t.test_inf, t.same_inf, t.ref_sum, t.abs_diff, t.ref_min,
                         t.test_min, t.ref_max, t.test_max, t.fractional ? Py_True : Py_False,
                         t.peak, t.peak_at);
}

static PyObject *over_rows_tuple(OverRows all) {
    return Py_BuildValue("LdddddddddLd", (long long)all.finite, all.ref_squares, all.test_squares,
                         all.products, all.diff_squares, all.scaled_finite, all.scaled_ref_squares,
                         all.scaled_products, all.scaled_diff_squares, all.gain_squares,
                         (long long)all.finite_rows, all.least_scale);
}

static PyObject *add_block(PyObject *module, PyObject *args) {
    PyObject *ref, *test, *result = NULL;
    Py_buffer buffers[2] = {{0}}, known, rows;
    int ref_type, test_type;
    Pass *pass;
    long long count, start, row_length;
    if (!PyArg_ParseTuple(args, "OiOiy*LLLw*O&", &ref, &ref_type, &test, &test_type, &known, &count,
                          &start, &row_length, &rows, parse_build, &pass))
        return NULL;

    Side sides[2];
    char *windows = aligned_alloc(4096, 2 * WINDOW);
    if (!windows) {
        PyErr_NoMemory();
    } else if (start < 0 || row_length < 1 || (known.len && known.len != count) ||
               (start % row_length + count - 1) / row_length >= rows.len / (long)sizeof(Row)) {
        misfit();
    } else if (parse_side(ref, ref_type, count, sides, buffers) &&
               parse_side(test, test_type, count, sides + 1, buffers + 1)) {
        Totals totals;
        bool whole;
        Py_BEGIN_ALLOW_THREADS
        whole = run_pass(pass, sides, windows,
                         known.len ? known.buf : NULL, start, row_length, rows.buf, &totals);
        Py_END_ALLOW_THREADS
        result = whole ? totals_tuple(totals) : Py_NewRef(Py_None);
    }
    free(windows);
    PyBuffer_Release(buffers);
    PyBuffer_Release(buffers + 1);
    PyBuffer_Release(&known);
    PyBuffer_Release(&rows);
    return result;
}

static PyObject *sum_rows(PyObject *module, PyObject *args) {
    Py_buffer rows, scale;
    double magnitude;
    if (!PyArg_ParseTuple(args, "y*dw*", &rows, &magnitude, &scale)) return NULL;
    int64_t count = rows.len / sizeof(Row);
    PyObject *result = scale.len == count * (long)sizeof(double)
                           ? over_rows_tuple(over_rows(rows.buf, count, magnitude, scale.buf))
                           : misfit();
    PyBuffer_Release(&rows);
    PyBuffer_Release(&scale);
    return result;
}

typedef struct {
    Side sides[2];
    long long row_length, rows;
    bool whole;
    Totals totals;
    OverRows all;
} Job;

/* Returns the number of its rows, or -1. */
static int64_t parse_job(PyObject *tuple, Job *job) {
    PyObject *ref, *test;
    int ref_type, test_type;
    long long count;
    if (!PyArg_ParseTuple(tuple, "OiOiLL", &ref, &ref_type, &test, &test_type, &count,
                          &job->row_length) ||
        !parse_side(ref, ref_type, count, job->sides, NULL) ||
        !parse_side(test, test_type, count, job->sides + 1, NULL))
        return -1;
    if (job->row_length < 1) return misfit(), -1;
    return job->rows = (count + job->row_length - 1) / job->row_length;
}

static void run_jobs(Pass *pass, Job *job, Py_ssize_t count, char *windows, Row *rows,
                     double *scale) {
    for (; count--; rows += job->rows, scale += job->rows, job++) {
        Totals *t = &job->totals;
        job->whole = run_pass(pass, job->sides, windows, NULL, 0, job->row_length, rows, t);
        double magnitude = fmax(fmax(t->ref_max, t->test_max), -fmin(t->ref_min, t->test_min));
        if (job->whole) job->all = over_rows(rows, job->rows, fmax(magnitude, 0), scale);
    }
}

static PyObject *results_of(Job *jobs, Py_ssize_t count) {
    PyObject *results = PyList_New(count);
    for (Py_ssize_t at = 0; results && at < count; at++) {
        Job *job = jobs + at;
        PyObject *result =
            job->whole ? Py_BuildValue("NN", totals_tuple(job->totals), over_rows_tuple(job->all))
                       : Py_NewRef(Py_None);
        if (!result || PyList_SetItem(results, at, result) < 0) Py_CLEAR(results);
    }
    return results;
}

static PyObject *sum_pairs(PyObject *module, PyObject *args) {
    PyObject *tuples, *results = NULL;
    Py_buffer rows, scale;
    Pass *pass;
    if (!PyArg_ParseTuple(args, "O!w*w*O&", &PyTuple_Type, &tuples, &rows, &scale, parse_build,
                          &pass))
        return NULL;

    Py_ssize_t count = PyTuple_Size(tuples), parsed = 0;
    Job *jobs = calloc(count + 1, sizeof(Job));
    char *windows = aligned_alloc(4096, 2 * WINDOW);
    int64_t room = Py_MIN(rows.len / sizeof(Row), scale.len / sizeof(double)), needed;
    while (jobs && parsed < count && room >= 0 &&
           (needed = parse_job(PyTuple_GetItem(tuples, parsed), jobs + parsed)) >= 0)
        room -= needed, parsed++;
    if (!jobs || !windows) {
        PyErr_NoMemory();
    } else if (room < 0) {
        misfit();
    } else if (parsed == count) {
        Py_BEGIN_ALLOW_THREADS
        run_jobs(pass, jobs, count, windows, rows.buf, scale.buf);
        Py_END_ALLOW_THREADS
        results = results_of(jobs, count);
    }
    free(jobs);
    free(windows);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&scale);
    return results;
}

static PyObject *stat_files(PyObject *module, PyObject *args) {
    PyObject *texts;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &texts)) return NULL;

    Py_ssize_t count = PyTuple_Size(texts);
    struct {
        const char *path;
        Status status;
    } *files = calloc(count + 1, sizeof *files);
    if (!files) return PyErr_NoMemory();
    for (Py_ssize_t at = 0; at < count; at++) files[at].path = path_of(PyTuple_GetItem(texts, at));
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t at = 0; at < count; at++) files[at].status = status_of(files[at].path);
    Py_END_ALLOW_THREADS
    PyObject *results = PyList_New(count);
    for (Py_ssize_t at = 0; results && at < count; at++) {
        Status s = files[at].status;
        PyObject *result = s.found ? Py_BuildValue("LLL", s.size, s.modified_ns, s.changed_ns)
                                   : Py_NewRef(Py_None);
        if (!result || PyList_SetItem(results, at, result) < 0) Py_CLEAR(results);
    }
    free(files);
    return results;
}

static PyObject *read_ends(PyObject *module, PyObject *args) {
    PyObject *in_files, *results = NULL;
    Py_ssize_t head, tail;
    if (!PyArg_ParseTuple(args, "O!nn", &PyTuple_Type, &in_files, &head, &tail)) return NULL;
    if (head < 0 || tail < 0) return misfit();

    Py_ssize_t count = PyTuple_Size(in_files), parsed = 0;
    File *files = calloc(count + 1, sizeof(File));
    char *ends = calloc(count + 1, head + tail + 1);
    long long start;
    while (files && parsed < count &&
           parse_file(PyTuple_GetItem(in_files, parsed), files + parsed, &start))
        parsed++;
    if (!files || !ends) {
        PyErr_NoMemory();
    } else if (parsed == count) {
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t at = 0; at < count; at++) {
            File *file = files + at;
            char *out = ends + at * (head + tail);
            if ((file->failed = file->size < Py_MAX(head, tail)) || !open_file(file)) continue;
            read_file(file, out, 0, head);
            if (tail) read_file(file, out + head, file->size - tail, tail);
            file->failed = !close_file(file);
        }
        Py_END_ALLOW_THREADS
        results = PyList_New(count);
    }
    for (Py_ssize_t at = 0; results && at < count; at++) {
        PyObject *bytes = PyBytes_FromStringAndSize(ends + at * (head + tail),
                                                    files[at].failed ? 0 : head + tail);
        if (!bytes || PyList_SetItem(results, at, bytes) < 0) Py_CLEAR(results);
    }
    free(files);
    free(ends);
    return results;
}

static PyObject *read_runs(PyObject *module, PyObject *args) {
    int descriptor;
    Py_buffer offsets, out;
    if (!PyArg_ParseTuple(args, "iy*w*", &descriptor, &offsets, &out)) return NULL;

    const int64_t *offset = offsets.buf;
    Py_ssize_t runs = offsets.len / sizeof *offset, length = runs ? out.len / runs : 0, done = 0;
    Py_BEGIN_ALLOW_THREADS
    while (done < runs &&
           pread(descriptor, (char *)out.buf + done * length, length, offset[done]) == length)
        done++;
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&offsets);
    PyBuffer_Release(&out);
    return PyLong_FromSsize_t(done);
}

#define TILE 16 /* a cache line of f32 */

/* Through a small tile, so that each cache line is touched once, whatever the pitches. */
static inline __attribute__((always_inline)) void transpose(Py_buffer *in, char *out, int size) {
    const char *first = in->buf;
    Py_ssize_t rows = in->shape[0], columns = in->shape[1], pitch = in->strides[0];
    char tile[TILE][TILE * 4];
    for (Py_ssize_t row = 0; row < rows; row += TILE)
        for (Py_ssize_t column = 0; column < columns; column += TILE) {
            /* The last tile overlaps the one before it. */
            Py_ssize_t top = Py_MIN(row, rows - TILE), left = Py_MIN(column, columns - TILE);
            if (turn && size == 4) {
                for (int j = 0; j < TILE; j += 8)
                    for (int i = 0; i < TILE; i += 8)
                        turn(first + (top + i) * pitch + (left + j) * size, pitch,
                             out + ((left + j) * rows + top + i) * size, rows * size);
                continue;
            }
            for (int i = 0; i < TILE; i++)
                memcpy(tile[i], first + (top + i) * pitch + left * size, TILE * size);
            for (int j = 0; j < TILE; j++) {
                char *line = out + ((left + j) * rows + top) * size;
                for (int i = 0; i < TILE; i++) memcpy(line + i * size, &tile[i][j * size], size);
            }
        }
}

static PyObject *copy_transposed(PyObject *module, PyObject *args) {
    PyObject *matrix;
    Py_buffer in, out;
    if (!PyArg_ParseTuple(args, "Ow*", &matrix, &out)) return NULL;
    if (PyObject_GetBuffer(matrix, &in, PyBUF_STRIDES) < 0) {
        PyBuffer_Release(&out);
        return NULL;
    }
    bool suits = in.ndim == 2 && Py_MIN(in.shape[0], in.shape[1]) >= TILE && in.len == out.len &&
                 in.strides[1] == in.itemsize && (in.itemsize == 2 || in.itemsize == 4);
    Py_BEGIN_ALLOW_THREADS
    if (suits && in.itemsize == 2) transpose(&in, out.buf, 2);
    if (suits && in.itemsize == 4) transpose(&in, out.buf, 4);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&in);
    PyBuffer_Release(&out);
    return PyBool_FromLong(suits);
}

static void find_builds(void) {
#ifdef HAS_X86_BUILDS
    unsigned a, b, features, d; /* older clangs do not know F16C by name */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __get_cpuid(1, &a, &b, &features, &d) && features & bit_F16C)
        passes[builds++] = pass_avx2, turn = turn_avx2;
    if (turn && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        passes[builds++] = pass_avx512;
#endif
}

static PyMethodDef functions[] = {
    {"add_block", add_block, METH_VARARGS, NULL},
    {"sum_rows", sum_rows, METH_VARARGS, NULL},
    {"sum_pairs", sum_pairs, METH_VARARGS, NULL},
    {"stat_files", stat_files, METH_VARARGS, NULL},
    {"read_ends", read_ends, METH_VARARGS, NULL},
    {"read_runs", read_runs, METH_VARARGS, NULL},
    {"copy_transposed", copy_transposed, METH_VARARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_extension", NULL, 0, functions};

PyMODINIT_FUNC PyInit__extension(void) {
    find_builds();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddIntConstant(module, "BUILDS", builds) < 0) Py_CLEAR(module);
    return module;
}
