#include "tensortui_dump.h"

int main(int argc, char **argv) {
    const float values[] = {0, 1, 2, 3, 4, 5};
    const int32_t ids[] = {16777217, -1};
    const int64_t shape[] = {2, 3}, empty[] = {0, 3};
    tensortui_dump *dump = tensortui_open(argv[1]);
    tensortui_filter(dump, argc > 2 ? argv[2] : NULL);
    tensortui_step(dump, ids, 2);
    tensortui_dump_f32(dump, "x", values, 2, shape);
    tensortui_dump_i32(dump, "ids", ids, 1, shape);
    tensortui_dump_f32(dump, "x", values + 1, 0, NULL);
    tensortui_step(dump, NULL, 0);
    tensortui_dump_f32(dump, "x", values + 2, 0, NULL);
    tensortui_dump_f32(dump, "x__3", values + 3, 0, NULL);
    tensortui_dump_f32(dump, "../up\nand/away", NULL, 2, empty);
    return !dump || tensortui_close(dump) != 0;
}
