/* What the recorder does with a graph: which nodes it writes, and where a step begins.
 *
 * ggml.py gives its orders in TENSORTUI_RECORD_* variables, and reads the files that are left in
 * the scratch folder.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "ggml_abi.h"

#include "../tensortui_dump.h"

#define OPTION(name) getenv("TENSORTUI_RECORD_" name)

enum { GRAPHS_IN_STEP = 32, WARM_UP_TOKENS = 2, FILE_BLOCK = 4096 };

static struct {
    tensortui_dump *dump;
    pid_t owner;
    const char *include, *exclude; /* globs, one a line */
    bool cache, outputs_only, noted_fusion, noted_positions, was_warm_up;
    bool cleared; /* the program has cleared its cache since the last graph */
    bool ended; /* the sequence that is compared is over */
    bool types[256]; /* those that have been reported */
    int64_t tokens;
    FILE *feed; /* token ids that replace the program's own */
} run;

static struct {
    int graphs, sizes[GRAPHS_IN_STEP];
    bool decoded;                 /* a graph has had both tokens and a cache */
    char output[TENSORTUI_NAME_]; /* the dump of the latest graph's last node */
} step;

static struct {
    bool has_compute_flags; /* newer graphs hold branches that are not computed */
    tensor *embedding, *positioned, *last;
    int64_t first_position; /* if its tokens go on from the earlier ones */
} graph;

static int open_in_scratch(const char *name, int flags) {
    char path[TENSORTUI_PATH_];
    if (!OPTION("SCRATCH")) return -1;
    snprintf(path, sizeof path, "%s/%s", OPTION("SCRATCH"), name);
    return open(path, O_WRONLY | O_CREAT | flags, 0600);
}

/* False if the file was there already. */
static bool leave_in_scratch(const char *name, const char *text) {
    int file = open_in_scratch(name, O_EXCL);
    if (file < 0) return false;
    dprintf(file, "%s", text);
    return close(file) == 0;
}

static _Noreturn void stop(const char *why, const char *detail) {
    leave_in_scratch(why, detail);
    _exit(2);
}

static void *required_symbol(const char *name) {
    void *address = find_symbol(name);
    if (!address) stop("unknown-ggml", name);
    return address;
}

static void journal(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vfprintf(run.dump->journal, format, values);
    va_end(values);
    fflush(run.dump->journal);
}

static bool matches(const char *globs, const char *name) {
    for (size_t length; globs && *globs; globs += length + (globs[length] != '\0')) {
        char glob[TENSORTUI_PATH_];
        length = strcspn(globs, "\n");
        snprintf(glob, sizeof glob, "%.*s", (int)length, globs);
        if (!strcmp(glob, name) || !fnmatch(glob, name, FNM_NOESCAPE)) return true;
    }
    return false;
}

static bool is_op(const tensor *t, const char *ops) {
    return tensortui_listed_(ops, ggml_op_desc(t));
}

static bool is_computed(const tensor *t) {
    return (!graph.has_compute_flags || t->flags & GGML_TENSOR_FLAG_COMPUTE) && ggml_nelements(t);
}

/* A view of what outlives the graph, a cache or a weight, or a write into such a view. */
static bool is_cache_view(const tensor *t) {
    const tensor *owner = t->view_src;
    if (!owner || owner->op != GGML_OP_NONE || owner->flags & GGML_TENSOR_FLAG_INPUT) return false;
    if (!owner->buffer) return false;
    if (ggml_backend_buffer_get_usage(owner->buffer) == GGML_BACKEND_BUFFER_USAGE_COMPUTE)
        return false;
    return is_op(t, "VIEW,RESHAPE,PERMUTE,TRANSPOSE,SET_ROWS") ||
           (is_op(t, "CPY") && t->src[1] && t->src[1]->view_src);
}

static bool is_wanted(const tensor *t) {
    if (run.outputs_only) return t == graph.last && is_computed(t);
    return is_computed(t) && (run.cache || !is_cache_view(t)) &&
           (!run.include || matches(run.include, t->name)) && !matches(run.exclude, t->name);
}

