/* tensortui_dump.h, version 1: write tensors for tensortui from C99 or C++.
 *
 *     tensortui_dump *dump = tensortui_open("port");
 *     int64_t shape[] = {7, 576};                      // row-major: the slowest axis first
 *     tensortui_dump_f32(dump, "embed", values, 2, shape);
 *     tensortui_close(dump);
 *
 * Include it after ggml.h or llama.h, and it can dump every node of a graph:
 *
 *     params.cb_eval = tensortui_ggml_callback;        // or ggml_backend_sched_set_eval_callback
 *     params.cb_eval_user_data = dump;
 *
 * Each tensor becomes NAME.npy and a line of order.txt; a name that repeats becomes NAME__2.
 * A failure is printed on stderr and returns -1. With a null dump every function does nothing.
 * Use one dump from one thread at a time.
 */
#ifndef TENSORTUI_DUMP_H
#define TENSORTUI_DUMP_H

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <direct.h>
#else
#include <sys/stat.h>
#endif

typedef struct tensortui_dump tensortui_dump;

/* Make the folder, and remove the dumps of an earlier run from it. Null if that fails. */
static inline tensortui_dump *tensortui_open(const char *folder);
/* Dump only the names that match one of these globs: "attn_*,l_out-?". Null means all. */
static inline void tensortui_filter(tensortui_dump *dump, const char *globs);
static inline int tensortui_dump_f32(tensortui_dump *dump, const char *name, const float *values,
                                     int rank, const int64_t *shape);
static inline int tensortui_dump_i32(tensortui_dump *dump, const char *name, const int32_t *values,
                                     int rank, const int64_t *shape);
/* Begin a step, such as one call of a decoder, with the token ids that it is fed, or null. */
static inline int tensortui_step(tensortui_dump *dump, const int32_t *tokens, int count);
/* Returns -1 if anything failed since the dump was opened. */
static inline int tensortui_close(tensortui_dump *dump);

/* Names that end in an underscore are internal. */

#ifdef TENSORTUI_GGML_ABI_H /* the recorder goes by its program's exit status */
#define TENSORTUI_CLOSES_ 0
#else
#define TENSORTUI_CLOSES_ 1
#endif

enum { TENSORTUI_NAME_ = 256, TENSORTUI_PATH_ = 4096, TENSORTUI_RANK_ = 32 };

typedef struct tensortui_name_ {
    struct tensortui_name_ *next;
    int uses;
    char text[TENSORTUI_NAME_];
} tensortui_name_;

struct tensortui_dump {
    char folder[TENSORTUI_PATH_ - 2 * TENSORTUI_NAME_];
    char globs[TENSORTUI_PATH_];
    char latest[TENSORTUI_NAME_]; /* the name of the file being written */
    tensortui_name_ *names[1024]; /* by hash */
    FILE *order, *ops, *journal;
    int steps, failed;
};

/* Text within a JSON string. */
static inline void tensortui_escaped_(FILE *file, const char *text) {
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            fprintf(file, "\\u%04x", (unsigned)*text);
        else
            fputc(*text, file);
    }
}

/* The first failure also goes to the journal, so that an incomplete run cannot pass. */
static inline int tensortui_fail_(tensortui_dump *dump, const char *what, const char *cause) {
    fprintf(stderr, "tensortui: %s: %s\n", what, cause);
    if (dump && dump->journal && !dump->failed) {
        fputs("{\"problem\": \"", dump->journal);
        tensortui_escaped_(dump->journal, what);
        fputs(": ", dump->journal);
        tensortui_escaped_(dump->journal, cause);
        fputs("\"}\n", dump->journal);
        fflush(dump->journal);
    }
    if (dump) dump->failed = 1;
    return -1;
}

static inline const char *tensortui_path_(char *path, const tensortui_dump *dump, const char *name,
                                          const char *extension) {
    snprintf(path, TENSORTUI_PATH_, "%.3584s/%.255s%.8s", dump->folder, name, extension);
    return path;
}

static inline int tensortui_exists_(const char *path) {
    FILE *file = fopen(path, "rb");
    return file ? fclose(file) == 0 : errno != ENOENT;
}

static inline unsigned long tensortui_adler32_(const char *text) {
    unsigned long low = 1, high = 0;
    for (; *text; text++) {
        low = (low + (unsigned char)*text) % 65521;
        high = (high + low) % 65521;
    }
    return high << 16 | low;
}

