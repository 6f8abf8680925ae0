/* ARCHIVE whole|each OFFSET...: calls the code at each offset of the archive for 300 ms, through one
   mapping of it all or through one for each. */
#include "burn.h"
#include <fcntl.h>
#include <sys/mman.h>

int main(int count, char **words) {
    int archive = open(words[1], O_RDONLY), is_whole = !strcmp(words[2], "whole");
    long page = getpagesize(), size = lseek(archive, 0, SEEK_END);
    char *whole = is_whole ? mmap(0, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, archive, 0) : 0;
    for (int at = 3; at < count; at++) {
        long offset = atol(words[at]), start = is_whole ? 0 : offset / page * page;
        char *code = whole ?: mmap(0, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, archive, start);
        CHECK(code != MAP_FAILED);
        for (long end = cpu_ms() + 300; cpu_ms() < end;) ((void (*)(void))(code + offset - start))();
    }
    return 0;
}
