"""Each way of reaching a function, for a fifth of a second."""

import asyncio
import mmap
import os
import sys
import threading
import time
import zlib


def spin():
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        for _ in range(1000):
            pass


def generator():
    yield spin()


async def inner():
    await asyncio.sleep(0)
    spin()


async def outer():
    await inner()


def catcher():
    try:
        yield
    except ValueError:
        yield spin()


def delegator():
    yield from catcher()


def throw():
    chain = delegator()
    next(chain)
    chain.throw(ValueError())


def in_subinterpreter():
    from concurrent import interpreters

    interpreters.create().exec("def guest():\n for _ in range(30_000_000): pass\nguest()")


class Größe:
    def __init__(self):
        spin()


def 压缩():
    end, data = time.thread_time() + 0.2, os.urandom(1 << 16)
    while time.thread_time() < end:
        zlib.compress(data)


def 𐐀key(_):
    spin()


def sort():
    sorted([1], key=𐐀key)


def in_thread():
    spin()


def in_child():
    spin()
    os._exit(0)


def deep(depth):
    return deep(depth - 1) if depth else spin()


def touch():
    with mmap.mmap(-1, 1 << 20) as pages:
        for at in range(0, len(pages), 4096):
            pages[at] = 1


def faults():
    while time.thread_time() < 1.5:
        touch()


def shapes():
    spin()
    list(generator())
    asyncio.run(outer())
    Größe()
    压缩()
    sort()
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    if os.fork() == 0:
        in_child()
    os.wait()
    deep(900)


globals()[sys.argv[1]]()