/* Whether a file ends in the line that marks it as our dump of this name. */
static inline int tensortui_is_ours_(const char *path, const char *name) {
    char wanted[32], found[32];
    int length = snprintf(wanted, sizeof wanted, " header %08lx\n", tensortui_adler32_(name));
    FILE *file = fopen(path, "rb");
    int ours = file && fseek(file, -length, SEEK_END) == 0 &&
               fread(found, (size_t)length, 1, file) == 1 && !memcmp(found, wanted, (size_t)length);
    if (file) fclose(file);
    return ours;
}

static inline void tensortui_make_folders_(char *path) {
    size_t end, length = strlen(path);
    for (end = 1; end <= length; end++) {
        char after = path[end];
        if (after != '/' && after != '\0') continue;
        path[end] = '\0';
#ifdef _WIN32
        _mkdir(path);
#else
        mkdir(path, 0777);
#endif
        path[end] = after;
    }
}

static inline void tensortui_remove_stale_(const tensortui_dump *dump) {
    char path[TENSORTUI_PATH_], name[TENSORTUI_NAME_];
    FILE *order = fopen(tensortui_path_(path, dump, "order", ".txt"), "rb");
    while (order && fgets(name, sizeof name, order)) {
        name[strcspn(name, "\r\n")] = '\0';
        tensortui_path_(path, dump, name, ".npy");
        if (!strpbrk(name, "/\\") && tensortui_is_ours_(path, name)) remove(path);
    }
    if (order) fclose(order);
}

/* So that a program that crashes is not taken for one that leaves out its last tensors. */
static inline void tensortui_mark_closed_(tensortui_dump *dump, const char *closed) {
    if (!dump->journal || !TENSORTUI_CLOSES_) return;
    fprintf(dump->journal, "{\"closed\": %s}\n", closed);
    fflush(dump->journal);
}

static inline tensortui_dump *tensortui_open(const char *folder) {
    char order[TENSORTUI_PATH_], ops[TENSORTUI_PATH_], journal[TENSORTUI_PATH_];
    tensortui_dump *dump = folder ? (tensortui_dump *)calloc(1, sizeof *dump) : NULL;
    if (!dump) return NULL;
    if (!*folder || strlen(folder) >= sizeof dump->folder) {
        tensortui_fail_(dump, folder, "the folder's name is empty or too long");
        tensortui_close(dump);
        return NULL;
    }
    memcpy(dump->folder, folder, strlen(folder));
    tensortui_make_folders_(dump->folder);
    tensortui_path_(order, dump, "order", ".txt");
    tensortui_path_(ops, dump, "tensortui-ops", ".log");
    tensortui_path_(journal, dump, "tensortui-run", ".jsonl");
    if (tensortui_exists_(order) && !tensortui_exists_(ops)) {
        tensortui_fail_(dump, order, "was not written by this header; use another folder");
    } else {
        tensortui_remove_stale_(dump);
        if ((dump->ops = fopen(ops, "wb")) && (dump->order = fopen(order, "wb")) &&
            (dump->journal = fopen(journal, "wb"))) {
            fputs("tensortui_dump.h 1: the operation behind each ggml node\n", dump->ops);
            tensortui_mark_closed_(dump, "false");
            return dump;
        }
        tensortui_fail_(dump, folder, strerror(errno));
    }
    tensortui_close(dump);
    return NULL;
}

static inline int tensortui_close(tensortui_dump *dump) {
    size_t bucket;
    int failed;
    if (!dump) return 0;
    if (dump->order && fclose(dump->order)) tensortui_fail_(dump, dump->folder, strerror(errno));
    if (dump->ops && fclose(dump->ops)) tensortui_fail_(dump, dump->folder, strerror(errno));
    tensortui_mark_closed_(dump, "true");
    if (dump->journal && fclose(dump->journal))
        dump->failed = -tensortui_fail_(NULL, dump->folder, strerror(errno));
    for (bucket = 0; bucket < sizeof dump->names / sizeof *dump->names; bucket++) {
        while (dump->names[bucket]) {
            tensortui_name_ *name = dump->names[bucket];
            dump->names[bucket] = name->next;
            free(name);
        }
    }
    failed = dump->failed;
    free(dump);
    return -failed;
}

