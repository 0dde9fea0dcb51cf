/* Preloaded, this counts and records the calls that change one folder, and stops at a given one.
 * tests/kit/failing_disk.py drives it through the file that FAILING_DISK names, which all
 * processes share. It does not see what the C library calls from within, as fwrite() does. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { OFF, RECORD, KILL, FULL };
static struct { int fault, stop_at, count; char folder[PATH_MAX]; } *plan;
static char journal[PATH_MAX];

__attribute__((constructor)) static void start(void) {
    const char *name = getenv("FAILING_DISK");
    if (!name) return;
    snprintf(journal, sizeof journal, "%s.journal", name);
    int fd = syscall(SYS_openat, AT_FDCWD, name, O_RDWR);
    if (fd < 0) return;
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

/* Puts the absolute path of `name` in `fd`, or of `fd` itself, into `path`. */
static int watched(int fd, const char *name, char *path) {
    if (!plan || plan->fault == OFF) return 0;
    char base[PATH_MAX] = "", link[32] = "/proc/self/cwd";
    if (fd != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!(name && *name == '/') && readlink(link, base, sizeof base - 1) < 0) return 0;
    if (snprintf(path, PATH_MAX, "%s%s%s", base, *base && name ? "/" : "", name ?: "") < 0) return 0;
    size_t length = strlen(plan->folder);
    return !strncmp(path, plan->folder, length) && (!path[length] || path[length] == '/');
}

/* Counts an operation. True if it is to fail for lack of room. */
static int stopped(int needs_room) {
    int count = __atomic_add_fetch(&plan->count, 1, __ATOMIC_SEQ_CST);
    if (plan->fault == KILL && count == plan->stop_at) kill(getpid(), SIGKILL);
    if (plan->fault != FULL || count < plan->stop_at || !needs_room) return 0;
    errno = ENOSPC;
    return 1;
}

static void record(const char *kind, const char *path, long offset, const void *data, long size) {
    if (plan->fault != RECORD) return;
    char head[PATH_MAX + 80];
    int length = snprintf(head, sizeof head, "%s %ld %ld %s\n", kind, offset, size, path);
    struct iovec parts[] = {{head, length}, {(void *)data, size}};
    int fd = syscall(SYS_openat, AT_FDCWD, journal, O_WRONLY | O_APPEND | O_CLOEXEC);
    syscall(SYS_writev, fd, parts, 2);
    close(fd);
}

static int open_file(int at, const char *name, int flags, va_list rest) {
    int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
    char path[PATH_MAX];
    int counts = flags & (O_CREAT | O_TRUNC) && watched(at, name, path);
    int is_new = counts && access(path, F_OK);
    if (counts && stopped(is_new)) return -1;
    int fd = REAL(openat64)(at, name, flags, mode);
    if (counts && fd >= 0 && (is_new || flags & O_TRUNC))
        record(is_new ? "create" : "truncate", path, 0, "", 0);
    return fd;
}

#define OPEN(at) { \
    va_list rest; va_start(rest, flags); \
    int fd = open_file(at, name, flags, rest); \
    va_end(rest); return fd; }
int open(const char *name, int flags, ...) OPEN(AT_FDCWD)
int open64(const char *name, int flags, ...) OPEN(AT_FDCWD)
int openat(int at, const char *name, int flags, ...) OPEN(at)
int openat64(int at, const char *name, int flags, ...) OPEN(at)

ssize_t write(int fd, const void *data, size_t size) {
    char path[PATH_MAX];
    if (!watched(fd, NULL, path)) return REAL(write)(fd, data, size);
    /* The write that is stopped gets half way. */
    if (plan->fault != RECORD && plan->count + 1 == plan->stop_at) REAL(write)(fd, data, size / 2);
    if (stopped(1)) return -1;
    ssize_t done = REAL(write)(fd, data, size);
    if (done > 0) record("write", path, lseek(fd, 0, SEEK_CUR) - done, data, done);
    return done;
}

/* Refused, so that shutil copies with write(). */
ssize_t sendfile64(int to, int from, off64_t *offset, size_t size) {
    char path[PATH_MAX];
    if (!watched(to, NULL, path)) return REAL(sendfile64)(to, from, offset, size);
    errno = EINVAL;
    return -1;
}

#define COUNTED(kind, at, name, needs_room, data, call) { \
    char path[PATH_MAX]; \
    if (!watched(at, name, path)) return call; \
    if (stopped(needs_room)) return -1; \
    int result = call; \
    if (!result) record(kind, path, 0, data, strlen(data)); \
    return result; }

int mkdirat(int at, const char *name, mode_t mode)
    COUNTED("mkdir", at, name, access(path, F_OK), "", REAL(mkdirat)(at, name, mode))
int unlinkat(int at, const char *name, int flags)
    COUNTED("remove", at, name, 0, "", REAL(unlinkat)(at, name, flags))
int mkdir(const char *name, mode_t mode) { return mkdirat(AT_FDCWD, name, mode); }
int unlink(const char *name) { return unlinkat(AT_FDCWD, name, 0); }
int rmdir(const char *name) { return unlinkat(AT_FDCWD, name, AT_REMOVEDIR); }

int renameat(int from_at, const char *from, int at, const char *name) {
    char source[PATH_MAX] = "";
    watched(from_at, from, source);
    COUNTED("rename", at, name, 1, source, REAL(renameat)(from_at, from, at, name))
}
int rename(const char *from, const char *name) { return renameat(AT_FDCWD, from, AT_FDCWD, name); }

/* As on a FAT card. */
int linkat(int from_at, const char *from, int at, const char *name, int flags) {
    char path[PATH_MAX];
    if (!watched(at, name, path)) return REAL(linkat)(from_at, from, at, name, flags);
    errno = EPERM;
    return -1;
}
int link(const char *from, const char *name) { return linkat(AT_FDCWD, from, AT_FDCWD, name, 0); }

/* The journal stands for the disk, so nothing waits for the real one. */
int fsync(int fd) COUNTED("sync", fd, NULL, 1, "", watched(fd, NULL, path) ? 0 : REAL(fsync)(fd))
int fdatasync(int fd) { return fsync(fd); }
