/* Spins under qsort, 20 recursive frames and a signal handler, and on each timer tick prints its
 * registers and stack as the kernel would sample them. Its mappings come first. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#define NOINLINE __attribute__((noinline))

static volatile int ticks, spinning;
static volatile size_t sink;
static char *stack_top;

static void tick(int signal, siginfo_t *info, void *context) {
    mcontext_t *m = &((ucontext_t *)context)->uc_mcontext;
#ifdef __x86_64__
    unsigned long r[] = {m->gregs[REG_RIP], m->gregs[REG_RSP], m->gregs[REG_RBP], 0};
#else
    unsigned long r[] = {m->pc, m->sp, m->regs[29], m->regs[30]};
#endif
    if (!spinning || ticks >= 50) return;
    printf("sample %lx %lx %lx %lx", r[0], r[1], r[2], r[3]);
    for (unsigned long *word = (void *)r[1]; (char *)word < stack_top; word++) printf(" %lx", *word);
    puts("");
    ticks++;
}

NOINLINE void handler(int signal) {
    struct timespec now;
    for (spinning = 1; ticks < 50; sink += strlen(stack_top)) clock_gettime(CLOCK_MONOTONIC, &now);
    spinning = 0;
}

NOINLINE int compare(const void *a, const void *b) { return raise(SIGUSR1) + (int)sink; }

NOINLINE void recurse(int depth) {
    int pair[] = {2, 1};
    if (depth > 1) recurse(depth - 1); else qsort(pair, 2, sizeof *pair, compare);
    sink++;
}

int main(int argc, char **argv) {
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "r"), *vdso = fopen(argv[1], "w");
    while (fgets(line, sizeof line, maps)) {
        unsigned long start, end;
        sscanf(line, "%lx-%lx", &start, &end);
        if (start == getauxval(AT_SYSINFO_EHDR)) fwrite((void *)start, 1, end - start, vdso);
        if (strstr(line, " r-xp ")) printf("map %s", line);
    }
    stack_top = (char *)argv;
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = tick, .sa_flags = SA_SIGINFO}, 0);
    signal(SIGUSR1, handler);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
    recurse(20);
    return 0;
}
