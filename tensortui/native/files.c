/* Reading without Python. Whatever fails here is read again there, for the message. */

#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static bool in_nanoseconds(struct timespec time, long long *out) {
    return !__builtin_mul_overflow(time.tv_sec, 1000000000LL, out) &&
           !__builtin_add_overflow(*out, time.tv_nsec, out);
}

Status status_of(const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return (Status){0};
    Status file = {.size = status.st_size};
    file.found = in_nanoseconds(status.st_mtim, &file.modified_ns) &&
                 in_nanoseconds(status.st_ctim, &file.changed_ns);
    return file;
}

bool open_file(File *file) {
    file->descriptor = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    file->failed = file->descriptor < 0;
    return !file->failed;
}

void read_file(File *file, char *out, int64_t offset, int64_t length) {
    if (!file->failed && pread(file->descriptor, out, length, offset) == length) return;
    file->failed = true;
    memset(out, 0, length);
}

bool close_file(File *file) {
    if (file->descriptor < 0) return false;
    struct stat status;
    bool same = !fstat(file->descriptor, &status) && status.st_size == file->size &&
                status.st_mtim.tv_sec * 1000000000ULL + status.st_mtim.tv_nsec ==
                    file->modified_ns;
    close(file->descriptor);
    return same && !file->failed;
}

void move_window(Side *side, int64_t first) {
    int size = width(side->type);
    side->first = first;
    side->end = side->count - first < WINDOW / size ? side->count : first + WINDOW / size;
    read_file(&side->file, side->bytes, side->start + first * size, (side->end - first) * size);
}
