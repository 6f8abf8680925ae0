/* A library whose `run` spends its time in HOT, or with -DHIDDEN in a local function behind it. */
#include "burn.h"

BURNER(HOT)
static BURNER(hidden)

void run(long ms) {
#ifdef HIDDEN
    hidden(ms);
#else
    HOT(ms);
#endif
}

#ifdef ALIASES
#define TEXT(name) #name
#define ALIAS_OF(name) __attribute__((alias(TEXT(name))))
void __internal_name(long) ALIAS_OF(HOT);
void a_weak_name(long) __attribute__((weak)) ALIAS_OF(HOT);
#endif

void nothing(void) {}
