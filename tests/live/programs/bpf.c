/* Loads a BPF program called `live_test`, runs it for a while, and unloads it. */
#include "burn.h"
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/syscall.h>

int main(void) {
    static struct bpf_insn code[2000];
    code[0] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1};
    for (int i = 1; i < 1999; i++) code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    code[1999] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    static union bpf_attr load, run;
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insns = (uintptr_t)code;
    load.insn_cnt = 2000;
    load.license = (uintptr_t)"MIT";
    strcpy(load.prog_name, "live_test");
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    CHECK(program >= 0);
    char packet[64] = {0};
    run.test.prog_fd = program;
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof packet;
    run.test.repeat = 10000;
    while (cpu_ms() < 400) CHECK(!syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run));
    return 0;
}
