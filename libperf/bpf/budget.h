// SPDX-License-Identifier: MIT OR GPL-2.0
// Which waits get a stack, and what each of those weighs.
//
// A wait of at least a threshold weighs its own length. A shorter one is chosen with odds of its
// length to the threshold, and then weighs the threshold. The threshold depends on neither the wait
// nor the draw, so sums have no bias.

// A threshold is this plus a tally's recent waits, times 2^(level - FULL_LEVEL).
#define LEAST_RECENT (1ULL << 26)
#define FULL_LEVEL 14
#define HIGHEST_LEVEL 30
// Recent waits count half after every 2^33 ns, or 8.6 s.
#define AGE_SHIFT 33
// The level moves by one after so many stacks, or after CALM times as long as the budget gives
// them.
#define BATCH 16
#define CALM 3
// Threads wake in crowds, so it rises only once a CPU is this many stacks or this long ahead.
#define BURST_STACKS 128
#define BURST_TIME SECOND

// The loader sets these: the mean time between a CPU's stacks, and the level with budget to spare.
const volatile u64 stack_interval = 1;
const volatile u32 lowest_level = 0;

// One thread's waits of one sort. Rare ones keep a low threshold beside frequent ones.
struct tally {
    u64 recent;
    // A wait adds its odds, and is chosen if that overflows. So errors cancel, and do not add up.
    u64 phase;
};

struct budget {
    // When its CPU last switched.
    u64 switched_at;
    u64 batch_began;
    // The stacks so far have used the budget up to this time.
    u64 spent_until;
    u32 stacks;
    // Above the lowest.
    u32 level;
};

MAP(budgets, MAP_PER_CPU_ARRAY, u32, struct budget, 1);

INLINE struct budget *current_budget(void) {
    u32 only = 0;
    return map_lookup(&budgets, &only);
}

INLINE void relax(struct budget *budget, u64 now) {
    u64 calm = CALM * BATCH * stack_interval;
    if (now - budget->batch_began <= calm)
        return;
    budget->level -= EARLIER((now - budget->batch_began) / calm, budget->level);
    budget->batch_began = now;
    budget->stacks = 0;
}

// `is_pressed` if the ring had no room for it.
INLINE void spend_stack(struct budget *budget, u64 now, int is_pressed) {
    u64 limit = now + LATER(BURST_STACKS * stack_interval, BURST_TIME);
    budget->spent_until = EARLIER(LATER(budget->spent_until, now) + stack_interval, limit);
    if (++budget->stacks < BATCH)
        return;
    int was_too_fast = now - budget->batch_began < BATCH * stack_interval;
    if (was_too_fast && (is_pressed || budget->spent_until == limit) &&
        lowest_level + budget->level < HIGHEST_LEVEL)
        budget->level++;
    budget->batch_began = now;
    budget->stacks = 0;
}

// Counts a wait, and gives its weight: 0 unless it is chosen.
INLINE u64 weigh(struct tally *tally, const struct budget *budget, u64 length) {
    u64 threshold = (LEAST_RECENT + tally->recent) >> FULL_LEVEL << (lowest_level + budget->level);
    tally->recent += length;
    if (length >= threshold)
        return length;
    u64 before = tally->phase;
    tally->phase = before + length * (~0ULL / threshold);
    return tally->phase < before ? threshold : 0;
}
