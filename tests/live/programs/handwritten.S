/* Functions for x86_64 with the frames that assembly has. Each spins, and then calls its argument.
 * With RULES_IN, the rules that some have go to that section. */
#ifdef RULES_IN
    .cfi_sections RULES_IN
#endif
#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name:
#define END(name) .size name, . - name
#define SPIN mov $100000, %ecx; 9: dec %ecx; jnz 9b
    .text

/* These have no rules. */

FUNCTION(zeroes_fp)
    push %rbp
    xor %ebp, %ebp
    SPIN
    call *%rdi
    pop %rbp
    ret
END(zeroes_fp)

FUNCTION(aligns_by_slot)
    push %rbp
    mov %rsp, %rax
    and $-64, %rsp
    sub $128, %rsp
    mov %rax, 72(%rsp)
    mov %rdi, %rbp
    xor %eax, %eax
    SPIN
    call *%rbp
    mov 72(%rsp), %rsp
    pop %rbp
    ret
END(aligns_by_slot)

FUNCTION(aligns_by_register)
    sub $24, %rsp
    mov %r13, 8(%rsp)
    mov %rsp, %r13
    sub $256, %rsp
    and $-256, %rsp
    SPIN
    call *%rdi
    mov %r13, %rsp
    mov 8(%rsp), %r13
    add $24, %rsp
    ret
END(aligns_by_register)

FUNCTION(dispatches)
    push %rbx
    push %r12
    push %r13
    lea 1f(%rip), %rax
    add $(2f - 1f), %rax
    jmp *%rax
1:  ud2
2:  SPIN
    call *%rdi
    pop %r13
    pop %r12
    pop %rbx
    ret
END(dispatches)

/* Like an interpreter's, its blocks jump from one to the next by a table. */
FUNCTION(threads_code)
    push %rbx
    mov %rdi, %rbx
    jmp *handlers(%rip)
leave_it:
    pop %rbx
    ret
spin_it:
    SPIN
    jmp *handlers + 8(%rip)
    .p2align 4
call_it:
    call *%rbx
    jmp *handlers + 16(%rip)
END(threads_code)

/* Its work is in a part with a symbol of its own, beyond a function with rules. */
FUNCTION(has_cold_part.cold)
    SPIN
    jmp 1f
END(has_cold_part.cold)

FUNCTION(in_between)
    .cfi_startproc
    ret
    .cfi_endproc
END(in_between)

FUNCTION(has_cold_part)
    push %rbx
    test %rdi, %rdi
    jnz has_cold_part.cold
1:  SPIN
    call *%rdi
    pop %rbx
    ret
END(has_cold_part)

/* Its instructions do not tell the size of its frame, and the frame pointer skips its caller. */
FUNCTION(unprovable)
    push %rbx
    mov sixty_four(%rip), %rbx
    sub %rbx, %rsp
    SPIN
    call *%rdi
    add %rbx, %rsp
    pop %rbx
    ret
END(unprovable)

/* These have rules. */

FUNCTION(says_nothing)
    .cfi_startproc
    push $0
    push %rdi
    push %rdi
    SPIN
    call *%rdi
    add $24, %rsp
    ret
    .cfi_endproc
END(says_nothing)

/* Only its rules tell the size of its frame. */
FUNCTION(only_described)
    .cfi_startproc
    push %rbx
    .cfi_def_cfa_offset 16
    mov sixty_four(%rip), %rbx
    sub %rbx, %rsp
    .cfi_def_cfa_offset 80
    SPIN
    call *%rdi
    add %rbx, %rsp
    .cfi_def_cfa_offset 16
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc
END(only_described)

#ifndef RULES_IN
FUNCTION(counts_from_r14)
    .cfi_startproc
    push %r14
    .cfi_def_cfa_offset 16
    .cfi_offset %r14, -16
    mov %rsp, %r14
    .cfi_def_cfa_register %r14
    and $-512, %rsp
    SPIN
    call *%rdi
    mov %r14, %rsp
    .cfi_def_cfa_register %rsp
    pop %r14
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc
END(counts_from_r14)

FUNCTION(returns_by_r9)
    .cfi_startproc
    pop %r9
    .cfi_def_cfa_offset 0
    .cfi_register %rip, %r9
    SPIN
    push %r9
    .cfi_def_cfa_offset 8
    .cfi_offset %rip, -8
    ret
    .cfi_endproc
END(returns_by_r9)

/* Its rule reads the word below the stack pointer: DW_OP_breg7 -8, DW_OP_deref, DW_OP_plus_uconst 8. */
FUNCTION(uses_red_zone)
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    sub $64, %rsp
    and $-64, %rsp
    mov %rax, (%rsp)
    mov %rax, -8(%rsp)
    .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8
    xor %eax, %eax
    SPIN
    mov (%rsp), %rsp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
END(uses_red_zone)
#endif

    .data
sixty_four: .quad 64
handlers: .quad spin_it, call_it, leave_it
    .section .note.GNU-stack, "", @progbits
