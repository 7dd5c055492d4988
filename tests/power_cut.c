// Preloaded into Skyline by tests/product/power.rs, which then plays a loss of power.
//
// Each sync of a database file leaves a copy in <file>.synced, which is all that a disk must have
// kept. With CUT_AT_WRITE=N, the process is killed in place of its Nth write.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    char link[64], path[PATH_MAX] = "", partial[PATH_MAX + 16], synced[PATH_MAX + 16];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0 || !strstr(path, "/skyline.db")) return 0;
    snprintf(partial, sizeof partial, "%s.partial", path);
    snprintf(synced, sizeof synced, "%s.synced", path);

    // It is read through the same descriptor, since closing another would drop SQLite's locks.
    char block[1 << 16];
    int copy = open(partial, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ssize_t count;
    for (off_t at = 0; (count = pread(file, block, sizeof block, at)) > 0; at += count) {
        if (write(copy, block, count) != count) abort();
    }
    if (count < 0 || close(copy) || rename(partial, synced)) abort();
    return 0;
}

int fdatasync(int file) { return fsync(file); }

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t at) {
    static atomic_long writes;
    const char *last = getenv("CUT_AT_WRITE");
    if (last && ++writes == atol(last)) kill(getpid(), SIGKILL);
    return syscall(SYS_pwrite64, file, bytes, count, at);
}

// A later file of the same name starts with nothing synced.
int unlink(const char *path) {
    char synced[PATH_MAX + 16];
    snprintf(synced, sizeof synced, "%s.synced", path);
    int outcome = unlinkat(AT_FDCWD, path, 0), cause = errno;
    unlinkat(AT_FDCWD, synced, 0);
    errno = cause;
    return outcome;
}
