/* Waits of every kind. Each argument is a case, and gets a thread of that name. A thread that ends
 * prints its name and, by the kernel's own accounts, its nanoseconds of life, blocked and queued. */
#include "burn.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define CASE __attribute__((noinline, noipa))
#define AFTER_CALL __asm__ volatile("")
#define POOL 20

static long nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long queued_ns(void) {
    long running, queued;
    FILE *accounts = fopen("/proc/thread-self/schedstat", "r");
    CHECK(accounts && fscanf(accounts, "%ld %ld", &running, &queued) == 2);
    fclose(accounts);
    return queued;
}

static pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static void pin_to_first_cpu(void) {
    cpu_set_t allowed, one;
    CHECK(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed)) cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, never_released = PTHREAD_MUTEX_INITIALIZER;
static int pipe_ends[2], socket_ends[2];

BURNER(burn)

CASE void mutex(void) { pthread_mutex_lock(&held); AFTER_CALL; }
CASE void hang(void) { pthread_mutex_lock(&never_released); AFTER_CALL; }
CASE void reader(void) { char byte; CHECK(read(pipe_ends[0], &byte, 1) == 1); }
CASE void receiver(void) { char byte; CHECK(recv(socket_ends[0], &byte, 1, 0) == 1); }
CASE void naps(void) { for (int i = 0; i < 1000; i++) usleep(1000); }
CASE void blinks(void) { prctl(PR_SET_TIMERSLACK, 1); for (int i = 0; i < 20000; i++) usleep(50); }
CASE void spin(void) { pin_to_first_cpu(); burn(600); AFTER_CALL; }
CASE void spin_too(void) { pin_to_first_cpu(); burn(600); AFTER_CALL; }
CASE void mixed(void) { for (int i = 0; i < 10; i++) { burn(50); usleep(100000); } }
CASE void phases(void) { burn(300); usleep(1500000); burn(300); AFTER_CALL; }

CASE void syncer(void) {
    static char block[256 << 10];
    int file = open(getenv("SYNCED_FILE"), O_WRONLY | O_CREAT, 0600);
    for (int i = 0; i < 100; i++) CHECK(write(file, block, sizeof(block)) > 0 && fsync(file) == 0);
}

static void *idle_in_timer(void *unused) { for (;;) usleep(100000); return unused; }

static void *idle_in_epoll(void *unused) {
    struct epoll_event event;
    for (int epoll = epoll_create1(0);;) epoll_wait(epoll, &event, 1, 100);
    return unused;
}

static void *idle_in_accept(void *listener) { for (;;) accept((long)listener, NULL, NULL); return NULL; }

CASE void pools(void) {
    long listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CHECK(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
    for (int i = 0; i < POOL; i++)
        start(idle_in_timer, NULL), start(idle_in_epoll, NULL), start(idle_in_accept, (void *)listener);
}

/* More sleepers than may be read at once. */
static void *doze(void *unused) { for (;;) pause(); return unused; }
CASE void crowd(void) { for (int i = 0; i < 1000; i++) start(doze, NULL); }

static void *fidget(void *unused) { for (;;) usleep(5000); return unused; }
CASE void swarm(void) { for (int i = 0; i < 200; i++) start(fidget, NULL); usleep(3000000); }

/* Processes that live for one short wait each. */
CASE void brood(void) {
    signal(SIGCHLD, SIG_IGN);
    for (int round = 0; round < 12; round++) {
        for (int i = 0; i < 200; i++)
            if (fork() == 0) usleep(50000), _exit(0);
        usleep(100000);
    }
}

/* The thread takes over its process's ID. */
CASE void replacer(void) { usleep(200000); execlp("sleep", "sleep", "1", NULL); }

static int there[2], back[2];

static void *echo(void *unused) {
    prctl(PR_SET_NAME, "echo");
    for (char byte; read(there[0], &byte, 1) == 1;) CHECK(write(back[1], &byte, 1) == 1);
    return unused;
}

/* As many switches as a CPU can make. */
CASE void rally(void) {
    pin_to_first_cpu();
    CHECK(pipe(there) == 0 && pipe(back) == 0);
    start(echo, NULL);
    for (char byte = 0; cpu_ms() < 1000;)
        for (int i = 0; i < 100; i++) CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
}

#define ENTRY(name) {#name, name}
static const struct Case { const char *name; void (*run)(void); } cases[] = {
    ENTRY(mutex), ENTRY(hang), ENTRY(reader), ENTRY(receiver), ENTRY(naps), ENTRY(blinks), ENTRY(spin),
    ENTRY(spin_too), ENTRY(mixed), ENTRY(phases), ENTRY(syncer), ENTRY(pools), ENTRY(crowd),
    ENTRY(swarm), ENTRY(brood), ENTRY(rally), ENTRY(replacer), {NULL, NULL},
};

static void *run_case(void *argument) {
    const struct Case *chosen = argument;
    prctl(PR_SET_NAME, chosen->name);
    long queued = -queued_ns(), running = -nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    long life = -nanoseconds(CLOCK_MONOTONIC);
    chosen->run();
    life += nanoseconds(CLOCK_MONOTONIC);
    running += nanoseconds(CLOCK_THREAD_CPUTIME_ID), queued += queued_ns();
    prctl(PR_SET_NAME, "done");
    printf("%s %ld %ld %ld\n", chosen->name, life, life - running - queued, queued);
    return NULL;
}

/* With HOLD set, it ends only when the test lets it. */
int main(int count, char **names) {
    CHECK(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) == 0);
    pthread_mutex_lock(&held);
    pthread_mutex_lock(&never_released);
    long began = nanoseconds(CLOCK_MONOTONIC);
    pthread_t threads[count];
    for (int i = 1; i < count; i++) {
        const struct Case *chosen = cases;
        while (chosen->name && strcmp(chosen->name, names[i]) != 0) chosen++;
        CHECK(chosen->name);
        threads[i] = start(run_case, (void *)chosen);
    }
    usleep(600000);
    pthread_mutex_unlock(&held);
    usleep(200000);
    CHECK(write(pipe_ends[1], "", 1) == 1 && write(socket_ends[1], "", 1) == 1);
    for (int i = 1; i < count; i++)
        if (strcmp(names[i], "hang") != 0) pthread_join(threads[i], NULL);
    if (getenv("HOLD")) await_test();
    printf("main %ld 0 0\n", nanoseconds(CLOCK_MONOTONIC) - began);
}
