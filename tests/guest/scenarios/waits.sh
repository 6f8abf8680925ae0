# shellcheck shell=dash
step tracepoint grep -c sched_exit_tp /proc/kallsyms
python3 -c '
import time
def doze():
    print(flush=True)
    time.sleep(1000)
doze()' >/tmp/ready &
while [ ! -s /tmp/ready ]; do sleep 1; done
must opcontrol --install-service
# An emulated daemon is always over its budget.
must opcontrol --start --waits --cpu-budget=none
must sh -c 'opcontrol --status | grep -x "Waits: on"'

# The first stacks wait for unwind rules, which are slow to read here.
until waits mutex >/dev/null && opcontrol --dump && opreport --waits -l >/tmp/seen 2>&1 &&
    grep -q doze /tmp/seen && grep -q 'lock .* mutex' /tmp/seen; do sleep 1; done
must opcontrol --reset

must mkdir /sys/fs/cgroup/limited
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
echo 20000 100000 >/sys/fs/cgroup/limited/cpu.max
step accounts waits mutex hang reader naps
step limited sh -c 'echo $$ >/sys/fs/cgroup/limited/cgroup.procs; exec waits spin'
step quota cat /sys/fs/cgroup/limited/cpu.stat
must opcontrol --dump
step waits opreport --idle --by=comm --format=json
step stacks opreport --idle --format=folded
step unit systemctl show --property=ActiveState,NRestarts oprofiled
