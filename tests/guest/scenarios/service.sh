# shellcheck shell=dash
step paranoid cat /proc/sys/kernel/perf_event_paranoid
echo 0 >/sys/devices/system/cpu/cpu1/online
must opcontrol --install-service
must opcontrol --start
step unit systemctl show --property=ActiveState,MainPID,NRestarts oprofiled
step status opcontrol --status
# An emulated daemon is always over its budget.
must opcontrol --cpu-budget=none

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

# The shipper's unit, as the package installs it, with a collector that takes one request.
must cp /opship/opship.service /etc/systemd/system
must cp /opship/fleet.toml /etc/oprofile
must systemd-sysusers /opship/opship-sysusers.conf
must systemctl daemon-reload
must systemctl start opship
step shipper_off systemctl show --property=ActiveState opship
{ printf 'HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n' >/reply; echo 'timeout 1 cat >>/requests; cat /reply' >/collect; }
busybox nc -ll -p 4318 -e sh /collect &
echo 'otlp = "http://127.0.0.1:4318"' >/etc/oprofile/fleet.toml
(umask 077 && echo OPROFILE_FLEET_TOKEN=t0ken >/etc/oprofile/opship.env)
must systemctl restart opship
until [ -e /var/lib/opship/opship.prom ]; do sleep 0.2; done
step shipper cat "/proc/$(systemctl show --property=MainPID --value opship)/status"
must systemctl stop opship
step shipped su stranger -c 'cat /var/lib/opship/opship.prom'
# A second request begins on the line of the first one's body, which is not text.
step requests busybox grep -a -o -E '(POST|Bearer) [ -~]*' /requests
