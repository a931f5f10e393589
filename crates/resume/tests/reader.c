/* reader NAME SOURCE INPUT OUTPUT: reads SOURCE in order, and obeys the lines that it knows. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t signals;

static void count(int number) { signals += number == SIGUSR1; }

static int descend(int depth) {
    volatile char frame[4096];
    frame[0] = 1;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

static void copy(const char *path, FILE *out) {
    FILE *in = fopen(path, "r");
    for (int byte; in && (byte = getc(in)) != EOF;) putc(byte, out);
    if (in) fclose(in);
}

int main(int argc, char **argv) {
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGUSR2);
    sigprocmask(SIG_BLOCK, &held, NULL);
    signal(SIGUSR1, count);
    FILE *in = fopen(argv[2], "r"), *out = fopen(argv[4], "w");
    char line[1024], *filled = memset(malloc(4 << 20), 7, 4 << 20), *id = "", *cwd = getcwd(NULL, 0);
    unsigned long sum = 0;
    setvbuf(out, NULL, _IONBF, 0);
    fprintf(out, "%s\n", getenv("GREETING"));
    while (fgets(line, sizeof line, in)) {
        if (line[0] != '#') sum = sum * 31 + strlen(strdup(line)) + line[0];
        if (!strcmp(line, "warn\n")) fputs("warning\n", stderr);
        if (!strcmp(line, "settings\n")) copy("settings", out);
        if (!strcmp(line, "input\n")) copy(argv[3], out);
        if (!strcmp(line, "id\n") && asprintf(&id, "_%s_", argv[1]) < 0) return 1;
        if (!strcmp(line, "link\n") && symlink("a", "link")) return 1;
    }
    raise(SIGUSR1);
    raise(SIGUSR2);
    pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_lock(&lock);
    filled[1 << 20]++;
    fprintf(out, "%s%s in %s: sum %lu, signals %d, depth %d, filled %d, own thread %d, clock %d\n", argv[1], id,
            cwd, sum, signals, descend(1000), filled[1 << 20] + filled[2 << 20], lock.__data.__owner == gettid(),
            time(NULL) > 0);
    return argc != 5;
}
