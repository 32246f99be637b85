"""Times contenders in turn, so that a noisy moment does not fall on one of them alone."""

import time

PAUSE = 0.2  # lets the last contender's threads stop spinning
HOPELESS = 2.5  # a contender this many times slower than the second best runs only once


def race(contenders, rounds):
    """Each contender's best time in seconds, and its answer."""
    best, answers = dict.fromkeys(contenders, float("inf")), {}
    running = dict(contenders)
    for _ in range(rounds):
        for name, run in running.items():
            time.sleep(PAUSE)
            start = time.perf_counter()
            answers[name] = run()
            best[name] = min(best[name], time.perf_counter() - start)
        second = sorted(best.values())[:2][-1]
        running = {name: run for name, run in running.items() if best[name] <= HOPELESS * second}
    return best, answers
