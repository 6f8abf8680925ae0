/* Work that says who did it and when: each piece prints its PID and two times of day.
   job MS [WORD...]   takes page faults for that much CPU time; first waits, if a word is `held`
   job phases         spends a second in each of three functions
   job server         forks two workers, of which the second takes a new title and user */
#include "burn.h"
#include <sys/mman.h>
#include <sys/wait.h>

BURNER(first)
BURNER(second)
BURNER(third)

__attribute__((noinline, noipa)) void fault(long ms) {
    long size = sysconf(_SC_PAGESIZE);
    char *page = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    for (long end = cpu_ms() + ms; cpu_ms() < end;) {
        *(volatile char *)page = 1;
        madvise(page, size, MADV_DONTNEED);
        for (volatile int i = 0; i < 20000; i++) {}
    }
}

static long long time_of_day(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void run(void (*work)(long), long ms) {
    long long began = time_of_day();
    work(ms);
    dprintf(1, "%d %lld %lld\n", getpid(), began, time_of_day());
}

static void worker(char *title, int changes) {
    if (!fork()) {
        usleep(30000);
        if (changes) {
            memset(title, 0, strlen(title) + sizeof " server");
            strcpy(title, "job: idle");
            CHECK(!setuid(65534));
        }
        run(first, 400);
        _exit(0);
    }
    wait(0);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "phases")) {
        run(first, 1000);
        run(second, 1000);
        run(third, 1000);
    } else if (!strcmp(argv[1], "server")) {
        worker(argv[0], 0);
        worker(argv[0], 1);
    } else {
        if (argc > 2 && !strcmp(argv[2], "held")) await_test();
        run(fault, atol(argv[1]));
    }
    return 0;
}
