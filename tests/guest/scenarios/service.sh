# shellcheck shell=dash
step paranoid cat /proc/sys/kernel/perf_event_paranoid
echo 0 >/sys/devices/system/cpu/cpu1/online
must opcontrol --install-service
must opcontrol --start
step unit systemctl show --property=ActiveState,MainPID,NRestarts oprofiled
step status opcontrol --status

# busy CPU WORK SYMBOL: works on a CPU until the profile has 20 samples of the symbol. The clock is
# real here, so how long that takes depends on the host.
busy() {
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        timeout 2 taskset -c "$1" work "$2" 1000000
        must opcontrol --dump
        opreport -l | awk -v name="$3" '$NF == name && $1 > 20 { found = 1 } END { exit !found }' && return
    done
}

profile kernel busy 0 kernel __arch_clear_user
must sed -i '/^oprofile:/ s/$/member/' /etc/group
step member su member -c 'opreport -l --format=json'
step stranger su stranger -c 'opreport -l'
step stranger_files su stranger -c 'ls /var/lib/oprofile/samples/current'
step stranger_stop su stranger -c 'opcontrol --stop'

echo 1 >/sys/devices/system/cpu/cpu1/online
must opcontrol --reset
profile first_online busy 1 ratio heavy
echo 0 >/sys/devices/system/cpu/cpu1/online
echo 1 >/sys/devices/system/cpu/cpu1/online
must opcontrol --reset
profile back_online busy 1 ratio heavy
step unit_after systemctl show --property=ActiveState,MainPID,NRestarts oprofiled
