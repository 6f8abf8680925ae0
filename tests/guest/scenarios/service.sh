# shellcheck shell=dash
step paranoid cat /proc/sys/kernel/perf_event_paranoid
echo 0 >/sys/devices/system/cpu/cpu1/online
must opcontrol --install-service
must opcontrol --start
step unit systemctl show --property=ActiveState,MainPID,NRestarts oprofiled
step status opcontrol --status

# Keeps a CPU busy for a few hundred of the service's samples.
busy() { timeout 3 taskset -c "$1" work "$2" 1000000 || true; }

profile kernel busy 0 kernel
must sed -i '/^oprofile:/ s/$/member/' /etc/group
step member su member -c 'opreport -l --format=json'
step stranger su stranger -c 'opreport -l'
step stranger_files su stranger -c 'ls /var/lib/oprofile/samples/current'
step stranger_stop su stranger -c 'opcontrol --stop'

echo 1 >/sys/devices/system/cpu/cpu1/online
must opcontrol --reset
profile first_online busy 1 ratio
echo 0 >/sys/devices/system/cpu/cpu1/online
echo 1 >/sys/devices/system/cpu/cpu1/online
must opcontrol --reset
profile back_online busy 1 ratio
step unit_after systemctl show --property=ActiveState,MainPID,NRestarts oprofiled
