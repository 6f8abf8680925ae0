/* A JIT for x86_64 whose function keeps no frame pointer: main > enter > generated > inside.
 *   sealed:  the code is made read-only, and has no dump
 *   dump:    it stays writable, and a jitdump has its unwind rules
 *   counter: the same, with the CPU's counter for the dump's times */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <x86intrin.h>
#include "burn.h"

static volatile long sink;
static int dump, uses_counter;

__attribute__((noipa)) void inside(void) {
    for (int round = 0; round < 200000; round++) sink++;
}

__attribute__((noipa)) void enter(void (*generated)(void (*)(void))) {
    for (long end = cpu_ms() + 300; cpu_ms() < end;) generated(inside);
}

static void record(uint32_t kind, const void *body, uint32_t size) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t time = uses_counter ? __rdtsc() : now.tv_sec * 1000000000ull + now.tv_nsec;
    struct { uint32_t kind, size; uint64_t time; } prefix = {kind, 16 + size, time};
    sink += write(dump, &prefix, 16) + write(dump, body, size);
}

/* sub $frame, %rsp; call *%rdi; add $frame, %rsp; ret */
static void compile(unsigned char *at, const char *name, unsigned char frame) {
    const unsigned char code[] = {0x48, 0x83, 0xec, frame, 0xff, 0xd7, 0x48, 0x83, 0xc4, frame, 0xc3};
    memcpy(at, code, sizeof code);
    if (!dump) return;
    struct { uint64_t size, index_size, mapped; unsigned char eh_frame[48]; } rules = {48, 0, 0, {
        20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
        20, 0, 0, 0, 28, 0, 0, 0, 0xd0, 0xff, 0xff, 0xff, sizeof code, 0, 0, 0, 0,
        0x44, 0x0e, frame + 8, 0x46, 0x0e, 8, 0}};
    record(4, &rules, sizeof rules);
    struct { uint32_t pid, tid; uint64_t address[2], size, index; char rest[64]; } load = {
        getpid(), getpid(), {(uint64_t)at, (uint64_t)at}, sizeof code, frame};
    memcpy(stpcpy(load.rest, name) + 1, code, sizeof code);
    record(0, &load, 40 + strlen(name) + 1 + sizeof code);
}

int main(int count, char **words) {
    int is_sealed = !strcmp(words[1], "sealed");
    uses_counter = !strcmp(words[1], "counter");
    if (!is_sealed) {
        char path[32];
        sprintf(path, "jit-%d.dump", getpid());
        dump = open(path, O_RDWR | O_CREAT, 0600);
        uint32_t header[10] = {0x4a695444, 1, 40, 62, 0, getpid(), 0, 0, uses_counter};
        sink += write(dump, header, sizeof header);
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
    }
    int writable = PROT_READ | PROT_WRITE | (is_sealed ? 0 : PROT_EXEC);
    unsigned char *arena = mmap(NULL, 4096, writable, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* After an odd number of zeros. */
    compile(arena + 17, "first", 8);
    if (is_sealed) mprotect(arena, 4096, PROT_READ | PROT_EXEC);
    enter((void *)(arena + 17));
    /* The profiler needs the process for sealed code, and a dump's function for its old rules. */
    sleep(2);
    if (is_sealed) mprotect(arena, 4096, writable);
    compile(arena + 17, "second", 40);
    if (is_sealed) mprotect(arena, 4096, PROT_READ | PROT_EXEC);
    enter((void *)(arena + 17));
    sleep(2 * is_sealed);
    return 0;
}
