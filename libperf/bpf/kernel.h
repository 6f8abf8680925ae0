// SPDX-License-Identifier: MIT OR GPL-2.0
// What the program needs of the kernel's interface, so that it builds with no headers.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef int s32;
typedef long long s64;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// A global function is verified once, however often a loop calls it.
#define GLOBAL __attribute__((noinline))
// Keeps the compiler from moving a bound check to a copy of the value.
#define OPAQUE(value) asm volatile("" : "+r"(value))

#define ENOSPC 28
#define CURRENT_CPU 0xffffffffULL

enum { MAP_HASH = 1, MAP_PERF_EVENTS = 4, MAP_PER_CPU_ARRAY = 6, MAP_LRU_HASH = 9 };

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
static u64 (*const current_pid_and_tid)(void) = (void *)14;
static long (*const event_output)(void *context, void *map, u64, void *data, u64) = (void *)25;
static struct task_struct *(*const current_task)(void) = (void *)35;
static long (*const read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, const void *from) = (void *)113;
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
struct task_struct {
    unsigned int flags;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct thread_struct thread;
};
struct pt_regs {
    unsigned long bp;
    unsigned long sp;
    u64 regs[31];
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
