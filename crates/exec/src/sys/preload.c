// Runs inside compilers, so that their search for headers need not stop at every step.
//
// Only calls that carry PASS get by the watch. They are made here, and only to find that a path
// leads nowhere, which is then logged, or to resolve a path that the watch has just been shown.
// preload.rs is the other side.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The kernel ignores the upper half of a descriptor.
#define PASS (0x77617270ul << 32 | (uint32_t)AT_FDCWD)
#define SHARED_OFFSET (256 << 10)
#define LONGEST_PATH 4096
#define HUGE_PAGE (2 << 20)
#define MOST_LINKS 40
#define EXPORT(name, function) \
  extern __typeof(function) export_##name __asm__(#name) __attribute__((alias(#function)))

static struct shared {
  uint32_t lock, used, loaded, lost_variable, paths_off, filter_length;
  uint64_t filter[256];
  char work[LONGEST_PATH];
  char log[256 << 10];
} *shared;
// Without the filter every call stops anyway.
static int is_filtered;

extern void __lsan_do_leak_check(void) __attribute__((weak));

static int begins(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

static long open_watched(const char *path, int flags, int mode) {
  return syscall(SYS_openat, (long)AT_FDCWD, path, flags, mode);
}

// `way` is 's' for seccomp, or 'p' for prctl alone.
static void install_filter(char way) {
  enum { SET_MODE_FILTER = 1, MODE_FILTER = 2, SPEC_ALLOW = 4 };
  struct { unsigned short length; void *code; } program = {shared->filter_length, shared->filter};
  prctl(PR_SET_NO_NEW_PRIVS, 1ul, 0ul, 0ul, 0ul);
  // Without SPEC_ALLOW some kernels slow the process down with speculation barriers.
  is_filtered = (way == 's' && !syscall(SYS_seccomp, SET_MODE_FILTER, SPEC_ALLOW, &program)) ||
                !prctl(PR_SET_SECCOMP, (unsigned long)MODE_FILTER, &program, 0ul, 0ul);
  // The watch stops at every call until it has seen the filter at work. This one names no file.
  open_watched(NULL, O_RDONLY, 0);
}

// Takes back the variables that the watch added, so that no other program sees them.
__attribute__((constructor)) static void start(void) {
  static const char name[] = "WARPCC_PRELOAD=";
  static int started;
  if (started || !environ) return;
  started = 1;
  char **end = environ;
  while (*end) end++;
  if (end == environ || !begins(end[-1], name)) return;
  // How many were added, the way to take the filter, and a path.
  const char *value = end[-1] + strlen(name);
  int added = *value++ - '0';
  if (added < 1 || added > end - environ) return;
  end[-added] = NULL;
  int error = errno, file = open_watched(value + 1, O_RDWR | O_CLOEXEC, 0);
  void *memory = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, SHARED_OFFSET);
  close(file);
  if (memory != MAP_FAILED) {
    shared = memory;
    __atomic_fetch_add(&shared->loaded, 1, __ATOMIC_SEQ_CST);
    // The leak checker traces its own process, which the filter would not survive.
    if (*value != '-' && !__lsan_do_leak_check) install_filter(*value);
  }
  errno = error;
}

// Fails if the log is full or busy. The watch empties it at every stop.
static int append(char kind, const char *text) {
  if (__atomic_exchange_n(&shared->lock, 1, __ATOMIC_ACQUIRE)) return 0;
  size_t used = shared->used, size = strlen(text) + 1;
  int fits = used + 1 + size <= sizeof shared->log;
  if (fits) {
    shared->log[used] = kind;
    memcpy(shared->log + used + 1, text, size);
    __atomic_store_n(&shared->used, used + 1 + size, __ATOMIC_RELEASE);
  }
  __atomic_store_n(&shared->lock, 0, __ATOMIC_RELEASE);
  return fits;
}

static int is_missing(const char *path) {
  struct stat found;
  return is_filtered && path && *path && !shared->paths_off && !begins(path, shared->work) &&
         !begins(path, "/proc/") && syscall(SYS_newfstatat, PASS, path, &found, 0) &&
         errno == ENOENT && append('p', path);
}

static int open_file(const char *path, int flags, int mode) {
  int only_reads = !(flags & ~(O_NOCTTY | O_CLOEXEC | O_NONBLOCK));
  return only_reads && is_missing(path) ? -1 : open_watched(path, flags, mode);
}
EXPORT(open, open_file);
EXPORT(open64, open_file);

