/* Functions that use a given amount of their thread's CPU time, and so have a known profile. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifndef HOT
#define HOT hot
#endif

static inline __attribute__((always_inline)) long cpu_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#define cpu_ms() (cpu_us() / 1000)

#define BURNER(name) \
    __attribute__((noinline, noipa)) void name(long ms) { \
        for (long end = cpu_us() + ms * 1000; cpu_us() < end;) \
            for (volatile int i = 0; i < 100000; i++) {} \
    }

#define CHECK(condition) \
    do { if (!(condition)) { perror(#condition); exit(1); } } while (0)

/* Tells the test that the scene is set, and waits for it to close standard input. */
static inline void await_test(void) {
    CHECK(write(1, "\n", 1) == 1);
    for (char byte; read(0, &byte, 1) > 0;) {}
}
