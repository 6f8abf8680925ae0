# shellcheck shell=dash
restart --event=CPU_CLK_UNHALTED:1000000
profile ratio work ratio 20
must oparchive -o /out/archive comm:work
profile kernel work kernel 100

# Reading the kernel's symbols is the slowest part of a start under emulation.
restart --no-vmlinux --event=cycles:8000000 --event=instructions:2000000 --event=r37:6000
profile together work ratio 60
step ipc opreport -l --format=json --metric=ipc=instructions/cycles

restart --event=CPU_CLK_UNHALTED:4000000 --callgraph=64
profile unwound work stacks 10
step stacks opreport --format=folded comm:work
