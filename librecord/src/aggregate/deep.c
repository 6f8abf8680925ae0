/* Writes its own registers and stack from below qsort and 20 recursive frames, and waits. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

extern char **environ;

__attribute__((noinline)) static void snapshot(void) {
    static ucontext_t here;
    getcontext(&here);
#ifdef __x86_64__
    greg_t *saved = here.uc_mcontext.gregs;
    long registers[] = {saved[REG_RIP], saved[REG_RSP], saved[REG_RBP], 0};
#else
    mcontext_t *saved = &here.uc_mcontext;
    long registers[] = {saved->pc, saved->sp, saved->regs[29], saved->regs[30]};
#endif
    char *top = (char *)registers[1];
    if (write(1, registers, sizeof registers) < 0 || write(1, top, (char *)environ - top) < 0) exit(1);
    close(1);
    while (read(0, registers, 1) > 0) {}
}

__attribute__((noinline, noipa)) int recurse(int depth) {
    volatile char frame[100] = {1};
    if (depth > 1) recurse(depth - 1); else snapshot();
    return frame[0];
}

static int compare(const void *a, const void *b) {
    return recurse(20);
}

int main(void) {
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof(int), compare);
    return 0;
}
