"""Calls from scattered lines of a long function. The callee names its thread after that line."""

import os
import random
import sys
import time

COMM = os.open("/proc/thread-self/comm", os.O_WRONLY)


def spin():
    os.write(COMM, b"%d" % sys._getframe(1).f_lineno)
    for _ in range(20_000):
        pass
    os.write(COMM, b"between")


random.seed(1)
STATEMENTS = [
    "    spin()",
    "    total = [x + 1, x * 2, spin()]",
    "    print(\n        '',\n\n        spin() or '',\n        sep='',\n        end='')",
    "    for x in range(2):\n        if x:\n            spin()",
    "    try:\n        x = 1 // 0\n    except ZeroDivisionError:\n        spin()",
    "    x = " + " + ".join(["x * 0"] * 90),
]
gaps = ("\n" * random.choice([1, 1, 2, 3, 70, 300]) for _ in range(60))
body = "".join(gap + random.choice(STATEMENTS) for gap in gaps)
exec(compile("def scattered(x):" + body, "scattered.py", "exec"))
while time.thread_time() < 1:
    globals()["scattered"](1)
