/* mappings anonymous|file N: makes N executable mappings as fast as it can, each below the last,
   and then runs `hot` for 300 ms. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline, noipa)) void hot(void) {
    for (clock_t end = clock() + 3 * CLOCKS_PER_SEC / 10; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}

int main(int argc, char **argv) {
    if (argc < 3) return 1;
    long count = atol(argv[2]), page = sysconf(_SC_PAGESIZE);
    int file = strcmp(argv[1], "file") == 0 ? open(argv[0], O_RDONLY) : -1;
    int flags = MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0);
    for (long index = 0; index < count; index++) {
        /* Neighbours that differ are not merged. */
        int access = PROT_READ | PROT_EXEC | (index % 2 ? PROT_WRITE : 0);
        if (mmap(0, page, access, flags, file, 0) == MAP_FAILED) return 1;
    }
    hot();
    return 0;
}
