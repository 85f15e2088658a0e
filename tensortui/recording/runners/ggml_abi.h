/* What the recorder needs of ggml. It is built without ggml, and meets the user's at run time. */
#ifndef TENSORTUI_GGML_ABI_H
#define TENSORTUI_GGML_ABI_H

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GGML_TYPE_I32 = 26, GGML_TYPE_BF16 = 30, GGML_OP_NONE = 0, GGML_MAX_SRC = 10 };
enum { GGML_TENSOR_FLAG_INPUT = 1, GGML_TENSOR_FLAG_COMPUTE = 16 };
enum { GGML_BACKEND_DEVICE_TYPE_CPU = 0, GGML_BACKEND_BUFFER_USAGE_COMPUTE = 2 };
#define GGML_MAX_DIMS 4

typedef void *ggml_backend_buffer_t, *ggml_backend_dev_t;

/* As it has been since November 2024. `knows_layout` checks it against ggml's own accessors. */
typedef struct ggml_tensor {
    int type;
    ggml_backend_buffer_t buffer;
    int64_t ne[GGML_MAX_DIMS];
    size_t nb[GGML_MAX_DIMS];
    int op;
    int32_t op_params[16], flags;
    struct ggml_tensor *src[GGML_MAX_SRC], *view_src;
    size_t view_offs;
    void *data;
    char name[]; /* some programs build ggml with longer names */
} tensor;

typedef struct {
    const char *type_name;
    int64_t blck_size, blck_size_interleave;
    size_t type_size;
    bool is_quantized;
    void (*to_float)(const void *, float *, int64_t);
} type_traits;

/* ggml returns these by value, into room that the caller gives. Too much room does no harm. */
typedef struct { void *opaque[64]; } graph_view;
typedef struct { size_t work_size; void *work_data, *opaque[64]; } graph_plan;

typedef bool (*eval_callback)(tensor *, bool ask, void *data);

typedef struct { const char *name; void *address; } symbol_search;

static int search_library(struct dl_phdr_info *library, size_t size, void *data) {
    symbol_search *search = data;
    Dl_info ours, found;
    void *handle = dlopen(library->dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
    void *address = handle ? dlsym(handle, search->name) : NULL;
    (void)size;
    if (address && dladdr(address, &found) && dladdr((void *)search_library, &ours) &&
        found.dli_fbase != ours.dli_fbase)
        search->address = address; /* the handle stays open, so that the address stays valid */
    else if (handle)
        dlclose(handle);
    return search->address != NULL;
}

/* RTLD_NEXT misses a library that was opened privately, as Python's bindings open theirs. */
static void *find_symbol(const char *name) {
    symbol_search search = {name, dlsym(RTLD_NEXT, name)};
    if (!search.address) dl_iterate_phdr(search_library, &search);
    return search.address;
}

static void *required_symbol(const char *name);

/* The program's own function of this name, looked up once at each place that calls it. */
#define REAL(result, name, ...)                                                                    \
    ({                                                                                             \
        static void *address;                                                                      \
        (result(*)(__VA_ARGS__))(address ? address : (address = required_symbol(#name)));          \
    })
#define OF_TENSOR(result, name) REAL(result, name, const tensor *)

#define ggml_get_data OF_TENSOR(void *, ggml_get_data)
#define ggml_get_name OF_TENSOR(const char *, ggml_get_name)
#define ggml_is_contiguous OF_TENSOR(bool, ggml_is_contiguous)
#define ggml_n_dims OF_TENSOR(int, ggml_n_dims)
#define ggml_nbytes OF_TENSOR(size_t, ggml_nbytes)
#define ggml_nelements OF_TENSOR(int64_t, ggml_nelements)
#define ggml_nrows OF_TENSOR(int64_t, ggml_nrows)
#define ggml_op_desc OF_TENSOR(const char *, ggml_op_desc)
#define ggml_get_type_traits REAL(const type_traits *, ggml_get_type_traits, int)
#define ggml_is_quantized REAL(bool, ggml_is_quantized, int)
#define ggml_type_name REAL(const char *, ggml_type_name, int)
#define ggml_type_size REAL(size_t, ggml_type_size, int)
#define ggml_graph_n_nodes REAL(int, ggml_graph_n_nodes, void *)
#define ggml_graph_nodes REAL(tensor **, ggml_graph_nodes, void *)
#define ggml_graph_plan REAL(graph_plan, ggml_graph_plan, void *, int, void *)
#define ggml_graph_view REAL(graph_view, ggml_graph_view, void *, int, int)
#define ggml_backend_buffer_get_type REAL(void *, ggml_backend_buffer_get_type, void *)
#define ggml_backend_buffer_get_usage REAL(int, ggml_backend_buffer_get_usage, void *)
#define ggml_backend_buffer_is_host REAL(bool, ggml_backend_buffer_is_host, void *)
#define ggml_backend_buffer_name REAL(const char *, ggml_backend_buffer_name, void *)
#define ggml_backend_buft_get_device REAL(void *, ggml_backend_buft_get_device, void *)
#define ggml_backend_dev_type REAL(int, ggml_backend_dev_type, void *)
#define ggml_backend_tensor_get \
    REAL(void, ggml_backend_tensor_get, const tensor *, void *, size_t, size_t)
#define ggml_backend_tensor_set \
    REAL(void, ggml_backend_tensor_set, tensor *, const void *, size_t, size_t)

static bool knows_layout(const tensor *t) {
    return ggml_get_name(t) == t->name && ggml_get_data(t) == t->data &&
           ggml_nelements(t) == t->ne[0] * t->ne[1] * t->ne[2] * t->ne[3];
}

#endif
