// SPDX-License-Identifier: MIT OR GPL-2.0
// What the programs need of the kernel's interface.

#include "basics.h"

#define SECTION(name) __attribute__((section(name), used))
// A global function is verified once, however often a loop calls it.
#define GLOBAL __attribute__((noinline))

#define ENOSPC 28
#define CURRENT_CPU 0xffffffffULL

enum {
    MAP_HASH = 1,
    MAP_ARRAY = 2,
    MAP_PERF_EVENTS = 4,
    MAP_PER_CPU_ARRAY = 6,
    MAP_LRU_HASH = 9,
    MAP_TASK_STORAGE = 29
};
enum { NO_PREALLOCATION = 1, CREATE_STORAGE = 1 };

#define MAP(name, kind, key_type, value_type, entries) \
    struct {                                           \
        int (*type)[kind];                             \
        int (*key_size)[sizeof(key_type)];             \
        int (*value_size)[sizeof(value_type)];         \
        int (*max_entries)[entries];                   \
    } name SECTION(".maps")

static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64) = (void *)2;
static long (*const map_delete)(void *map, const void *key) = (void *)3;
static u64 (*const monotonic_time)(void) = (void *)5;
static u32 (*const random_bits)(void) = (void *)7;
static u64 (*const current_pid_and_tid)(void) = (void *)14;
static long (*const event_output)(void *context, void *map, u64, void *data, u64) = (void *)25;
static struct task_struct *(*const current_task)(void) = (void *)35;
static long (*const read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const write_to_reader)(void *file, const void *data, u32 size) = (void *)127;
static long (*const kernel_stack)(struct task_struct *, void *to, u32 size, u64) = (void *)141;
static void *(*const task_storage)(void *map, struct task_struct *, void *, u64) = (void *)156;
static struct task_struct *(*const current_typed_task)(void) = (void *)158;
static struct pt_regs *(*const user_registers)(struct task_struct *) = (void *)175;

// The loader looks these fields up in the running kernel. Each architecture has only its own.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
    unsigned int inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};
struct thread_struct {
    unsigned long fsbase;
    struct {
        unsigned long tp_value;
    } uw;
};
struct sched_info {
    unsigned long long run_delay;
};
struct hrtimer {
    s64 _softexpires;
};
struct cfs_bandwidth {
    s64 period;
    u64 quota;
    struct hrtimer period_timer;
    u64 throttled_time;
};
struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};
struct cfs_rq {
    int throttle_count;
};
struct sched_entity {
    struct cfs_rq *cfs_rq;
};
struct kernfs_node {
    u64 id;
};
struct cgroup {
    struct kernfs_node *kn;
};
struct css_set {
    struct cgroup *dfl_cgrp;
};
struct signal_struct {
    int nr_threads;
};
struct task_struct {
    unsigned int __state;
    unsigned int flags;
    // Once an int, of which the first byte is enough.
    u8 on_cpu;
    int exit_state;
    int pid;
    int tgid;
    u64 start_time;
    struct sched_entity se;
    struct sched_info sched_info;
    struct task_group *sched_task_group;
    struct css_set *cgroups;
    struct signal_struct *signal;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct thread_struct thread;
};
struct pt_regs {
    unsigned long bp;
    unsigned long sp;
    unsigned long ip;
    u64 regs[31];
    u64 pc;
};
struct bpf_iter_meta {
    struct seq_file *seq;
};
struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};
#pragma clang attribute pop

enum bpf_func_id { BPF_FUNC_task_pt_regs = 175 };

#define HAS_FIELD(field) __builtin_preserve_field_info(field, 2)
#define HAS_HELPER(name) __builtin_preserve_enum_value(*(enum bpf_func_id *)name, 0)

// Zero if it cannot be read.
#define KERNEL_FIELD(field)                           \
    ({                                                \
        typeof(field) value = 0;                      \
        read_kernel(&value, sizeof(value), &(field)); \
        value;                                        \
    })