static inline void tensortui_filter(tensortui_dump *dump, const char *globs) {
    if (dump && snprintf(dump->globs, TENSORTUI_PATH_, "%s", globs ? globs : "") >= TENSORTUI_PATH_)
        tensortui_fail_(dump, "the filter", "is too long");
}

/* End a line of the journal with a list of token ids. */
static inline int tensortui_end_with_ids_(tensortui_dump *dump, const int32_t *ids, int count) {
    int at;
    fputc('[', dump->journal);
    for (at = 0; ids && at < count; at++)
        fprintf(dump->journal, "%s%ld", at ? ", " : "", (long)ids[at]);
    fputs("]}\n", dump->journal);
    return fflush(dump->journal) ? tensortui_fail_(dump, dump->folder, strerror(errno)) : 0;
}

static inline int tensortui_step(tensortui_dump *dump, const int32_t *tokens, int count) {
    if (!dump) return 0;
    fprintf(dump->journal, "{\"step\": %d, \"tokens\": ", dump->steps++);
    return tensortui_end_with_ids_(dump, tokens, count);
}

static inline int tensortui_matches_(const char *glob, const char *name) {
    if (*glob == '\0' || *glob == ',') return *name == '\0';
    if (*glob == '*')
        return tensortui_matches_(glob + 1, name) || (*name && tensortui_matches_(glob, name + 1));
    return *name && (*glob == '?' || *glob == *name) && tensortui_matches_(glob + 1, name + 1);
}

static inline int tensortui_listed_(const char *globs, const char *name) {
    for (; globs; globs = strchr(globs, ',')) {
        globs += strspn(globs, ", ");
        if (tensortui_matches_(globs, name)) return 1;
    }
    return 0;
}

static inline int tensortui_wants_(const tensortui_dump *dump, const char *name) {
    return dump && (!*dump->globs || tensortui_listed_(dump->globs, name));
}

/* A name that stays in the folder, is not hidden, and fits one line. */
static inline const char *tensortui_safe_(char *safe, const char *name) {
    size_t at;
    snprintf(safe, TENSORTUI_NAME_, "%.200s", *name ? name : "unnamed");
    for (at = 0; safe[at]; at++) {
        int at_edge = at == 0 ? safe[0] == '.' || safe[0] == ' ' : !safe[at + 1] && safe[at] == ' ';
        if (at_edge || (unsigned char)safe[at] < ' ' || strchr("/\\:*?\"<>|", safe[at]))
            safe[at] = '_';
    }
    return safe;
}

/* Count one more use of a name. 0 if memory runs out. */
static inline int tensortui_use_(tensortui_dump *dump, const char *text) {
    tensortui_name_ **link = &dump->names[tensortui_adler32_(text) % 1021];
    while (*link && strcmp((*link)->text, text)) link = &(*link)->next;
    if (!*link && (*link = (tensortui_name_ *)calloc(1, sizeof **link)))
        memcpy((*link)->text, text, strlen(text));
    return *link ? ++(*link)->uses : 0;
}

static inline int tensortui_choose_name_(tensortui_dump *dump, const char *name) {
    char safe[TENSORTUI_NAME_];
    int uses = tensortui_use_(dump, tensortui_safe_(safe, name));
    tensortui_safe_(dump->latest, name);
    while (uses > 1) {
        snprintf(dump->latest, TENSORTUI_NAME_, "%.200s__%d", safe, uses);
        if (tensortui_use_(dump, dump->latest) == 1) break;
        uses = tensortui_use_(dump, safe);
    }
    return uses ? 0 : tensortui_fail_(dump, name, "out of memory");
}

/* `kind` is NumPy's letter: 'f', 'i', or 'V' for bf16. */
static inline void tensortui_npy_header_(FILE *file, char kind, size_t width, int rank,
                                         const int64_t *shape) {
    const uint16_t one = 1;
    char text[128 + 22 * TENSORTUI_RANK_];
    int axis, padded;
    int length = snprintf(text, 64, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                          *(const char *)&one ? '<' : '>', kind, (int)width);
    for (axis = 0; axis < rank; axis++)
        length += snprintf(text + length, 23, "%lld, ", (long long)shape[axis]);
    length += snprintf(text + length, 5, "), }");
    padded = (10 + length + 1 + 63) / 64 * 64 - 10;
    fprintf(file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded % 256, padded / 256, padded - 1, text);
}

