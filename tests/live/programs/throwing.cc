// Throws through a frame with a destructor, and catches above it, for a second of CPU time.
#include <ctime>
#define KEPT extern "C" __attribute__((noipa))

static volatile long sink;

struct Guard {
    ~Guard() { sink = sink + 1; }
};

KEPT void thrower() { throw 1; }

KEPT void guarded() {
    Guard guard;
    volatile long frame[30] = {};
    thrower();
    sink = frame[0];
}

KEPT void catcher() {
    try {
        guarded();
    } catch (int) {
        sink = 0;
    }
}

int main() {
    while (std::clock() < CLOCKS_PER_SEC)
        for (int round = 0; round < 1000; round++) catcher();
}
