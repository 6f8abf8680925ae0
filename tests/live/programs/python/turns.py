"""Two functions that take turns at 3:1, from a line on standard input for so many CPU seconds."""

import sys
import time


class Worker:
    def heavy(self):
        end = time.thread_time() + 0.003
        while time.thread_time() < end:
            for _ in range(300):
                pass

    def light(self):
        end = time.thread_time() + 0.001
        while time.thread_time() < end:
            for _ in range(300):
                pass


def main():
    print(flush=True)
    sys.stdin.readline()
    with open("/proc/thread-self/comm", "w") as name:
        name.write("busy")
    worker, end = Worker(), time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        worker.heavy()
        worker.light()


main()