static inline int tensortui_write_(tensortui_dump *dump, const char *name, const void *values,
                                   char kind, size_t width, int rank, const int64_t *shape) {
    char path[TENSORTUI_PATH_], partial[TENSORTUI_PATH_];
    size_t count = 1;
    int axis, broken, valid = rank >= 0 && rank <= TENSORTUI_RANK_ && (shape || !rank);
    FILE *file;
    for (axis = 0; valid && axis < rank; axis++) {
        valid = shape[axis] >= 0;
        count *= (size_t)shape[axis];
    }
    if (!valid || (count && !values)) return tensortui_fail_(dump, name, "bad shape, or no values");
    if (tensortui_choose_name_(dump, name)) return -1;
    tensortui_path_(path, dump, dump->latest, ".npy");
    if (tensortui_is_ours_(path, dump->latest)) remove(path);
    if (tensortui_exists_(path))
        return tensortui_fail_(dump, path, "was not written by this header, so it is kept");

    fprintf(dump->journal, "{\"name\": \"%s\"}\n", dump->latest);
    if (fflush(dump->journal)) return tensortui_fail_(dump, dump->folder, strerror(errno));

    /* Under a hidden name first, so that a reader never sees half a file. */
    file = fopen(tensortui_path_(partial, dump, ".tensortui-partial", ""), "wb");
    if (!file) return tensortui_fail_(dump, path, strerror(errno));
    tensortui_npy_header_(file, kind, width, rank, shape);
    if (count) fwrite(values, width, count, file);
    fprintf(file, "\n#tensortui 1 %s%d header %08lx\n", kind == 'V' ? "bf" : kind == 'f' ? "f" : "i",
            8 * (int)width, tensortui_adler32_(dump->latest));
    broken = ferror(file);
    if (fclose(file) || broken || rename(partial, path)) {
        tensortui_fail_(dump, path, strerror(errno));
        remove(partial);
        return -1;
    }
    fprintf(dump->order, "%s\n", dump->latest);
    return fflush(dump->order) ? tensortui_fail_(dump, dump->folder, strerror(errno)) : 0;
}

static inline int tensortui_dump_f32(tensortui_dump *dump, const char *name, const float *values,
                                     int rank, const int64_t *shape) {
    if (!tensortui_wants_(dump, name)) return 0;
    return tensortui_write_(dump, name, values, 'f', sizeof *values, rank, shape);
}

static inline int tensortui_dump_i32(tensortui_dump *dump, const char *name, const int32_t *values,
                                     int rank, const int64_t *shape) {
    if (!tensortui_wants_(dump, name)) return 0;
    return tensortui_write_(dump, name, values, 'i', sizeof *values, rank, shape);
}

#endif /* TENSORTUI_DUMP_H */

#if defined(GGML_MAX_DIMS) && !defined(TENSORTUI_DUMP_GGML_H)
#define TENSORTUI_DUMP_GGML_H

#ifndef TENSORTUI_GGML_ABI_H /* the recorder declares ggml by itself */
#include "ggml-backend.h"
#endif

/* One tensor under its own name, from any backend. A quantised one is written as f32. */
static inline int tensortui_dump_ggml(tensortui_dump *dump, const struct ggml_tensor *tensor);
/* An eval callback. Its user data is the dump. */
static inline bool tensortui_ggml_callback(struct ggml_tensor *tensor, bool ask, void *dump);

static inline void tensortui_log_field_(FILE *log, int field, const struct ggml_tensor *t) {
    char safe[TENSORTUI_NAME_];
    int axis, axes = t->ne[2] == 1 && t->ne[3] == 1 ? 2 : 4;
    if (field == 0) fputs(tensortui_safe_(safe, t->name), log);
    if (field == 2) fputs(ggml_type_name(t->type), log);
    if (field == 4) fputs(t->buffer ? ggml_backend_buffer_name(t->buffer) : "NONE", log);
    for (axis = 0; (field == 1 || field == 3) && axis < axes; axis++)
        fprintf(log, "%s%lld", axis ? ":" : "",
                field == 1 ? (long long)t->ne[axis] : (long long)t->nb[axis]);
    if (field == 3 && !ggml_is_contiguous(t)) fputc('!', log);
}

