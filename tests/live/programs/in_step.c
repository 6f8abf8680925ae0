/* Takes 48 page faults in `most` and 16 in `rest`, over and over for so many milliseconds of CPU
   time. A period that shares a large factor with 64 sees only a few of them. */
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE = 65536, IN_MOST = 48, PAGES = 64 };

static volatile char *pages;

__attribute__((noipa)) void most(void) {
    for (int page = 0; page < IN_MOST; page++) pages[page * PAGE] = 1;
}

__attribute__((noipa)) void rest(void) {
    for (int page = IN_MOST; page < PAGES; page++) pages[page * PAGE] = 1;
}

int main(int argc, char **argv) {
    if (argc != 2) return 1;
    pages = mmap(0, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, PAGES * PAGE, MADV_NOHUGEPAGE);
    while (clock() < atol(argv[1]) * (CLOCKS_PER_SEC / 1000)) {
        most();
        rest();
        madvise((void *)pages, PAGES * PAGE, MADV_DONTNEED);
    }
    return 0;
}
