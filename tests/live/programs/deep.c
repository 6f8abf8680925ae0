/* Works in `leaf` below qsort and 20 recursive frames; with an argument, in a signal handler. */
#include "burn.h"
#include <signal.h>

BURNER(leaf)

__attribute__((noinline, noipa)) int recurse(int depth) {
    volatile char frame[200] = {1};
    if (depth > 1) recurse(depth - 1); else leaf(800);
    return frame[0];
}

static int compare(const void *a, const void *b) {
    return recurse(20) - 1;
}

static void handler(int signal) {
    volatile int result = recurse(20);
}

int main(int argc, char **argv) {
    int numbers[] = {2, 1};
    signal(SIGUSR1, handler);
    if (argc > 1) raise(SIGUSR1); else qsort(numbers, 2, sizeof(int), compare);
    return 0;
}
