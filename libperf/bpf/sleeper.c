// SPDX-License-Identifier: MIT OR GPL-2.0
// The same walks as native code, for a thread that sleeps and so runs no BPF program. The kernel's
// verifier has shown that they stay within their scratch memory, whatever they read.
//
// libperf's build script compiles it, and libperf/src/waits/frames.rs calls it.

#include "basics.h"

struct sleeper {
    u64 thread_pointer, stack_pointer, frame_pointer;
    void *memory;
    // Gives 0 if it has filled `to`.
    long (*read)(void *memory, void *to, u32 size, u64 from);
};

static _Thread_local const struct sleeper *sleeper;
static _Thread_local struct scratch *scratch;

#define GLOBAL static
// Nothing is kept from one walk to the next.
#define MAP(name, ...) static char name

INLINE void *map_lookup(void *map, const void *key) {
    (void)map, (void)key;
    return 0;
}

INLINE void map_update(void *map, const void *key, const void *value, u64 flags) {
    (void)map, (void)key, (void)value, (void)flags;
}

INLINE void map_delete(void *map, const void *key) {
    (void)map, (void)key;
}

INLINE u64 current_pid_and_tid(void) {
    return 0;
}

INLINE long read_user(void *to, u32 size, u64 from) {
    return sleeper->read(sleeper->memory, to, size, from);
}

INLINE u64 thread_pointer(void) {
    return sleeper->thread_pointer;
}

INLINE int user_pointers(u64 *stack, u64 *frame) {
    *stack = sleeper->stack_pointer;
    *frame = sleeper->frame_pointer;
    return 1;
}

#include "walks.h"

INLINE struct scratch *current_scratch(void) {
    return scratch;
}

// Writes a record to `out` if it fits in `room`, and gives its length.
u64 oprofile_copy_sleepers_frames(const struct sleeper *thread, const void *instructions, u8 *out,
                                  u64 room) {
    struct scratch memory = {0};
    struct instructions aligned;
    __builtin_memcpy(&aligned, instructions, sizeof(aligned));
    sleeper = thread;
    scratch = &memory;
    u64 length = copy_frames(&memory, &aligned);
    scratch = 0;
    if (length > room)
        return 0;
    __builtin_memcpy(out, (u8 *)&memory.record + __builtin_offsetof(struct record, header), length);
    return length;
}
