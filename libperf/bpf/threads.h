// SPDX-License-Identifier: MIT OR GPL-2.0
// What is kept of each thread whose waits are recorded. It is freed with the thread.

#define SECOND 1000000000ULL
#define EARLIER(a, b) ((a) < (b) ? (a) : (b))
#define LATER(a, b) ((a) > (b) ? (a) : (b))

#include "budget.h"
#include "throttling.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define KERNEL_THREAD 0x200000
#define POOL_THREADS 4

// libstore/src/waits.rs has the same, and describes each.
enum state { RUNNING, QUEUED, THROTTLED, SLEEPING, RESTING, UNINTERRUPTIBLE };

// The other tallies are for sleeps, by the place at which they began.
enum { QUEUE_TALLY, UNINTERRUPTIBLE_TALLY, FIRST_SLEEP_TALLY, TALLIES = 8 };

// The place at which a thread sleeps most, by a vote in which each nanosecond has a voice.
struct home {
    u64 place;
    u64 lead;
    u64 slept;
    u64 visits;
};

struct thread {
    // When it left its CPU; 0 while it runs.
    u64 left_at;
    // A scan has reported its wait up to this time.
    u64 reported_until;
    u64 run_delay;
    // When its time on CPUs was last reported, and how much of the time since then it was off them.
    u64 counted_since;
    u64 absent;
    u32 state;
    u32 age;
    u64 throttled_time;
    struct home home;
    // The place for which it has been counted in `pools`.
    u64 pool_place;
    struct tally tallies[TALLIES];
};

struct {
    int (*type)[MAP_TASK_STORAGE];
    int (*map_flags)[NO_PREALLOCATION];
    int *key;
    struct thread *value;
} threads SECTION(".maps");

// How many threads of a process have had their home at one depth of their stacks.
MAP(pools, MAP_LRU_HASH, u64, u32, 2048);

INLINE struct thread *thread_of(struct task_struct *task) {
    return task_storage(&threads, task, 0, 0);
}

INLINE void note_leaving(struct thread *thread, struct task_struct *task, int is_preempted,
                         u64 now) {
    u32 state = task->__state;
    if (is_preempted || state == 0)
        thread->state = QUEUED;
    else if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE)
        thread->state = UNINTERRUPTIBLE;
    else
        thread->state = SLEEPING;
    thread->run_delay = HAS_FIELD(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
    thread->left_at = state == TASK_DEAD ? 0 : now;
}

INLINE struct thread *follow(struct task_struct *task) {
    struct thread *thread = task_storage(&threads, task, 0, CREATE_STORAGE);
    if (!thread)
        return 0;
    thread->counted_since = monotonic_time();
    thread->throttled_time = throttling_of(task).total;
    for (u32 index = 0; index < TALLIES; index++)
        thread->tallies[index].phase = (u64)random_bits() << 32;
    return thread;
}

// For how long it has been on a CPU since that was last reported.
INLINE u64 time_run(const struct thread *thread, u64 now) {
    u64 left_at = thread->left_at;
    u64 away = thread->absent + (left_at ? now - LATER(left_at, thread->counted_since) : 0);
    return now - thread->counted_since - EARLIER(away, now - thread->counted_since);
}

// The kernel's own threads sleep whenever they have nothing to do.
INLINE int is_idle_kernel_thread(const struct thread *thread, struct task_struct *task) {
    return thread->state == SLEEPING && task->flags & KERNEL_THREAD;
}

INLINE void age_tallies(struct thread *thread, u64 now) {
    u32 age = now >> AGE_SHIFT, halvings = EARLIER(age - thread->age, 63);
    if (halvings == 0)
        return;
    thread->age = age;
    for (u32 index = 0; index < TALLIES; index++)
        thread->tallies[index].recent >>= halvings;
}

// The stack pointer in user mode tells most places apart, and costs nothing to read.
INLINE u64 place_of(struct task_struct *task) {
    return user_registers(task)->sp;
}

INLINE struct tally *sleep_tally(struct thread *thread, u64 place) {
    u64 hash = place * 0x9E3779B97F4A7C15ULL >> 32;
    u64 index = FIRST_SLEEP_TALLY + (hash * (TALLIES - FIRST_SLEEP_TALLY) >> 32);
    OPAQUE(index);
    return &thread->tallies[index % TALLIES];
}

INLINE void note_sleep(struct home *home, u64 place, u64 length) {
    home->slept += length;
    if (place == home->place) {
        home->lead += length;
        home->visits++;
    } else if (length <= home->lead) {
        home->lead -= length;
    } else {
        *home = (struct home){place, length - home->lead, home->slept, 1};
    }
}

INLINE int has_fellows(struct thread *thread, struct task_struct *task, u64 place) {
    u64 key = (u64)task->tgid << 32 | place % SMALLEST_PAGE;
    u32 *known = map_lookup(&pools, &key);
    u32 members = known ? *known : 0;
    if (thread->pool_place != place) {
        thread->pool_place = place;
        members++;
        map_update(&pools, &key, &members, 0);
    }
    return members >= POOL_THREADS && task->signal->nr_threads > POOL_THREADS;
}

// Whether the thread has done nearly all its sleeping at this place, and is there to stay: it is a
// minute old, or one of a pool. A thread that was made for one request is neither.
INLINE int is_resting(struct thread *thread, const struct home *home, struct task_struct *task,
                      u64 place, u64 now) {
    if (place != home->place || home->lead < home->slept / 10 * 9)
        return 0;
    if (now - task->start_time > 60 * SECOND)
        return 1;
    int began_with_process = task->start_time - task->group_leader->start_time < SECOND;
    return task->pid != task->tgid && (began_with_process || home->visits > 2) &&
           has_fellows(thread, task, place);
}
