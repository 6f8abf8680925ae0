"""Compiles, runs and frees one function after another. Each names its thread after itself."""

import itertools
import os
import sys
import time

COMM = os.open("/proc/thread-self/comm", os.O_WRONLY)
SOURCE = """
def NAME():
    os.write(COMM, b"NAME")
    for _ in range(30_000):
        pass
    os.write(COMM, b"between")
"""

for number in itertools.count():
    if time.thread_time() > float(sys.argv[1]):
        break
    name, scope = f"f{number:07}", {"os": os, "COMM": COMM}
    exec(compile(SOURCE.replace("NAME", name), f"{name}.py", "exec"), scope)
    scope.pop(name)()
