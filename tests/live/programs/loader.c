/* Ways to run code that no plain path leads to. */
#include "burn.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

static int in_memory(const char *path) {
    int memory = memfd_create(basename(path), 0), file = open(path, O_RDONLY);
    CHECK(memory >= 0 && file >= 0 && sendfile(memory, file, 0, 1 << 30) > 0 && !unlink(path));
    return memory;
}

/* Runs a library, unloads it, and prints where it was. */
static void run_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    void (*run)(long) = dlsym(library, "run");
    run(300);
    printf("%p\n", (void *)run);
    dlclose(library);
}

__attribute__((aligned(65536))) BURNER(copied)

/* Puts anonymous memory with the same content in place of a function's page. */
static void copy_over(void *function) {
    static char content[65536];
    long page = sysconf(_SC_PAGESIZE);
    memcpy(content, function, page);
    char *copy = mmap(0, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, content, page);
    CHECK(!mprotect(copy, page, PROT_READ | PROT_EXEC));
    CHECK(mremap(copy, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, function) == function);
    /* The move is silent, and a change of protection is not. */
    CHECK(!mprotect(function, page, PROT_READ | PROT_WRITE | PROT_EXEC));
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "memfd-exec")) {
        CHECK(fexecve(in_memory(argv[2]), (char *[]){"memory", "300", 0}, environ) != -1);
    } else if (!strcmp(argv[1], "memfd-dlopen")) {
        char path[32];
        sprintf(path, "/proc/self/fd/%d", in_memory(argv[2]));
        run_library(path);
    } else if (!strcmp(argv[1], "libraries")) {
        for (int i = 2; i < argc; i++) run_library(argv[i]);
    } else {
        copy_over(copied);
        await_test();
        copied(400);
    }
    return 0;
}
