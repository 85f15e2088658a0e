/* Under LD_PRELOAD, this stands between a program and ggml, and records the graphs it computes. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/uio.h>

#include "ggml_graphs.h"

typedef struct own_callback {
    struct own_callback *next;
    void *scheduler, *data;
    eval_callback function;
    bool asked; /* for the node that was offered last */
} own_callback;

typedef int (*compute_function)(void *graph, void *argument);

static pthread_mutex_t recording = PTHREAD_MUTEX_INITIALIZER, listing = PTHREAD_MUTEX_INITIALIZER;
static __thread int depth; /* ggml's ways to compute call each other */
static own_callback *own_callbacks;
static bool warming_up;

#define set_eval_callback \
    REAL(void, ggml_backend_sched_set_eval_callback, void *, eval_callback, void *)

__attribute__((constructor)) static void at_start(void) {
    if (dlsym(RTLD_NEXT, "ggml_init")) leave_in_scratch("linked", "");
}

__attribute__((destructor)) static void at_exit(void) {
    if (run.owner == getpid()) end_step();
}

/* Whether to record this graph. `leave` must follow. */
static bool enter(void *cgraph) {
    if (depth++ || warming_up || !OPTION("FOLDER")) return false;
    if (pthread_mutex_trylock(&recording)) { /* waiting could lock up a backend's own threads */
        leave_in_scratch("others", "");
        return false;
    }
    if (begin_graph(ggml_graph_nodes(cgraph), ggml_graph_n_nodes(cgraph))) return true;
    pthread_mutex_unlock(&recording);
    return false;
}

static int leave(bool recorded, int status) {
    if (recorded) pthread_mutex_unlock(&recording);
    depth--;
    return status;
}

/* With a scheduler: its eval callback, which passes on to the one that the program set. */

static own_callback *own_callback_of(void *scheduler) {
    pthread_mutex_lock(&listing);
    own_callback *own = own_callbacks;
    while (own && own->scheduler != scheduler) own = own->next;
    if (!own) {
        if (!(own = malloc(sizeof *own))) abort();
        *own = (own_callback){.next = own_callbacks, .scheduler = scheduler};
        own_callbacks = own;
    }
    pthread_mutex_unlock(&listing);
    return own;
}

static bool both_callbacks(tensor *t, bool ask, void *data) {
    own_callback *own = data;
    if (ask) {
        own->asked = own->function && own->function(t, true, own->data);
        return before_node(t) || own->asked;
    }
    after_node(t);
    return !own->asked || own->function(t, false, own->data);
}

void ggml_backend_sched_set_eval_callback(void *scheduler, eval_callback function, void *data) {
    own_callback *own = own_callback_of(scheduler);
    own->function = function;
    own->data = data;
    set_eval_callback(scheduler, function, data);
}

void ggml_backend_sched_free(void *scheduler) {
    own_callback_of(scheduler)->function = NULL; /* the next one may get its address */
    REAL(void, ggml_backend_sched_free, void *)(scheduler);
}

static int scheduled(int (*compute)(void *, void *), void *scheduler, void *cgraph) {
    const bool recorded = enter(cgraph);
    own_callback *own = own_callback_of(scheduler);
    if (recorded) set_eval_callback(scheduler, both_callbacks, own);
    const int status = compute(scheduler, cgraph);
    if (recorded) set_eval_callback(scheduler, own->function, own->data);
    return leave(recorded, status);
}

int ggml_backend_sched_graph_compute(void *scheduler, void *cgraph) {
    return scheduled(REAL(int, ggml_backend_sched_graph_compute, void *, void *), scheduler, cgraph);
}

int ggml_backend_sched_graph_compute_async(void *scheduler, void *cgraph) {
    return scheduled(REAL(int, ggml_backend_sched_graph_compute_async, void *, void *), scheduler,
                     cgraph);
}

/* Without one: the graph in pieces, since later nodes reuse the memory of earlier ones. */

