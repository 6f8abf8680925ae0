// SPDX-License-Identifier: MIT OR GPL-2.0
// Runs when a sampled counter overflows. If the thread is in a process that the recorder has given
// instructions for, it writes that runtime's frames to the ring, just ahead of the sample.
//
// `scripts/bpf` compiles it. One object serves x86_64 and aarch64.

#include "kernel.h"
#include "record.h"
#include "tasks.h"
#include "python.h"
#include "v8.h"

char licence[] SECTION("license") = "Dual MIT/GPL";

enum runtime { PYTHON = 1, V8 };
enum { DROP_SAMPLE, KEEP_SAMPLE };

struct instructions {
    u32 serial;
    u16 runtime;
    // So many frames are wanted.
    u16 depth;
    union {
        struct python_layout python;
        struct v8_layout v8;
        u8 bytes[248];
    } layout;
};

// Too large for the program's stack. The kernel never runs two of these programs on one CPU.
struct scratch {
    union {
        struct python_walk python;
        struct v8_walk v8;
    } walk;
    struct record record;
};

MAP(processes, MAP_HASH, u32, struct instructions, 8192);
MAP(scratch, MAP_PER_CPU_ARRAY, u32, struct scratch, 1);
MAP(rings, MAP_PERF_EVENTS, u32, u32, 0);

INLINE struct scratch *current_scratch(void) {
    u32 only = 0;
    return map_lookup(&scratch, &only);
}

INLINE struct python_walk *python_walk(void) {
    return (void *)current_scratch();
}

INLINE struct v8_walk *v8_walk(void) {
    return (void *)current_scratch();
}

INLINE struct record *current_record(void) {
    struct scratch *all = current_scratch();
    return all ? &all->record : 0;
}

SECTION("perf_event") int capture(void *context) {
    struct task_struct *task = current_task();
    u32 pid = process_id(task);
    struct instructions *instructions = map_lookup(&processes, &pid);
    // A child that has just been forked has no instructions of its own yet.
    if (!instructions && runs_parents_program(task)) {
        pid = process_id(KERNEL_FIELD(task->real_parent));
        instructions = map_lookup(&processes, &pid);
    }
    struct scratch *all = current_scratch();
    if (!instructions || !all)
        return KEEP_SAMPLE;

    struct record *record = &all->record;
    record->length = record->last_file = 0;
    record->header = (struct header){.serial = instructions->serial, .status = TORN};
    if (instructions->runtime == PYTHON) {
        all->walk.python.layout = instructions->layout.python;
        record->header.status = walk_python(instructions->depth);
    } else if (instructions->runtime == V8) {
        all->walk.v8.layout = instructions->layout.v8;
        record->header.status = walk_v8(instructions->depth);
    }

    u64 length = record->length;
    if (length > RECORD_BYTES)
        return KEEP_SAMPLE;
    long outcome =
        event_output(context, &rings, CURRENT_CPU, &record->header, sizeof(struct header) + length);
    // The ring has counted one loss, and would count another for the sample.
    return outcome == -ENOSPC ? DROP_SAMPLE : KEEP_SAMPLE;
}