/* Rows of a weight, chosen by an input. */
static bool is_embedding(const tensor *t) {
    return is_op(t, "GET_ROWS") && t->src[0]->op == GGML_OP_NONE &&
           t->src[1]->op == GGML_OP_NONE && t->src[1]->type == GGML_TYPE_I32 &&
           ggml_nrows(t->src[1]) == 1;
}

static bool takes_positions(const tensor *t) {
    return is_op(t, "ROPE") ||
           (is_embedding(t) && (strstr(t->src[0]->name, "pos") || strstr(t->src[1]->name, "pos")));
}

/* The pairs of operations that backends are known to run as one kernel. */
static bool would_fuse(const tensor *t, const tensor *next) {
    if (next->src[0] != t && next->src[1] != t) return false;
    return (is_op(t, "*NORM") && is_op(next, "MUL")) ||
           (is_op(t, "MUL_MAT*,MUL,ADD") && is_op(next, "ADD*,*GLU*"));
}

static void end_step(void) {
    if (*step.output) journal("{\"name\": \"%s\", \"output\": true}\n", step.output);
    memset(&step, 0, sizeof step);
}

/* Graphs such as an encoder and the first call of its decoder make one step together. */
static void join_or_begin_step(int size, bool decodes) {
    bool begins = !step.graphs || step.decoded || step.graphs == GRAPHS_IN_STEP;
    for (int at = 0; at < step.graphs; at++) begins |= step.sizes[at] == size;
    if (begins) {
        end_step();
        tensortui_step(run.dump, NULL, 0);
    }
    step.sizes[step.graphs++] = size;
    step.decoded = decodes;
    *step.output = '\0';
}

static void require_room(double bytes) {
    struct statvfs disk;
    char needed[32];
    if (graph.embedding && !run.tokens && OPTION("MORE_TOKENS"))
        bytes *= 1 + atof(OPTION("MORE_TOKENS")) / (double)graph.embedding->src[1]->ne[0];
    if (OPTION("SIDES")) bytes *= atof(OPTION("SIDES"));
    if (statvfs(run.dump->folder, &disk) || bytes <= (double)disk.f_bavail * (double)disk.f_frsize)
        return;
    snprintf(needed, sizeof needed, "%.0f", bytes);
    stop("no-room", needed);
}

/* The precision of the run follows from the types of its weights, caches and results. */
static void report_type(const tensor *t) {
    char name[64];
    if (!t || run.types[t->type & 255]) return;
    run.types[t->type & 255] = true;
    snprintf(name, sizeof name, "type-%s", ggml_type_name(t->type));
    leave_in_scratch(name, "");
}

static void open_run(tensor **nodes, int count) {
    if (run.dump) tensortui_close(run.dump); /* opening it again removes the warm-up */
    if (run.feed) fclose(run.feed);
    memset(&run, 0, sizeof run);
    memset(&step, 0, sizeof step);
    if (!(run.dump = tensortui_open(OPTION("FOLDER")))) stop("unwritable", "");
    run.owner = getpid();
    run.cache = OPTION("CACHE") != NULL;
    run.outputs_only = OPTION("OUTPUTS_ONLY") != NULL;
    run.exclude = OPTION("EXCLUDE");
    run.feed = OPTION("FEED") ? fopen(OPTION("FEED"), "rb") : NULL;
    /* In a check, globs that name nothing here are meant for the other side. */
    bool applies = !OPTION("SIDES");
    for (int at = 0; at < count; at++) applies |= matches(OPTION("INCLUDE"), nodes[at]->name);
    run.include = applies ? OPTION("INCLUDE") : NULL;
}

