/* A ggml program that knows nothing of tensortui. Its argument is the way in which it computes. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cpu.h"

static bool own_callback(struct ggml_tensor *t, bool ask, void *data) {
    if (!ask) printf("%s %s\n", (const char *)data, t->name);
    return !ask || !strcmp(t->name, "sum");
}

int main(int argc, char **argv) {
    const char *way = argv[1];
    const bool plain = !strcmp(way, "context");
    struct ggml_init_params params = {1 << 22, NULL, !plain};
    struct ggml_context *ctx = ggml_init(params);
    struct ggml_tensor *x = ggml_set_name(ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 4), "x");
    ggml_set_input(x);
    /* Each node takes over the memory of the one before. */
    struct ggml_tensor *h = ggml_set_name(ggml_scale(ctx, x, 2), "twice");
    h = ggml_set_name(ggml_add_inplace(ctx, h, h), "sum");
    h = ggml_set_name(ggml_sqr_inplace(ctx, h), "square");
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, h);

    ggml_backend_t cpu = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(cpu, 1);
    ggml_backend_sched_t scheduler = NULL;
    if (!strcmp(way, "scheduler")) {
        scheduler = ggml_backend_sched_new(&cpu, NULL, 1, 2048, false, false);
        ggml_backend_sched_set_eval_callback(scheduler, own_callback, "saw");
        ggml_backend_sched_alloc_graph(scheduler, graph);
    } else if (!plain) {
        ggml_gallocr_alloc_graph(ggml_gallocr_new(ggml_backend_cpu_buffer_type()), graph);
    }
    for (int step = 0; step < 2; step++) {
        for (int at = 0; at < 4; at++) ((float *)x->data)[at] = (float)(at + step);
        struct ggml_cplan plan = ggml_graph_plan(graph, 1, NULL);
        if (scheduler) ggml_backend_sched_graph_compute(scheduler, graph);
        else if (plain) ggml_graph_compute_with_ctx(ctx, graph, 1);
        else if (!strcmp(way, "plan")) ggml_graph_compute(graph, &plan);
        else ggml_backend_graph_compute(cpu, graph);
        if (argc > 2) raise(SIGSEGV);
    }
    printf("%g\n", ((float *)h->data)[3]);
    return 0;
}
