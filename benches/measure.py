"""Times two ways of doing one job side by side, and prints a row of the results table."""

import statistics
import time


def side_by_side(*contenders, rounds=5, before=lambda: None):
    """The median seconds of each function. They take turns, so that drift hits all alike."""
    samples = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, times in zip(contenders, samples, strict=True):
            before()
            start = time.perf_counter()
            contender()
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in samples]


def duration(seconds):
    for unit, scale in [("s", 1), ("ms", 1e3), ("µs", 1e6)]:
        if seconds * scale >= 1:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def row(work, ours, peer, theirs, result, target):
    print(f"| {work} | {ours} | {peer} | {theirs} | {result} | {target} |", flush=True)


def speedup(work, ours, peer, theirs, target):
    """A row for two times in seconds."""
    row(work, duration(ours), peer, duration(theirs), f"{theirs / ours:.2f}x as fast", target)
