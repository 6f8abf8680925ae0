/* Stacks that begin or pass in unusual ways. The argument says which. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include "burn.h"
#define KEPT __attribute__((noipa))
#define FOR_MILLIS(millis) for (long end = cpu_ms() + (millis); cpu_ms() < end;)

static volatile long sink;

KEPT void spin(long millis) {
    FOR_MILLIS(millis) for (int round = 0; round < 200000; round++) sink++;
}

#ifdef __GLIBC__
KEPT void coroutine(void) { spin(300); sink++; }

KEPT void run_coroutine(void) {
    ucontext_t own, other;
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    other.uc_link = &own;
    makecontext(&other, coroutine, 0);
    swapcontext(&own, &other);
}
#endif

#ifdef __x86_64__
KEPT void fiber(void) { spin(200); sink++; }
KEPT void fiber_exit(void) { exit(0); }

/* Seeds a stack so that the fiber returns to the first byte of a function. */
KEPT void run_fiber(void) {
    void **top = (void **)calloc(1, 1 << 16) + 4096;
    *--top = fiber_exit;
    *--top = fiber;
    __asm__ volatile("mov %0, %%rsp; ret" : : "r"(top) : "memory");
}
#endif

KEPT void spawn(void) {
    FOR_MILLIS(400) {
        pid_t child = vfork();
        if (child == 0) _exit(0);
        waitpid(child, NULL, 0);
    }
}

/* Most pages of its frame are never touched. It goes on until the file `enough` exists. */
KEPT void *hollow(void *unused) {
    volatile char frame[20000];
    frame[0] = 1;
    while (access("enough", F_OK) != 0) spin(20);
    return (void *)(long)frame[0];
}

KEPT int compare(const void *one, const void *other) { return strcmp(one, other); }

static int touches_stack;

KEPT void touch_stack(void) {
    volatile char frame[16384];
    for (size_t at = 0; at < sizeof frame; at += 1024) frame[at] = 0;
}

KEPT void *use_library(void *unused) {
    static __thread char words[500][32];
    /* Formatting a number takes a frame with untouched pages, which cut the first stacks. */
    if (touches_stack) touch_stack();
    FOR_MILLIS(500) {
        for (int index = 0; index < 500; index++) snprintf(words[index], 32, "%g %x", index * 1.37, rand());
        qsort(words, 500, 32, compare);
        free(strdup(words[0]));
    }
    return NULL;
}

KEPT void touch_pages(size_t size) {
    FOR_MILLIS(500) {
        char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(memset(pages, 1, size), size);
    }
}

KEPT void handler(int signal) { spin(300); sink++; }

KEPT void interrupted(void) {
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    sink++;
}

KEPT void last_words(int signal) { spin(200); _exit(0); }

KEPT void call_null(void) {
    static void (*volatile null)(void);
    signal(SIGSEGV, last_words);
    null();
    sink++;
}

KEPT void in_thread(void *(*function)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

int main(int count, char **words) {
#ifdef __GLIBC__
    if (!strcmp(words[1], "coroutine")) run_coroutine();
#endif
#ifdef __x86_64__
    if (!strcmp(words[1], "fiber")) run_fiber();
#endif
    if (!strcmp(words[1], "vfork")) spawn();
    if (!strcmp(words[1], "faults")) touch_pages(1 << 20);
    if (!strcmp(words[1], "signal")) interrupted();
    if (!strcmp(words[1], "null")) call_null();
    if (!strcmp(words[1], "hollow")) in_thread(hollow);
    touches_stack = count > 2;
    if (!strcmp(words[1], "library")) use_library(NULL), in_thread(use_library);
    return 0;
}
