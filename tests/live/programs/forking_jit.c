/* A JIT that does as its arguments say, one after another. It names code in slots of one page.

   dump DIRECTORY   describe code in a jitdump of this process's own, not in a perf map
   file PATH p|s    map the page from this file, or from "memfd", private or shared
   name SLOT NAME   compile into the slot, and announce it
   write SLOT       compile into it silently
   run SLOT         use 300 ms there
   fork COUNT       the child takes the next COUNT arguments, and the parent those after
   go, await        let the child go on; wait for that, or for the parent's end
   remap, protect   map a new page in place of the page; make it writable and executable again
   exec             take the remaining arguments in a new program, with its page in the same place
   user ID          become this user
   give ID          give the perf map to this user
   nap, hold        sleep for 100 ms; wait for the test */
#include "burn.h"
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#ifdef __x86_64__
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const uint32_t LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif
#define ALL (PROT_READ | PROT_WRITE | PROT_EXEC)

static char *page, map[64];
static int dump = -1;

static char *slot(const char *number) {
    if (!page) page = mmap(0, 4096, ALL, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return page + 64 * atoi(number);
}

static char *compile(char *code) {
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    return code;
}

static void announce(char *code, const char *name) {
    if (dump < 0) {
        sprintf(map, "/tmp/perf-%d.map", getpid());
        int file = open(map, O_CREAT | O_WRONLY | O_APPEND, 0644);
        CHECK(dprintf(file, "%p %zx %s\n", code, sizeof LOOP, name) > 0 && !close(file));
        CHECK(dprintf(2, "%s\n", map) > 0);
        return;
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t at = (uintptr_t)code, length = 56 + strlen(name) + 1 + sizeof LOOP;
    uint64_t record[] = {length << 32, now.tv_sec * 1000000000 + now.tv_nsec, getpid(), at, at, sizeof LOOP, 0};
    CHECK(write(dump, record, sizeof record) > 0 && write(dump, name, strlen(name) + 1) > 0);
    CHECK(write(dump, LOOP, sizeof LOOP) > 0);
}

int main(int count, char **words) {
    int from_parent = -1, to_child = -1, ends[2];
    for (int at = 1; at < count;) {
        char *word = words[at++], path[4096];
        if (!strcmp(word, "dump")) {
            sprintf(path, "%s/jit-%d.dump", words[at++], getpid());
            uint32_t header[10] = {0x4a695444, 1, sizeof header, 0, 0, getpid()};
            CHECK(write(dump = open(path, O_CREAT | O_RDWR, 0600), header, sizeof header) > 0);
            CHECK(mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) != MAP_FAILED);
        } else if (!strcmp(word, "file")) {
            char *name = words[at++];
            int file = strcmp(name, "memfd") ? open(name, O_CREAT | O_RDWR, 0600) : memfd_create("arena", 0);
            /* Files of equal content would be one image. */
            CHECK(dprintf(file, "MZ %d", getpid()) > 0 && !ftruncate(file, 8192));
            page = mmap(0, 4096, ALL, *words[at++] == 's' ? MAP_SHARED : MAP_PRIVATE, file, 4096);
            CHECK(page != MAP_FAILED);
        } else if (!strcmp(word, "name")) {
            announce(compile(slot(words[at])), words[at + 1]);
            at += 2;
        } else if (!strcmp(word, "write")) {
            compile(slot(words[at++]));
        } else if (!strcmp(word, "run")) {
            char *code = slot(words[at++]);
            for (long end = cpu_ms() + 300; cpu_ms() < end;) ((void (*)(long))code)(1000000);
        } else if (!strcmp(word, "fork")) {
            int taken = atoi(words[at++]);
            CHECK(!pipe(ends));
            int is_parent = fork() != 0;
            close(ends[!is_parent]);
            if (is_parent) at += taken, to_child = ends[1];
            else count = at + taken, from_parent = ends[0];
        } else if (!strcmp(word, "go")) {
            close(to_child);
            wait(0);
        } else if (!strcmp(word, "await")) {
            CHECK(!read(from_parent, path, 1));
        } else if (!strcmp(word, "remap")) {
            if (getenv("PAGE")) CHECK(sscanf(getenv("PAGE"), "%p", &page) == 1);
            CHECK(mmap(page, 4096, ALL, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
        } else if (!strcmp(word, "protect")) {
            CHECK(!mprotect(page, 4096, PROT_READ | PROT_WRITE) && !mprotect(page, 4096, ALL));
        } else if (!strcmp(word, "exec")) {
            sprintf(path, "%p", page);
            words[at - 1] = "remap", words[at - 2] = words[0], words[count] = 0;
            CHECK(!setenv("PAGE", path, 1) && !execv(words[0], words + at - 2));
        } else if (!strcmp(word, "user")) {
            CHECK(!setuid(atoi(words[at++])));
        } else if (!strcmp(word, "give")) {
            CHECK(!chown(map, atoi(words[at++]), -1));
        } else if (!strcmp(word, "nap")) {
            usleep(100000);
        } else {
            CHECK(!strcmp(word, "hold"));
            await_test();
        }
    }
    return 0;
}
