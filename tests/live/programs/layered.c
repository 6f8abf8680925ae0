/* Spends its time in a private function, three calls deep, among others that never run. */
#include "burn.h"

#define EIGHT(name) BURNER(name##0) BURNER(name##1) BURNER(name##2) BURNER(name##3) \
                    BURNER(name##4) BURNER(name##5) BURNER(name##6) BURNER(name##7)
#define MANY(name) EIGHT(name##a) EIGHT(name##b) EIGHT(name##c) EIGHT(name##d) EIGHT(name##e)

/* SWAPPED gives a build of the same size, with other code in each place. */
#ifndef SWAPPED
MANY(never_before)
#endif
static BURNER(HOT)
#ifdef SWAPPED
MANY(never_before)
#endif
MANY(never_after)

__attribute__((noipa)) static void inner(long ms) {
    volatile char room[200];
#if defined OPAQUE && defined __x86_64__
    /* A frame whose size only its rules tell. */
    static volatile long more = 64;
    register long size __asm__("rbx") = more;
    __asm__ volatile("sub %0, %%rsp\n.cfi_adjust_cfa_offset 64" : "+r"(size) :: "memory");
    HOT(ms);
    __asm__ volatile("add %0, %%rsp\n.cfi_adjust_cfa_offset -64" : "+r"(size) :: "memory");
#else
    HOT(ms);
#endif
    room[0] = 0;
}

__attribute__((noipa)) static void outer(long ms) {
    inner(ms);
    __asm__ volatile("");
}

int main(int count, char **words) {
    outer(atol(words[1]));
    return 0;
}
