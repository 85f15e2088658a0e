/* The Python face of the extension. Its functions are described in _extension.pyi. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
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
    Py_buffer ref, test, rows;
    int ref_type, test_type, portable;
    long long start, row_length;
    if (!PyArg_ParseTuple(args, "y*iy*iLLw*p", &ref, &ref_type, &test, &test_type, &start,
                          &row_length, &rows, &portable))
        return NULL;

    PyObject *result = NULL;
    long long count = ref.len / width(ref_type);
    if (!fits(&ref, ref_type, count) || !fits(&test, test_type, count) || start < 0 ||
        row_length < 1 ||
        (start % row_length + count - 1) / row_length >= rows.len / (Py_ssize_t)sizeof(Row)) {
        PyErr_SetString(PyExc_ValueError, "the blocks and the rows do not fit each other");
    } else {
        Totals t;
        Py_BEGIN_ALLOW_THREADS
        t = (portable ? pass_portable : fastest)((Side){ref.buf, ref_type},
                                                 (Side){test.buf, test_type}, count, start,
                                                 row_length, rows.buf);
        Py_END_ALLOW_THREADS
        result = Py_BuildValue("LLLLLLLdddddddOdL", count, t.ref_nan, t.test_nan, t.both_nan,
                               t.ref_inf, t.test_inf, t.same_inf, t.ref_sum, t.test_sum,
                               t.abs_diff, t.ref_min, t.test_min, t.ref_max, t.test_max,
                               t.fractional ? Py_True : Py_False, t.peak, t.peak_at);
    }
    PyBuffer_Release(&ref);
    PyBuffer_Release(&test);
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
