// SPDX-License-Identifier: MIT OR GPL-2.0
// Types and qualifiers, so that the programs build with no headers.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef int s32;
typedef long long s64;

#define INLINE static inline __attribute__((always_inline))
// Keeps the compiler from moving a bound check to a copy of the value.
#define OPAQUE(value) asm volatile("" : "+r"(value))
