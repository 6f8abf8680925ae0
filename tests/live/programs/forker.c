/* Works for half a millisecond between short children, 1,200 times, as a shell or make does. */
#include "burn.h"
#include <sched.h>
#include <sys/wait.h>

__attribute__((noinline, noipa)) void between_children(void) {
    for (long end = cpu_us() + 500; cpu_us() < end;)
        for (volatile int i = 0; i < 20000; i++) {}
}

int main(void) {
    /* The kernel swaps counters only when a child takes its parent's place on a CPU. */
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    CHECK(sched_setaffinity(0, sizeof here, &here) == 0);
    for (int child = 0; child < 1200; child++) {
        between_children();
        if (!fork()) _exit(0);
        wait(0);
    }
    return 0;
}
