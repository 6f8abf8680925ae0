# shellcheck shell=dash
step release uname -r
mkfifo /tmp/go
su stranger -c 'exec python3 /turns.py 1000' 0<>/tmp/go >/tmp/ready &
while [ ! -s /tmp/ready ]; do sleep 1; done
must opcontrol --install-service
# An emulated daemon is always over its budget.
must opcontrol --start --cpu-budget=none
step check opcontrol --check

# The first stacks wait for the unwind rules of Python, which are slow to read here.
echo >/tmp/go
until opcontrol --dump && opreport -l --frames=runtime 2>/dev/null | grep -q Worker.light; do sleep 1; done
must opcontrol --reset
until opcontrol --dump && [ "$(opreport --format=folded comm:busy 2>/dev/null | awk '{ n += $NF } END { print n + 0 }')" -gt 600 ]; do
    sleep 3
done
step stacks opreport --format=folded -g comm:busy
step unit systemctl show --property=ActiveState,NRestarts oprofiled
