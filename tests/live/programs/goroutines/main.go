// Work whose stacks are known. The arguments say which.
package main

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

var sink uint32
var works = map[string]func(){"leaf": framed, "deep": deep, "clock": clock, "collect": collect, "fault": fault}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano())
}

//go:noinline
func repeat(work func(), duration time.Duration) {
	for end := cpuTime() + duration; cpuTime() < end; {
		work()
	}
}

//go:noinline
func frameless(value uint32) uint32 {
	for round := 0; round < 300000; round++ {
		value = value*31 ^ value>>5
	}
	return value
}

func inlined() uint32 { return frameless(sink) + 1 }

//go:noinline
func framed() { sink = inlined() }

//go:noinline
func descend(depth int) byte {
	var frame [2000]byte
	frame[depth] = byte(depth)
	if depth == 1 {
		for round := 0; round < 900000; round++ {
			sink += uint32(frame[round%2000])
		}
		return 0
	}
	return descend(depth-1) + frame[sink%2000]
}

// Its stack is deeper than any copy.
//
//go:noinline
func deep() { sink += uint32(descend(40)) }

// The clock is read on the thread's own stack.
//
//go:noinline
func clock() {
	for round := 0; round < 20000; round++ {
		sink += uint32(time.Now().Nanosecond())
	}
}

type node struct{ next *node }

var list *node

// The collector marks on the thread's own stack.
//
//go:noinline
func collect() {
	for count := 0; list == nil || count%500000 != 0; count++ {
		list = &node{list}
	}
	runtime.GC()
}

var nowhere *uint32

// The signal is handled on a stack of its own.
//
//go:noinline
func fault() {
	defer func() { recover() }()
	sink = *nowhere
}

func serve() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go http.Serve(listener, http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		response.Write(make([]byte, 20000))
	}))
	var clients sync.WaitGroup
	for client := 0; client < 8; client++ {
		clients.Add(1)
		go func() {
			defer clients.Done()
			repeat(func() {
				if response, err := http.Get("http://" + listener.Addr().String()); err == nil {
					io.Copy(io.Discard, response.Body)
					response.Body.Close()
				}
			}, 2*time.Second)
		}()
	}
	clients.Wait()
}

// An emulated machine can take longer to read this program's rules than samples wait for them. So
// this draws a first sample, and then waits until nothing else has run for a second.
func settle() {
	repeat(func() { sink++ }, 20*time.Millisecond)
	for quiet := 0; quiet < 10; quiet++ {
		time.Sleep(100 * time.Millisecond)
		if load, _ := os.ReadFile("/proc/loadavg"); !bytes.Contains(load, []byte(" 1/")) {
			quiet = 0
		}
	}
}

func main() {
	for _, name := range os.Args[1:] {
		switch name {
		case "serve":
			serve()
		case "settle":
			settle()
		default:
			repeat(works[name], 400*time.Millisecond)
		}
	}
}
