/* A library that needs no relocation, and so runs wherever it is mapped. */
__attribute__((noipa)) static void HOT(void) {
    for (volatile int i = 0; i < 100000; i++) {}
}

void enter(void) {
    volatile char room[ROOM];
    HOT();
    room[0] = 0;
}
