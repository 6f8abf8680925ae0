package main

// #cgo CFLAGS: -O1 -fno-omit-frame-pointer
// __attribute__((noinline)) void in_c(void) { for (volatile int round = 0; round < 500000; round++); }
import "C"

//go:noinline
func callC() { C.in_c() }

func init() { works["cgo"] = callC }
