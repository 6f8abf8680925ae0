/* disguise MS NAME [held]: takes NAME as its title and command name, and burns MS in a child. */
#include "burn.h"
#include <sys/prctl.h>
#include <sys/wait.h>

BURNER(hot)

int main(int argc, char **argv) {
    long ms = atol(argv[1]);
    CHECK(prctl(PR_SET_NAME, argv[2]) == 0);
    strncpy(argv[0], argv[2], strlen(argv[0]));
    if (argc > 3) await_test();
    if (fork() == 0) hot(ms);
    else wait(NULL);
    return 0;
}
