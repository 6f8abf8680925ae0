/* A JIT that places a counting loop, runs it, and describes it as its arguments say. */
#include "burn.h"
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>

#ifdef __x86_64__
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const uint32_t LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

static void run(char *code) {
    for (long end = cpu_ms() + 300; cpu_ms() < end;) ((void (*)(long))code)(1000000);
}

static void dump_load(int dump, char *code, const char *name, uint64_t index) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct { uint32_t kind, size; uint64_t time; uint32_t pid, tid; uint64_t vma, at, length, index; }
        record = {0, sizeof record + strlen(name) + 1 + sizeof LOOP, now.tv_sec * 1000000000 + now.tv_nsec,
                  getpid(), getpid(), (uintptr_t)code, (uintptr_t)code, sizeof LOOP, index};
    CHECK(write(dump, &record, sizeof record) > 0 && write(dump, name, strlen(name) + 1) > 0);
    CHECK(write(dump, LOOP, sizeof LOOP) > 0);
}

/* Gives each line of input to a new copy of the loop as its name, runs that, and answers. The name
   "again" goes to the last copy. Records go to `buffer`, but for that of "flushed". */
static void serve(char *code, const char *path, int dump, int buffer) {
    printf("%s\n", path);
    for (char name[64]; fflush(stdout), scanf("%63s", name) == 1; puts("done")) {
        if (strcmp(name, "again")) code += 16;
        if (dump >= 0) {
            dump_load(strcmp(name, "flushed") ? buffer : dump, code, name, (uintptr_t)code);
        } else {
            FILE *map = fopen(path, strcmp(name, "anew") ? "a" : "w");
            CHECK(map && fprintf(map, "%p %zx %s\n", code, sizeof LOOP, name) > 0 && !fclose(map));
        }
        run(code);
    }
}

/* Holds the records back until the end, as a runtime's buffer does. */
static void serve_buffered(char *code, const char *path, int dump) {
    char records[4096];
    int buffer = memfd_create("buffer", 0);
    serve(code, path, dump, buffer);
    CHECK(write(dump, records, pread(buffer, records, sizeof records, 0)) > 0);
}

int main(int argc, char **argv) {
    char path[4096];
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int at = 0; at < 4096; at += 16) memcpy(code + at, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + 4096);
    CHECK(!mprotect(code, 4096, PROT_READ | PROT_EXEC));
    sprintf(path, "/tmp/perf-%d.map", getpid());

    if (!strcmp(argv[1], "dump")) {
        sprintf(path, "%s/jit-%d.dump", argv[2], getpid());
        int dump = open(path, O_CREAT | O_RDWR, 0600);
        uint32_t header[10] = {0x4a695444, 1, sizeof header, 0, 0, getpid()};
        CHECK(write(dump, header, sizeof header) > 0);
        CHECK(mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) != MAP_FAILED);
        if (argc > 3) {
            if (!strcmp(argv[3], "buffer")) serve_buffered(code, path, dump);
            else serve(code, path, dump, dump);
            return unlink(path);
        }
        dump_load(dump, code, "first_tenant", 0);
        run(code);
        dump_load(dump, code, "second_tenant", 1);
    } else if (!strcmp(argv[1], "serve")) {
        serve(code, path, -1, -1);
        return unlink(path);
    } else if (!strcmp(argv[1], "fifo")) {
        CHECK(!mkfifo(path, 0644));
    } else {
        int is_link = !strcmp(argv[1], "link");
        FILE *map = fopen(is_link ? argv[2] : path, "w");
        CHECK(map && (!is_link || !symlink(argv[2], path)));
        fprintf(map, "not a line\n%p 0x%zx jitted loop (a b)\n%p 4 half writ", code, sizeof LOOP, code);
        fclose(map);
    }
    run(code);
    puts(path);
    return 0;
}
