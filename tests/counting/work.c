/* Work with known counts. The arguments are steps, each a word and a number, done in order. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REGION __attribute__((noinline))

static char *fresh(long pages) {
    char *memory = mmap(0, pages * 4096 + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
    return memory;
}

static void touch(long pages) {
    volatile char *memory = fresh(pages);
    for (long page = 0; page < pages; page++)
        memory[page * 4096] = 1;
}

static double cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void burn(long milliseconds) {
    for (double end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
        for (volatile int spin = 0; spin < 10000; spin++) {}
}

REGION void inner(void) { touch(3); }
REGION void outer(void) { touch(2), inner(), inner(); }
REGION void recurse(long depth) {
    touch(1);
    if (depth > 1)
        recurse(depth - 1);
}
static jmp_buf landing;
REGION void escape(void) { longjmp(landing, 1); }

static void *call_outer(void *times) {
    for (long call = 0; call < (long)times; call++)
        outer();
    return 0;
}

static void four_threads(long times) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], 0, call_outer, (void *)times);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], 0);
}

/* Succeeds only if a child can be stopped and continued, and dies of a real-time signal. */
static void signal_a_child(void) {
    int status;
    pid_t child = fork();
    if (!child)
        raise(SIGSTOP), raise(SIGRTMIN), _exit(0);
    if (waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status))
        exit(90);
    kill(child, SIGCONT);
    if (waitpid(child, &status, 0) != child || WTERMSIG(status) != SIGRTMIN)
        exit(91);
}

int main(int count, char **words) {
    for (volatile int at = 1; at + 1 < count; at += 2) {
        long n = atol(words[at + 1]);
#define STEP(name) if (!strcmp(words[at], name))
        STEP("touch") touch(n);
        STEP("burn") burn(n);
        STEP("outer") call_outer((void *)n);
        STEP("threads") four_threads(n);
        STEP("recurse") recurse(n);
        STEP("signals") signal_a_child();
        STEP("escape") if (!setjmp(landing)) escape();
        STEP("getppid") for (long call = 0; call < n; call++) getppid();
        STEP("ready") puts("ready"), fflush(stdout);
        STEP("wait") getchar();
        STEP("exit") exit(n);
        /* The remaining steps are done by n children, one after the other. */
        STEP("children") {
            while (n > 0 && fork())
                wait(0), n--;
            if (n == 0)
                return 0;
        }
    }
}
