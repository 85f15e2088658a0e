#include "tensortui_dump.h"

/* Usage: FOLDER COUNT [close]. Dumps the first COUNT tensors of a run. */
int main(int argc, char **argv) {
    const char *names[] = {"embed", "attention", "mlp", "norm", "logits"};
    const float values[] = {3, 1, 4, 1, 5, 9, 2, 6};
    tensortui_dump *dump = tensortui_open(argv[1]);
    int at;
    for (at = 0; at < atoi(argv[2]); at++) {
        const int64_t shape[] = {at < 4 ? 4 : 3};
        tensortui_dump_f32(dump, names[at], values + at, 1, shape);
    }
    if (argc > 3) return tensortui_close(dump);
    _Exit(1);
}
