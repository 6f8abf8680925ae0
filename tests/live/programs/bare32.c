/* A 32-bit program that needs no C library. */
__attribute__((noinline)) void before(void) {}
__attribute__((noinline)) void hot(void) {
    for (volatile int i = 0; i < 400000000; i++) {}
}
__attribute__((noinline)) void after(void) {}

void _start(void) {
    hot();
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
