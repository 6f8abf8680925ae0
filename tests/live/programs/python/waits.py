"""Threads that sleep, wait for a lock for ever, and idle in a pool. It prints how long it slept."""

import concurrent.futures
import sys
import threading
import time

taken = threading.Lock()


def doze(seconds):
    began = time.monotonic_ns()
    time.sleep(seconds)
    return time.monotonic_ns() - began


def deadlock():
    taken.acquire()


def handle():
    return doze(0.5)


taken.acquire()
threading.Thread(target=deadlock, daemon=True).start()
pool = concurrent.futures.ThreadPoolExecutor(4)
list(pool.map(threading.Barrier(4).wait, [None] * 4))
print(flush=True)
sys.stdin.readline()
print(handle(), flush=True)
sys.stdin.read()
