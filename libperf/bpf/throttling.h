// SPDX-License-Identifier: MIT OR GPL-2.0
// Telling the time that a cgroup's CPU quota held a thread back from its time behind other tasks.

#define DEEPEST_GROUP 16
#define NO_QUOTA (~0ULL)

struct throttling {
    // For how long the thread's groups have been throttled, summed over CPUs.
    u64 total;
    // When one of them last got new quota, which is what ends throttling.
    u64 refilled_at;
};

INLINE struct throttling throttling_of(struct task_struct *task) {
    struct throttling found = {};
    if (!HAS_FIELD(task->sched_task_group) || !HAS_FIELD(((struct task_group *)0)->cfs_bandwidth))
        return found;
    struct task_group *group = task->sched_task_group;
    for (u32 depth = 0; group && depth < DEEPEST_GROUP; depth++, group = group->parent) {
        if (group->cfs_bandwidth.quota == NO_QUOTA)
            continue;
        u64 refill = group->cfs_bandwidth.period_timer._softexpires - group->cfs_bandwidth.period;
        found.total += group->cfs_bandwidth.throttled_time;
        found.refilled_at = LATER(found.refilled_at, refill);
    }
    return found;
}

// How much of a wait on the run queue, from `queued_at` until `now`, was throttling. `known` is the
// total from before the wait, and is brought up to date.
INLINE u64 throttled_part(struct task_struct *task, u64 *known, u64 queued_at, u64 now) {
    struct throttling found = throttling_of(task);
    u64 grown = found.total > *known ? found.total - *known : 0;
    u64 released_at = EARLIER(found.refilled_at, now);
    *known = found.total;
    return released_at > queued_at ? EARLIER(released_at - queued_at, grown) : 0;
}

INLINE int is_throttled(struct task_struct *task) {
    return HAS_FIELD(task->se.cfs_rq) && HAS_FIELD(((struct cfs_rq *)0)->throttle_count) &&
           task->se.cfs_rq->throttle_count > 0;
}
