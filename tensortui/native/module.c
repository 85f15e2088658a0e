/* The Python face of the extension. Its functions are described in _extension.pyi. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>
#include <unistd.h>

#include "kernel.h"

#ifdef HAS_AVX2_BUILD
#include <cpuid.h>
#endif

static Pass *fastest = pass_portable;

static bool fits(Py_buffer *buffer, int type, int64_t count) {
    return type >= F32 && type <= BF16 && buffer->len == count * width(type);
}

static PyObject *add_block(PyObject *module, PyObject *args) {
    Py_buffer ref, test, known, rows;
    int ref_type, test_type, portable;
    long long start, row_length;
    if (!PyArg_ParseTuple(args, "y*iy*iy*LLw*p", &ref, &ref_type, &test, &test_type, &known, &start,
                          &row_length, &rows, &portable))
        return NULL;

    PyObject *result = NULL;
    long long count = ref.len / width(ref_type);
    if (!fits(&ref, ref_type, count) || !fits(&test, test_type, count) || start < 0 ||
        row_length < 1 || (known.len && known.len != count) ||
        (start % row_length + count - 1) / row_length >= rows.len / (Py_ssize_t)sizeof(Row)) {
        PyErr_SetString(PyExc_ValueError, "the blocks and the rows do not fit each other");
    } else {
        Totals t;
        Py_BEGIN_ALLOW_THREADS
        t = (portable ? pass_portable : fastest)((Side){ref.buf, ref_type},
                                                 (Side){test.buf, test_type},
                                                 known.len ? known.buf : NULL, count, start,
                                                 row_length, rows.buf);
        Py_END_ALLOW_THREADS
        result = Py_BuildValue("LLLLLLLdddddddOdL", t.known, t.ref_nan, t.test_nan, t.both_nan,
                               t.ref_inf, t.test_inf, t.same_inf, t.ref_sum, t.test_sum,
                               t.abs_diff, t.ref_min, t.test_min, t.ref_max, t.test_max,
                               t.fractional ? Py_True : Py_False, t.peak, t.peak_at);
    }
    PyBuffer_Release(&ref);
    PyBuffer_Release(&test);
    PyBuffer_Release(&known);
    PyBuffer_Release(&rows);
    return result;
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

static void choose_pass(void) {
#ifdef HAS_AVX2_BUILD
    unsigned a, b, features, d; /* older clangs do not know F16C by name */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __get_cpuid(1, &a, &b, &features, &d) && features & bit_F16C)
        fastest = pass_avx2;
#endif
}

static PyMethodDef functions[] = {
    {"add_block", add_block, METH_VARARGS, NULL},
    {"read_runs", read_runs, METH_VARARGS, NULL},
    {"copy_transposed", copy_transposed, METH_VARARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_extension", NULL, 0, functions};

PyMODINIT_FUNC PyInit__extension(void) {
    choose_pass();
    PyObject *module = PyModule_Create(&definition);
    const char *name = fastest == pass_portable ? "portable" : "avx2";
    if (module && PyModule_AddStringConstant(module, "FASTEST", name) < 0) Py_CLEAR(module);
    return module;
}