/* An op line as llama.cpp's Hexagon backend prints it: names, dims, types, strides, buffers. */
static inline void tensortui_log_op_(tensortui_dump *dump, const struct ggml_tensor *t) {
    int field, source, sources;
    fprintf(dump->ops, "ggml-hex: ggml execute-op %s", ggml_op_desc(t));
    for (field = 0; field < 5; field++) {
        fputc('|', dump->ops);
        for (source = sources = 0; source < GGML_MAX_SRC; source++) {
            if (!t->src[source]) continue;
            if (sources++) fputs(" x ", dump->ops);
            tensortui_log_field_(dump->ops, field, t->src[source]);
        }
        if (sources) fputs(" -> ", dump->ops);
        if (field == 0) fputs(dump->latest, dump->ops);
        else tensortui_log_field_(dump->ops, field, t);
    }
    fputs("|----|flags 0x0\n", dump->ops);
    fflush(dump->ops);
}

/* Copy the rows of a view next to each other, decoding them if they are quantised. */
static inline void tensortui_gather_(const struct ggml_tensor *t, const char *data, char *out,
                                     size_t width) {
    int64_t row, column;
    for (row = 0; row < ggml_nrows(t); row++, out += (size_t)t->ne[0] * width) {
        const char *start = data + (size_t)(row % t->ne[1]) * t->nb[1] +
                            (size_t)(row / t->ne[1] % t->ne[2]) * t->nb[2] +
                            (size_t)(row / t->ne[1] / t->ne[2]) * t->nb[3];
        if (ggml_is_quantized(t->type))
            ggml_get_type_traits(t->type)->to_float(start, (float *)(void *)out, t->ne[0]);
        else if (t->nb[0] == width)
            memcpy(out, start, (size_t)t->ne[0] * width);
        else
            for (column = 0; column < t->ne[0]; column++)
                memcpy(out + (size_t)column * width, start + (size_t)column * t->nb[0], width);
    }
}

/* The CPU backend rearranges weights for its kernels, in buffers that crash when they are read. */
static inline int tensortui_is_repacked_(ggml_backend_buffer_t buffer) {
    ggml_backend_dev_t device = ggml_backend_buft_get_device(ggml_backend_buffer_get_type(buffer));
    return device && ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
}

static inline int tensortui_dump_ggml(tensortui_dump *dump, const struct ggml_tensor *t) {
    const struct ggml_tensor *owner = t->view_src ? t->view_src : t;
    const int quantised = ggml_is_quantized(t->type), rank = ggml_n_dims(t);
    const int copied = owner->buffer && !ggml_backend_buffer_is_host(owner->buffer);
    const size_t width = quantised ? sizeof(float) : ggml_type_size(t->type);
    const size_t count = (size_t)ggml_nelements(t);
    const char kind = quantised ? 'f' : t->type == GGML_TYPE_BF16 ? 'V' : *ggml_type_name(t->type);
    int64_t shape[GGML_MAX_DIMS];
    char *copy, *values;
    int axis, result;
    if (!tensortui_wants_(dump, t->name)) return 0;
    if (count && !t->data) return tensortui_fail_(dump, t->name, "has no data");
    if (copied && tensortui_is_repacked_(owner->buffer))
        return tensortui_fail_(dump, t->name, "lies in a repacked buffer, which cannot be read. "
                               "Leave it out, or load the model with --no-repack");
    if (quantised && (!ggml_get_type_traits(t->type)->to_float ||
                      t->nb[0] != ggml_type_size(t->type)))
        return tensortui_fail_(dump, t->name, "its quantised blocks cannot be decoded");
    for (axis = 0; axis < rank; axis++) shape[axis] = t->ne[rank - 1 - axis];

    copy = (char *)malloc(copied && count ? ggml_nbytes(t) : 1);
    values = (char *)malloc(count * width + 1);
    if (copy && values) {
        if (copied && count) ggml_backend_tensor_get(t, copy, 0, ggml_nbytes(t));
        if (count) tensortui_gather_(t, copied ? copy : (const char *)t->data, values, width);
        result = tensortui_write_(dump, t->name, values, kind, width, rank, shape);
    } else {
        result = tensortui_fail_(dump, t->name, "out of memory");
    }
    free(copy);
    free(values);
    if (result == 0) tensortui_log_op_(dump, t);
    return result;
}

static inline bool tensortui_ggml_callback(struct ggml_tensor *tensor, bool ask, void *dump) {
    if (ask) return tensortui_wants_((tensortui_dump *)dump, tensor->name) != 0;
    tensortui_dump_ggml((tensortui_dump *)dump, tensor);
    return true; /* false would stop the graph */
}

#endif /* TENSORTUI_DUMP_GGML_H */
