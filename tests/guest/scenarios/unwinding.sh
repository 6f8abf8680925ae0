# shellcheck shell=dash
# stacks NAME OPERF_ARGUMENTS...: keeps the folded stacks of a command.
stacks() {
    local label=$1
    shift
    must operf -d "/tmp/$label" -g --cpu-buffer-size=500 -e cycles:4000000:0:0:1 "$@"
    step "$label" opreport --session-dir "/tmp/$label" --format=folded
}

stacks go_old goroutines-old settle leaf deep collect
stacks go_new goroutines-new settle leaf deep collect clock
must ifconfig lo up
stacks go_server goroutines-new settle serve
stacks bare work-bare stacks 5
stacks coroutine contexts coroutine
stacks throwing throwing
stacks linked --unwind=fp work-framed ratio 5
