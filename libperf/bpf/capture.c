// SPDX-License-Identifier: MIT OR GPL-2.0
// Runs when a sampled counter overflows. If the thread is in a process that the recorder has given
// instructions for, it writes that runtime's frames to the ring, just ahead of the sample.
//
// `scripts/bpf` compiles it. One object serves x86_64 and aarch64.

#include "kernel.h"
#include "processes.h"

char licence[] SECTION("license") = "Dual MIT/GPL";

enum { DROP_SAMPLE, KEEP_SAMPLE };

MAP(rings, MAP_PERF_EVENTS, u32, u32, 0);

SECTION("perf_event") int capture(void *context) {
    struct instructions *instructions = current_instructions();
    struct scratch *all = current_scratch();
    if (!instructions || !all)
        return KEEP_SAMPLE;
    u64 length = copy_frames(all, instructions);
    if (length == 0)
        return KEEP_SAMPLE;
    long outcome = event_output(context, &rings, CURRENT_CPU, &all->record.header, length);
    // The ring has counted one loss, and would count another for the sample.
    return outcome == -ENOSPC ? DROP_SAMPLE : KEEP_SAMPLE;
}
