# shellcheck shell=dash
must opcontrol --event=CPU_CLK_UNHALTED:1000000 --start
profile ratio work ratio 20
must oparchive -o /out/archive
step symbols opreport -l --format=json image:/usr/bin/work
must opcontrol --shutdown

must opcontrol --event=cycles:8000000 --event=instructions:2000000 --event=r37:6000 --start
profile together work ratio 40
step ipc opreport -l --format=json --metric=ipc=instructions/cycles
must opcontrol --shutdown

must opcontrol --event=CPU_CLK_UNHALTED:4000000 --callgraph=64 --start
profile unwound work stacks 10
step stacks opreport --format=folded comm:work
must opcontrol --shutdown
