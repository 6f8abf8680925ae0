/* System calls whose callers are hard to tell. The argument says which. */
#include "burn.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#define KEPT __attribute__((noipa))

#ifdef PADDED
/* It lies where the other build has its C library. */
__asm__(".text; .type never_called,@function; never_called: .cfi_startproc\n"
        ".fill 1000000,1,0x90; ret; .cfi_endproc; .size never_called,.-never_called");
#endif

/* The first calls getppid, and runs on into the second. */
void ends_in_system_call(void);
__asm__(".text; .type ends_in_system_call,@function; ends_in_system_call: .cfi_startproc\n"
        "mov $110,%eax; syscall; .cfi_endproc; .size ends_in_system_call,.-ends_in_system_call\n"
        ".type neighbour,@function; neighbour: .cfi_startproc\n"
        "ret; .cfi_endproc; .size neighbour,.-neighbour");

KEPT void ask_for_parent(void) {
    for (long end = cpu_ms() + 300; cpu_ms() < end;)
        for (int round = 0; round < 1000; round++) ends_in_system_call();
}

static void *thread_body(void *unused) { return NULL; }
static int child_body(void *unused) { return 0; }

KEPT void make_tasks(void) {
    static char stack[1 << 16];
    for (long end = cpu_ms() + 400; cpu_ms() < end;) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, thread_body, NULL) == 0);
        pthread_join(thread, NULL);
        CHECK(waitpid(clone(child_body, stack + sizeof stack, SIGCHLD, NULL), NULL, 0) > 0);
    }
}

int main(int count, char **words) {
    if (!strcmp(words[1], "last")) ask_for_parent();
    if (!strcmp(words[1], "clone")) make_tasks();
    /* This program and the one that it names run each other in turn. */
    if (!strcmp(words[1], "exec") && cpu_ms() < 600) execl(words[2], words[2], "exec", words[0], NULL);
    return 0;
}
