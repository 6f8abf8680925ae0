/* Runs each function of handwritten.S that it is given by name, as main > driver > NAME > callback. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include "burn.h"

/* It overwrites the registers by which its callers find their frames. */
__attribute__((noipa)) void callback(void) {
    __asm__ volatile("xor %%ebx, %%ebx; xor %%r13d, %%r13d; xor %%r14d, %%r14d;"
                     "mov $100000, %%ecx; 1: dec %%ecx; jnz 1b" ::: "rbx", "rcx", "r13", "r14", "cc");
}

__attribute__((noipa)) void driver(void (*function)(void (*)(void))) {
    for (long end = cpu_ms() + 200; cpu_ms() < end;)
        for (int round = 0; round < 10; round++) function(callback);
}

int main(int count, char **names) {
    for (int index = 1; index < count; index++) driver(dlsym(RTLD_DEFAULT, names[index]));
    return 0;
}
