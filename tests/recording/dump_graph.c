#include "ggml-backend.h"
#include "tensortui_dump.h"

static struct ggml_tensor *node(struct ggml_cgraph *graph, const char *name, struct ggml_tensor *t) {
    ggml_build_forward_expand(graph, ggml_set_name(t, name));
    return t;
}

int main(int argc, char **argv) {
    struct ggml_init_params params = {1 << 22, NULL, true};
    struct ggml_context *ctx = ggml_init(params);
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    struct ggml_tensor *x = ggml_set_name(ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 32, 2), "x");
    ggml_set_input(x);
    struct ggml_tensor *h = node(graph, "h", ggml_scale(ctx, x, 2));
    h = node(graph, "h", ggml_add(ctx, h, x));
    node(graph, "turned", ggml_transpose(ctx, h));
    node(graph, "half", ggml_cast(ctx, h, GGML_TYPE_F16));
    node(graph, "brain", ggml_cast(ctx, h, GGML_TYPE_BF16));
    node(graph, "blocks", ggml_cast(ctx, h, GGML_TYPE_Q8_0));
    node(graph, "part", ggml_view_2d(ctx, h, 3, 2, h->nb[1], sizeof(float)));

    ggml_backend_load_all();
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    ggml_backend_sched_t sched = ggml_backend_sched_new(&cpu, NULL, 1, 2048, false, false);
    tensortui_dump *dump = tensortui_open(argv[argc - 1]);
    ggml_backend_sched_set_eval_callback(sched, tensortui_ggml_callback, dump);
    ggml_backend_sched_alloc_graph(sched, graph);
    float values[64];
    for (int i = 0; i < 64; i++) values[i] = (float)i;
    ggml_backend_tensor_set(x, values, 0, sizeof values);
    ggml_backend_sched_graph_compute(sched, graph);
    return tensortui_close(dump) != 0;
}
