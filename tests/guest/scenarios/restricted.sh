# shellcheck shell=dash
mkdir -m 777 /tmp/mine
cd /tmp/mine || exit
step paranoid_3 su stranger -c 'operf work ratio 1'
echo 2 >/proc/sys/kernel/perf_event_paranoid
step paranoid_2 su stranger -c 'operf -e cycles:1000000 work ratio 10 && opreport -l --format=json'
step self_test_as_user su stranger -c 'opcontrol --self-test'
cd /tmp || exit

# The stacks have 22 frames and more.
chains() { operf -d chains -g --unwind=fp -e cycles:4000000:0:0:1 work-framed stacks 2; }
echo 8 >/proc/sys/kernel/perf_event_max_stack
step cut chains
echo 127 >/proc/sys/kernel/perf_event_max_stack
step uncut chains

echo 2 >/proc/sys/kernel/kptr_restrict
step check opcontrol --check
restart --event=CPU_CLK_UNHALTED:1000000
profile hidden work kernel 100

# The kernel accepts a new limit only while it may also lower it.
echo 99 >/proc/sys/kernel/perf_cpu_time_max_percent
echo 250 >/proc/sys/kernel/perf_event_max_sample_rate
restart --event=CPU_CLK_UNHALTED:500000
profile throttled work ratio 10
# One more slow interrupt would have it lower the limit again.
must opcontrol --shutdown
# The limit holds from tick to tick. An idle CPU has none, while QEMU goes on counting its cycles.
echo 1000000 >/proc/sys/kernel/perf_event_max_sample_rate
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
restart --no-vmlinux
profile unthrottled work ratio 10
