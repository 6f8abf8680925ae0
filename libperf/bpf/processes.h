// SPDX-License-Identifier: MIT OR GPL-2.0
// The processes whose frames are copied in the kernel, and the memory for that.

#include "tasks.h"
#include "walks.h"

MAP(processes, MAP_HASH, u32, struct instructions, 8192);
// The kernel never runs one program twice on one CPU, and each has a map of its own.
MAP(scratch, MAP_PER_CPU_ARRAY, u32, struct scratch, 1);

INLINE struct scratch *current_scratch(void) {
    u32 only = 0;
    return map_lookup(&scratch, &only);
}

INLINE struct instructions *current_instructions(void) {
    struct task_struct *task = current_task();
    u32 pid = process_id(task);
    struct instructions *instructions = map_lookup(&processes, &pid);
    // A child that has just been forked has no instructions of its own yet.
    if (instructions || !runs_parents_program(task))
        return instructions;
    pid = process_id(KERNEL_FIELD(task->real_parent));
    return map_lookup(&processes, &pid);
}
