// SPDX-License-Identifier: MIT OR GPL-2.0
// A pass over all threads, for the waits that have not ended. libperf/src/waits/scan.rs reads it.
//
// It takes no lock. A thread that wakes in the instant of its visit may have a wait counted twice,
// and the odds of that fall as the wait grows, so the mean error is about that instant.

#define KERNEL_FRAMES 64
#define X86_REGISTERS 21
#define ARM_REGISTERS 34

enum purpose {
    // Begins to follow the processes that are listed, or all.
    FOLLOW,
    // Gives the waits, with details for the threads that are listed.
    LOOK,
    // Gives the waits up to a time. Their ends will be reported from there on.
    CUT,
    // Gives each thread's time on CPUs since the last such pass.
    COUNT
};

struct order {
    u64 purpose;
    // Only waits from before this time are wanted.
    u64 until;
};

struct unfinished {
    u32 pid, tid;
    u64 left_at, from;
    u64 stack_pointer, instruction_pointer;
    u64 cgroup;
    // With the state RUNNING, its time on CPUs from `from` until `left_at`.
    u64 time_run;
    u32 state, has_details;
};

struct details {
    u64 thread_pointer;
    // As the kernel saved them.
    u64 registers[ARM_REGISTERS];
    u64 kernel_frames[KERNEL_FRAMES];
};

struct entry {
    struct unfinished wait;
    struct details details;
};

MAP(orders, MAP_ARRAY, u32, struct order, 1);
MAP(listed, MAP_HASH, u32, u8, 4096);
MAP(entries, MAP_ARRAY, u32, struct entry, 1);

INLINE void add_details(struct details *details, struct task_struct *task) {
    details->thread_pointer = thread_pointer_of(task);
    struct pt_regs *registers = user_registers(task);
    u32 words = HAS_FIELD(registers->bp) ? X86_REGISTERS : ARM_REGISTERS;
    read_kernel(details->registers, 8 * words, registers);
    // It clears what it does not fill.
    kernel_stack(task, details->kernel_frames, sizeof(details->kernel_frames), 0);
}

INLINE void describe(struct unfinished *wait, const struct thread *thread,
                     struct task_struct *task) {
    struct pt_regs *registers = user_registers(task);
    wait->pid = process_id(task);
    wait->tid = thread_id(task);
    wait->stack_pointer = task->flags & KERNEL_THREAD ? 0 : registers->sp;
    if (HAS_FIELD(registers->ip))
        wait->instruction_pointer = KERNEL_FIELD(registers->ip);
    else
        wait->instruction_pointer = KERNEL_FIELD(registers->pc);
    wait->cgroup = HAS_FIELD(task->cgroups) ? task->cgroups->dfl_cgrp->kn->id : 0;
    wait->state = thread->state == QUEUED && is_throttled(task) ? THROTTLED : thread->state;
}

// The wait of a thread that is not running begins now.
INLINE void follow_if_wanted(struct task_struct *task, const struct order *order) {
    u32 pid = process_id(task);
    if (!is_system_wide && (order->purpose != FOLLOW || !map_lookup(&listed, &pid)))
        return;
    struct thread *thread = follow(task);
    if (thread && !KERNEL_FIELD(task->on_cpu))
        note_leaving(thread, task, 0, thread->counted_since);
}

INLINE void report_running(void *file, struct thread *thread, struct task_struct *task) {
    struct unfinished run = {.left_at = monotonic_time(), .from = thread->counted_since};
    describe(&run, thread, task);
    run.state = RUNNING;
    run.time_run = time_run(thread, run.left_at);
    if (run.time_run != 0 && write_to_reader(file, &run, sizeof(run)) == 0) {
        thread->counted_since = run.left_at;
        thread->absent = 0;
    }
}

SECTION("iter/task") int scan(struct bpf_iter__task *context) {
    u32 only = 0;
    struct task_struct *task = context->task;
    struct order *order = map_lookup(&orders, &only);
    struct entry *entry = map_lookup(&entries, &only);
    if (!task || !order || !entry || task->exit_state != 0)
        return 0;
    struct thread *thread = thread_of(task);
    if (!thread) {
        follow_if_wanted(task, order);
        return 0;
    }
    if (order->purpose == COUNT) {
        report_running(context->meta->seq, thread, task);
        return 0;
    }
    struct unfinished *wait = &entry->wait;
    wait->left_at = thread->left_at;
    wait->from = LATER(wait->left_at, thread->reported_until);
    if (wait->left_at == 0 || wait->from >= order->until || is_idle_kernel_thread(thread, task))
        return 0;
    // The kernel passes over a kprobe while it does other BPF work, so a wait's end may be missed.
    if (KERNEL_FIELD(task->on_cpu))
        return 0;

    describe(wait, thread, task);
    struct home home = thread->home;
    if (wait->state == SLEEPING) {
        note_sleep(&home, wait->stack_pointer, order->until - wait->from);
        if (is_resting(thread, &home, task, wait->stack_pointer, monotonic_time()))
            wait->state = RESTING;
    }
    wait->has_details = order->purpose == LOOK && map_lookup(&listed, &wait->tid);
    u32 length = sizeof(*wait);
    if (wait->has_details) {
        add_details(&entry->details, task);
        length = sizeof(*entry);
    }
    // If the reader's buffer is full, the thread is visited again.
    if (write_to_reader(context->meta->seq, entry, length) == 0 && order->purpose == CUT) {
        thread->reported_until = order->until;
        thread->home = home;
    }
    return 0;
}
