// SPDX-License-Identifier: MIT OR GPL-2.0
// Which waits get a stack, and what each of those weighs.
//
// A wait of at least a threshold weighs its own length. A shorter one is chosen with odds of its
// length to the threshold, and then weighs the threshold. Budgets are charged with those odds and
// not with the outcome, so no threshold depends on a draw, and sums have no bias.

// A threshold is this plus a tally's recent waits, times 2^(level - FULL_LEVEL).
#define LEAST_RECENT (1ULL << 26)
#define FULL_LEVEL 14
#define HIGHEST_LEVEL 30
// Recent waits count half after every 2^33 ns, or 8.6 s.
#define AGE_SHIFT 33
// A CPU can save up so many stacks. The level rises by one for every few that it takes beyond them.
#define SAVED_STACKS 384
#define STACKS_PER_LEVEL 8
// A process has half of each CPU's rate and savings, so that its storm leaves others their detail.
// Those whose IDs are equal modulo this share that half.
#define PROCESS_BUDGETS 64
// Waits of this length have budgets of their own. A storm of shorter ones cannot spend them.
#define LONG_WAIT (SECOND / 5)

// The loader sets these: the mean time between a budget's stacks, and the level with budget to
// spare.
const volatile u64 stack_interval = 1;
const volatile u32 lowest_level = 0;

// One thread's waits of one sort. Rare ones keep a low threshold beside frequent ones.
struct tally {
    u64 recent;
    // A wait adds its odds, and is chosen if that overflows. So errors cancel, and do not add up.
    u64 phase;
};

// Each budget is the time up to which it has been spent.
struct budgets {
    u64 of_cpu;
    u64 of_processes[PROCESS_BUDGETS];
};

struct cpu {
    u64 switched_at;
    // A storm of forks is one storm: for short waits, processes in their first second count as one.
    u64 of_newcomers;
    struct budgets for_short_waits, for_long_waits;
};

MAP(cpus, MAP_PER_CPU_ARRAY, u32, struct cpu, 1);

// The two budgets that a thread's stacks are charged to.
struct allowance {
    u64 *of_cpu, *of_process;
    u32 level;
};

INLINE struct cpu *current_cpu(void) {
    u32 only = 0;
    return map_lookup(&cpus, &only);
}

INLINE u64 end_of_savings(u64 now) {
    return now + SAVED_STACKS * stack_interval;
}

INLINE u64 levels_overspent(u64 *budget, u64 interval, u64 now) {
    *budget = LATER(*budget, now);
    u64 limit = end_of_savings(now);
    return *budget > limit ? (*budget - limit) / (STACKS_PER_LEVEL * interval) : 0;
}

INLINE struct allowance allowance_of(struct cpu *cpu, struct task_struct *task, u64 length,
                                     u64 now) {
    u64 index = (u32)task->tgid;
    OPAQUE(index);
    struct budgets *budgets = length < LONG_WAIT ? &cpu->for_short_waits : &cpu->for_long_waits;
    u64 *of_process = &budgets->of_processes[index % PROCESS_BUDGETS];
    if (length < LONG_WAIT && now - task->group_leader->start_time < SECOND)
        of_process = &cpu->of_newcomers;
    u64 level = lowest_level + levels_overspent(&budgets->of_cpu, stack_interval, now) +
                levels_overspent(of_process, 2 * stack_interval, now);
    return (struct allowance){&budgets->of_cpu, of_process, EARLIER(level, HIGHEST_LEVEL)};
}

// Counts a wait, and gives its weight: 0 unless it is chosen.
INLINE u64 weigh(struct tally *tally, struct allowance allowance, u64 length) {
    u64 threshold = (LEAST_RECENT + tally->recent) >> FULL_LEVEL << allowance.level;
    u64 odds = length < threshold ? length * (~0ULL / threshold) : ~0ULL;
    u64 cost = (odds >> 32) * stack_interval >> 32;
    *allowance.of_cpu += cost;
    *allowance.of_process += 2 * cost;
    tally->recent += length;
    if (length >= threshold)
        return length;
    u64 before = tally->phase;
    tally->phase = before + odds;
    return tally->phase < before ? threshold : 0;
}
