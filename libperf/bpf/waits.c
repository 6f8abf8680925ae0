// SPDX-License-Identifier: MIT OR GPL-2.0
// Notes when each thread leaves its CPU. When it is back, its wait's length is known and its stack
// is as it was, so that is when a wait is chosen and its stack taken.
//
// `scripts/bpf` compiles it. One object serves x86_64 and aarch64.

#include "kernel.h"
#include "processes.h"

char licence[] SECTION("license") = "Dual MIT/GPL";

// The loader sets it. If it is 0, only some processes are followed, with all that they start.
const volatile u32 is_system_wide = 0;

#include "threads.h"
#include "scan.h"

// No shorter wait on the run queue is worth a look at the cgroups.
#define SHORTEST_THROTTLING 200000

// A thread was blocked, then throttled, and then behind other tasks. Each part may be empty.
// libperf/src/waits/mod.rs reads it.
struct wait {
    u64 from, woken_at, released_at, resumed_at;
    u64 blocked_weight, queued_weight;
    u64 state;
};
_Static_assert(sizeof(struct wait) == 8 * PREFACE_WORDS, "it is the record's preface");

// The records of the first have a copy of the stack. The second takes those that find it full.
MAP(rings, MAP_PERF_EVENTS, u32, u32, 0);
MAP(spare_rings, MAP_PERF_EVENTS, u32, u32, 0);
// The nanoseconds that found both full.
MAP(lost, MAP_PER_CPU_ARRAY, u32, u64, 1);

SECTION("tp_btf/task_newtask") int on_new_task(u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    struct thread *thread = is_system_wide || thread_of(current_typed_task()) ? follow(task) : 0;
    if (thread)
        note_leaving(thread, task, 1, thread->counted_since);
    return 0;
}

// One time serves for both threads, so that the switch itself counts as running, as in the kernel's
// own accounts.
SECTION("tp_btf/sched_switch") int on_switch(u64 *arguments) {
    struct task_struct *task = (void *)arguments[1];
    struct cpu *cpu = current_cpu();
    if (!cpu)
        return 0;
    cpu->switched_at = monotonic_time();
    struct thread *thread = task->pid != 0 ? thread_of(task) : 0;
    if (thread)
        note_leaving(thread, task, (u8)arguments[0], cpu->switched_at);
    return 0;
}

// Loaded only beside a clock that follows tasks, which misses some of their time.
SECTION("tp_btf/sched_process_exit") int on_exit(u64 *arguments) {
    struct thread *thread = thread_of(current_typed_task());
    if (!thread)
        return 0;
    u64 now = monotonic_time();
    struct wait run = {thread->counted_since, now, now, now, time_run(thread, now), 0, RUNNING};
    event_output(arguments, &spare_rings, CURRENT_CPU, &run, sizeof(run));
    thread->counted_since = now;
    thread->absent = 0;
    return 0;
}

INLINE void send(void *context, const struct wait *wait, struct allowance allowance) {
    struct instructions *instructions = current_instructions();
    struct scratch *all = current_scratch();
    if (!all)
        return;
    u64 copied = instructions ? copy_frames(all, instructions) : 0;
    // Older verifiers lose the bounds of a number that has been on the stack.
    OPAQUE(copied);
    u64 length = sizeof(*wait) + EARLIER(copied, sizeof(struct header) + RECORD_BYTES);
    struct wait *preface = (void *)all->record.preface;
    *preface = *wait;
    if (event_output(context, &rings, CURRENT_CPU, preface, length) == 0)
        return;
    // Savings are of no use while the ring is full.
    *allowance.of_process = LATER(*allowance.of_process, end_of_savings(wait->resumed_at));
    if (event_output(context, &spare_rings, CURRENT_CPU, preface, sizeof(*wait)) == 0)
        return;
    u32 only = 0;
    u64 *sum = map_lookup(&lost, &only);
    if (sum)
        *sum += wait->blocked_weight + wait->queued_weight;
}

INLINE int end_wait(void *context) {
    struct task_struct *task = current_typed_task();
    struct thread *thread = task->pid != 0 ? thread_of(task) : 0;
    struct cpu *cpu = current_cpu();
    if (!thread || !cpu || thread->left_at == 0)
        return 0;
    u64 now = LATER(cpu->switched_at, thread->left_at);
    u64 from = EARLIER(LATER(thread->left_at, thread->reported_until), now);
    thread->absent += now - EARLIER(LATER(thread->left_at, thread->counted_since), now);
    thread->left_at = 0;
    struct allowance allowance = allowance_of(cpu, task, now - from, now);
    age_tallies(thread, now);

    // The kernel sums each thread's time on run queues, which spares a program at each wake-up.
    u64 queued = now - from;
    if (thread->state != QUEUED) {
        u64 delay = HAS_FIELD(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
        queued = EARLIER(queued, delay - thread->run_delay);
    }
    u64 blocked = now - from - queued, place = 0;
    struct wait wait = {from, now - queued, now - queued, now, .state = thread->state};
    if (queued >= SHORTEST_THROTTLING)
        wait.released_at += throttled_part(task, &thread->throttled_time, wait.woken_at, now);
    wait.queued_weight = weigh(&thread->tallies[QUEUE_TALLY], allowance, queued);
    if (wait.state == UNINTERRUPTIBLE) {
        wait.blocked_weight = weigh(&thread->tallies[UNINTERRUPTIBLE_TALLY], allowance, blocked);
    } else if (wait.state == SLEEPING && !is_idle_kernel_thread(thread, task)) {
        place = place_of(task);
        note_sleep(&thread->home, place, blocked);
        wait.blocked_weight = weigh(sleep_tally(thread, place), allowance, blocked);
    }
    if (wait.blocked_weight == 0 && wait.queued_weight == 0)
        return 0;
    if (place != 0 && is_resting(thread, &thread->home, task, place, now))
        wait.state = RESTING;
    send(context, &wait, allowance);
    return 0;
}

// One of these two is loaded. The tracepoint dates from 2025, and also fires without a switch.
SECTION("tp_btf/sched_exit_tp") int on_resume(u64 *arguments) {
    return (u8)arguments[0] ? end_wait(arguments) : 0;
}

SECTION("kprobe") int on_resume_by_probe(void *registers) {
    return end_wait(registers);
}
