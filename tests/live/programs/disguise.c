/* disguise MS NAME [held|detached]: takes NAME as its title and command name, and burns MS in a child. */
#include "burn.h"
#include <sys/prctl.h>
#include <sys/wait.h>

BURNER(hot)

int main(int argc, char **argv) {
    long ms = atol(argv[1]);
    CHECK(prctl(PR_SET_NAME, argv[2]) == 0);
    strncpy(argv[0], argv[2], strlen(argv[0]));
    const char *manner = argc > 3 ? argv[3] : "";
    if (strcmp(manner, "held") == 0) await_test();
    if (fork() == 0) hot(ms);
    else if (strcmp(manner, "detached") != 0) wait(NULL);
    return 0;
}