static int in_pieces(compute_function compute, void *cgraph, void *argument) {
    tensor **nodes = ggml_graph_nodes(cgraph);
    const int count = ggml_graph_n_nodes(cgraph);
    for (int start = 0, at = 0; at < count; at++) {
        if (!before_node(nodes[at]) && at + 1 < count) continue;
        graph_view piece = ggml_graph_view(cgraph, start, at + 1);
        const int status = compute(&piece, argument);
        if (status) return status;
        after_node(nodes[at]);
        start = at + 1;
    }
    return 0;
}

static int on_backend(void *cgraph, void *backend) {
    return REAL(int, ggml_backend_graph_compute, void *, void *)(backend, cgraph);
}

static int by_plan(void *cgraph, void *plan) {
    return REAL(int, ggml_graph_compute, void *, void *)(cgraph, plan);
}

int ggml_backend_graph_compute(void *backend, void *cgraph) {
    if (enter(cgraph)) return leave(true, in_pieces(on_backend, cgraph, backend));
    return leave(false, on_backend(cgraph, backend));
}

int ggml_backend_graph_compute_async(void *backend, void *cgraph) {
    if (enter(cgraph)) return leave(true, in_pieces(on_backend, cgraph, backend));
    return leave(false, REAL(int, ggml_backend_graph_compute_async, void *, void *)(backend, cgraph));
}

int ggml_graph_compute(void *cgraph, void *plan) {
    if (enter(cgraph)) return leave(true, in_pieces(by_plan, cgraph, plan));
    return leave(false, by_plan(cgraph, plan));
}

int ggml_graph_compute_with_ctx(void *context, void *cgraph, int threads) {
    if (!enter(cgraph))
        return leave(false, REAL(int, ggml_graph_compute_with_ctx, void *, void *, int)(
                                context, cgraph, threads));
    /* One work buffer of our own: one for each piece would exhaust the program's context. */
    graph_plan plan = ggml_graph_plan(cgraph, threads, NULL);
    if (posix_memalign(&plan.work_data, 64, plan.work_size + 1)) abort();
    const int status = in_pieces(by_plan, cgraph, &plan);
    free(plan.work_data);
    return leave(true, status);
}

/* What llama.cpp makes of each text is left for ggml.py, which reads the same four numbers. */
int32_t llama_tokenize(const void *vocabulary, const char *text, int32_t length, int32_t *ids,
                       int32_t room, bool adds_special, bool parses_special) {
    const int32_t count = REAL(int32_t, llama_tokenize, const void *, const char *, int32_t,
                               int32_t *, int32_t, bool, bool)(vocabulary, text, length, ids, room,
                                                               adds_special, parses_special);
    const int file = count > 0 ? open_in_scratch("prompts", O_APPEND) : -1;
    if (file < 0) return count;
    int32_t head[] = {length, count, adds_special, parses_special};
    const struct iovec parts[] = {
        {head, sizeof head}, {(void *)text, (size_t)length}, {ids, (size_t)count * sizeof *ids}};
    if (writev(file, parts, 3) < 0) stop("disk-full", "");
    close(file);
    /* A prompt as long as the one that is fed in its place, so that it meets the same kernels. */
    const int32_t fed = OPTION("PROMPT_TOKENS") && adds_special ? atoi(OPTION("PROMPT_TOKENS")) : 0;
    for (int32_t at = count; at < fed && at < room; at++) ids[at] = ids[count - 1];
    return !fed ? count : fed <= room ? fed : -fed;
}

/* llama.cpp announces its warm-up, or else decodes two tokens and clears its cache. */

void llama_set_warmup(void *context, bool warmup) {
    warming_up = warmup;
    REAL(void, llama_set_warmup, void *, bool)(context, warmup);
}

void llama_memory_clear(void *memory, bool data) {
    if (run.dump && run.dump->steps == 1 && run.tokens && run.tokens <= WARM_UP_TOKENS)
        run.was_warm_up = true; /* its dumps are removed only if another graph follows */
    run.cleared = true;
    REAL(void, llama_memory_clear, void *, bool)(memory, data);
}