/* False if the graph is not to be recorded. */
static bool begin_graph(tensor **nodes, int count) {
    if (!count || run.ended) return false;
    if (run.owner != getpid() && !leave_in_scratch("claimed", "")) {
        leave_in_scratch("others", "");
        return false;
    }
    if (!knows_layout(nodes[0])) stop("unknown-ggml", "struct ggml_tensor");
    if (!run.dump || run.was_warm_up) open_run(nodes, count);
    if (OPTION("ALL_TOKENS") && run.tokens >= atoll(OPTION("ALL_TOKENS"))) exit(0);

    memset(&graph, 0, sizeof graph);
    for (int at = 0; at < count; at++)
        graph.has_compute_flags |= (nodes[at]->flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
    graph.last = nodes[count - 1];
    graph.first_position = run.tokens;
    bool has_cache = false;
    double bytes = 0;
    for (int at = 0; at < count; at++) {
        tensor *t = nodes[at];
        if (!is_computed(t)) continue;
        if (takes_positions(t)) graph.positioned = graph.positioned ? graph.positioned : t;
        else if (!graph.embedding && is_embedding(t)) graph.embedding = t;
        has_cache |= is_cache_view(t) && is_op(t, "CPY,SET_ROWS");
        for (int source = 0; source < GGML_MAX_SRC; source++) report_type(t->src[source]);
        report_type(t);
        if (!is_wanted(t)) continue;
        size_t width = ggml_is_quantized(t->type) ? sizeof(float) : ggml_type_size(t->type);
        bytes += FILE_BLOCK + (double)ggml_nelements(t) * (double)width;
        if (!run.noted_fusion && at + 1 < count && would_fuse(t, nodes[at + 1])) {
            char kernels[128];
            snprintf(kernels, sizeof kernels, "%s with %s", ggml_op_desc(t),
                     ggml_op_desc(nodes[at + 1]));
            leave_in_scratch("unfused", kernels);
            run.noted_fusion = true;
        }
    }
    /* The reference is fed one sequence. Decoding on from a cleared cache is a bug, and is kept. */
    run.ended = run.cleared && OPTION("SIDES") && run.tokens && graph.embedding &&
                graph.embedding->src[1]->ne[0] > 1;
    run.cleared = false;
    if (run.ended) {
        journal("{\"note\": \"after %lld tokens the program cleared its cache and began another "
                "sequence; only the first was recorded\"}\n", (long long)run.tokens);
        return false;
    }
    require_room(bytes);
    join_or_begin_step(count, graph.embedding && has_cache);
    return true;
}

static int32_t *integers_of(const tensor *input) {
    int32_t *values = malloc(ggml_nbytes(input));
    if (!values) abort();
    if (input->buffer) ggml_backend_tensor_get(input, values, 0, ggml_nbytes(input));
    else memcpy(values, input->data, ggml_nbytes(input));
    return values;
}

/* The reference is fed one sequence, so anything else will look like a bug. It may be one. */
static void note_positions(const tensor *input) {
    int32_t *positions = integers_of(input);
    for (int64_t at = 0; at < graph.embedding->src[1]->ne[0] && at < input->ne[0]; at++) {
        if (OPTION("SIDES") && at > 1 && !positions[at] && positions[at - 1] == at - 1)
            stop("sequences", "");
        if (positions[at] == graph.first_position + at || run.noted_positions) continue;
        journal("{\"note\": \"token %lld was given position %d. Unless that is the bug, the program "
                "runs several sequences (beams, a retry, a batch); only one can be compared\"}\n",
                (long long)(graph.first_position + at), (int)positions[at]);
        run.noted_positions = true;
    }
    free(positions);
}

static void record_tokens(tensor *input) {
    const int count = (int)input->ne[0];
    int32_t *ids = integers_of(input);
    if (run.feed && fread(ids, sizeof *ids, (size_t)count, run.feed))
        ggml_backend_tensor_set(input, ids, 0, ggml_nbytes(input));
    journal("{\"tokens\": ");
    tensortui_end_with_ids_(run.dump, ids, count);
    run.tokens += count;
    free(ids);
}

/* Whether the graph must pause after this node. Its inputs have reached its backend by now. */
static bool before_node(tensor *t) {
    if (t == graph.embedding) record_tokens(t->src[1]);
    if (t == graph.positioned && graph.embedding && t->src[1]->op == GGML_OP_NONE)
        note_positions(t->src[1]);
    return is_wanted(t);
}

static void after_node(tensor *t) {
    if (!is_wanted(t)) return;
    errno = 0;
    if (tensortui_dump_ggml(run.dump, t) == 0) {
        if (t == graph.last) memcpy(step.output, run.dump->latest, sizeof step.output);
    } else if (errno == ENOSPC || errno == EDQUOT) {
        stop("disk-full", "");
    }
}
