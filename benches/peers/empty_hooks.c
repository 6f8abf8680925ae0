// Programs that do nothing, at the two tracepoints that waits need: the floor of their cost.

#define SECTION(name) __attribute__((section(name), used))

char licence[] SECTION("license") = "Dual MIT/GPL";

SECTION("tp_btf/sched_switch") int sched_switch(void) {
    return 0;
}

SECTION("tp_btf/sched_exit_tp") int sched_exit_tp(void) {
    return 0;
}
