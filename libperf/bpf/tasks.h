// SPDX-License-Identifier: MIT OR GPL-2.0
// What the kernel knows of the sampled thread.

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU
#define MOST_PID_LEVELS 8
#define FORKED_WITHOUT_EXEC 0x40

// The inode of the recorder's PID namespace, which the loader sets.
const volatile u32 pid_namespace = FIRST_PID_NAMESPACE;

// The thread's ID as the recorder sees it, or 0.
INLINE u32 thread_id(struct task_struct *task) {
    if (pid_namespace == FIRST_PID_NAMESPACE)
        return KERNEL_FIELD(task->pid);
    struct pid *pid = KERNEL_FIELD(task->thread_pid);
    u32 deepest = KERNEL_FIELD(pid->level);
    struct upid *numbers = &pid->numbers[0];
    for (u32 level = 1; level <= deepest && level < MOST_PID_LEVELS; level++) {
        struct upid *number = (void *)numbers + level * sizeof(struct upid);
        struct pid_namespace *namespace = KERNEL_FIELD(number->ns);
        if (KERNEL_FIELD(namespace->ns.inum) == pid_namespace)
            return KERNEL_FIELD(number->nr);
    }
    return 0;
}

INLINE u32 process_id(struct task_struct *task) {
    if (pid_namespace == FIRST_PID_NAMESPACE)
        return KERNEL_FIELD(task->tgid);
    return thread_id(KERNEL_FIELD(task->group_leader));
}

INLINE int runs_parents_program(struct task_struct *task) {
    struct task_struct *leader = KERNEL_FIELD(task->group_leader);
    return KERNEL_FIELD(leader->flags) & FORKED_WITHOUT_EXEC;
}

INLINE u64 thread_pointer_of(struct task_struct *task) {
    if (HAS_FIELD(task->thread.fsbase))
        return KERNEL_FIELD(task->thread.fsbase);
    return KERNEL_FIELD(task->thread.uw.tp_value);
}

INLINE u64 thread_pointer(void) {
    return thread_pointer_of(current_task());
}

// Gives the thread's stack and frame pointers in user mode. That takes Linux 5.15.
INLINE int user_pointers(u64 *stack, u64 *frame) {
    if (!HAS_HELPER(BPF_FUNC_task_pt_regs))
        return 0;
    struct pt_regs *registers = user_registers(current_typed_task());
    *stack = KERNEL_FIELD(registers->sp);
    if (HAS_FIELD(registers->bp))
        *frame = KERNEL_FIELD(registers->bp);
    else
        *frame = KERNEL_FIELD(registers->regs[29]);
    return 1;
}
