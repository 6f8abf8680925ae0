/* Ways to make processes and threads. The work is done in `worker`, or by the program argv[2]. */
#include "burn.h"
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

BURNER(worker)

static char **arguments;

static void *become(void *ms) {
    execl(arguments[2], arguments[2], (char *)ms, (char *)0);
    _exit(1);
}

static void *work_when_told(void *unused) {
    await_test();
    worker(300);
    return unused;
}

static void *work(void *unused) {
    worker(300);
    return unused;
}

/* Runs the program, as process `pid` unless that is 0. */
static pid_t run_as(pid_t pid, char *ms) {
    struct clone_args with = {.exit_signal = SIGCHLD, .set_tid = pid ? (size_t)&pid : 0, .set_tid_size = !!pid};
    pid_t child = syscall(SYS_clone3, &with, sizeof with);
    if (!child) become(ms);
    CHECK(child > 0 && waitpid(child, 0, 0) == child);
    return child;
}

int main(int argc, char **argv) {
    pthread_t thread;
    arguments = argv;
    if (!strcmp(argv[1], "orphan")) {
        if (!fork()) worker(300);
    } else if (!strcmp(argv[1], "vfork")) {
        if (!vfork()) become("300");
        wait(0);
    } else if (!strcmp(argv[1], "thread-exec")) {
        pthread_create(&thread, 0, become, "300");
        pause();
    } else if (!strcmp(argv[1], "leader-exits")) {
        pthread_create(&thread, 0, work_when_told, 0);
        pthread_exit(0);
    } else if (!strcmp(argv[1], "threads")) {
        pthread_create(&thread, 0, work, 0);
        if (!fork()) _exit(work(0) != 0);
        pthread_join(thread, 0);
        wait(0);
    } else if (!strcmp(argv[1], "same-pid")) {
        pid_t pid = run_as(0, "300");
        argv[2] = argv[3];
        run_as(pid, "300");
    } else {
        /* Short runs, so many or until standard input closes; then their CPU time in ms. */
        fcntl(0, F_SETFL, O_NONBLOCK);
        char byte;
        for (int run = 0; argc > 3 ? run < atoi(argv[3]) : read(0, &byte, 1) != 0; run++) run_as(0, "3");
        struct rusage used;
        getrusage(RUSAGE_CHILDREN, &used);
        printf("%ld\n", (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000
            + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1000);
    }
    return 0;
}