static int stat_file(const char *path, void *found) {
  return is_missing(path) ? -1 : syscall(SYS_newfstatat, (long)AT_FDCWD, path, found, 0);
}
EXPORT(stat, stat_file);
EXPORT(stat64, stat_file);

// What `stat` is before glibc 2.33.
static int versioned_stat(int version, const char *path, void *found) {
  (void)version;
  return stat_file(path, found);
}
EXPORT(__xstat, versioned_stat);
EXPORT(__xstat64, versioned_stat);

static char *fail(int error) {
  errno = error;
  return NULL;
}

// Puts `start` and a slash before `text`, which is moving towards the front of `buffer`.
static char *prepend(char *buffer, char *text, const char *start, size_t length) {
  if ((size_t)(text - buffer) <= length) return fail(ENAMETOOLONG);
  *--text = '/';
  return memcpy(text - length, start, length);
}

// The C library's own would stop once for each folder on the way.
static char *resolve(const char *path, char *result) {
  char buffer[3 * LONGEST_PATH], real[LONGEST_PATH], target[LONGEST_PATH];
  if (!path || !*path) return fail(path ? ENOENT : EINVAL);
  if (is_missing(path)) return NULL;
  size_t size = strlen(path) + 1, end = 0;
  if (size > LONGEST_PATH) return fail(ENAMETOOLONG);
  char *rest = memcpy(buffer + sizeof buffer - size, path, size);
  if (*path != '/') {
    if (!getcwd(real, sizeof real)) return NULL;
    rest = prepend(buffer, rest, real, strlen(real));
  }
  if (syscall(SYS_faccessat, (long)AT_FDCWD, rest, F_OK)) return NULL;
  for (int links = 0; *(rest += strspn(rest, "/"));) {
    size_t length = strcspn(rest, "/"), parent = end;
    const char *name = rest;
    rest += length;
    if (length <= 2 && !strncmp(name, "..", length)) {
      while (length == 2 && end && real[--end] != '/') {}
      continue;
    }
    if (end + length + 2 > sizeof real) return fail(ENAMETOOLONG);
    real[end++] = '/';
    memcpy(real + end, name, length);
    real[end += length] = 0;
    long read = syscall(SYS_readlinkat, PASS, real, target, sizeof target);
    if (read < 0 && errno == EINVAL) continue;
    if (read < 0) return NULL;
    if (++links > MOST_LINKS) return fail(ELOOP);
    if (!(rest = prepend(buffer, rest, target, read))) return NULL;
    end = *target == '/' ? 0 : parent;
  }
  if (!end) real[end++] = '/';
  real[end] = 0;
  return result ? memcpy(result, real, end + 1) : strdup(real);
}
EXPORT(realpath, resolve);

static char *checked_resolve(const char *path, char *result, size_t size) {
  if (size < LONGEST_PATH) abort();
  return resolve(path, result);
}
EXPORT(__realpath_chk, checked_resolve);

// gcc and cicc get most of their memory here, and not from the C library's heap.
static void *map(void *start, size_t length, int protection, int flags, int file, off_t offset) {
  long memory = syscall(SYS_mmap, start, length, (long)protection, (long)flags, (long)file, offset);
  int error = errno, kind = flags & ~MAP_NORESERVE;
  if (is_filtered && memory != -1 && length >= HUGE_PAGE && kind == (MAP_PRIVATE | MAP_ANONYMOUS))
    syscall(SYS_madvise, memory, length, (long)MADV_HUGEPAGE);
  errno = error;
  return (void *)memory;
}
EXPORT(mmap, map);
EXPORT(mmap64, map);

static char *variable(const char *name) {
  // Other libraries' constructors run before this one's.
  start();
  int error = errno;
  for (int tries = 0; shared && !append('v', name); tries++) {
    if (tries == 100) {
      shared->lost_variable = 1;
      break;
    }
    syscall(SYS_faccessat, (long)AT_FDCWD, NULL, F_OK);
  }
  errno = error;
  size_t length = strlen(name);
  for (char **entry = environ; length && entry && *entry; entry++)
    if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
  return NULL;
}
EXPORT(getenv, variable);
EXPORT(secure_getenv, variable);

// A sanitized compiler would refuse to start after another library.
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
