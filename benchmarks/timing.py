"""Times contenders in turn, so that a noisy moment does not fall on one of them alone."""

import time

PAUSE = 0.2  # lets the last contender's threads stop spinning
HOPELESS, LONG = 2.5, 0.5  # a run so many times the second best, and so long, is not repeated


def race(contenders, rounds, pause=PAUSE, least=0):
    """Each contender's best time in seconds, and its answer.

    In each round, a short run is repeated for `least` seconds and its mean time counts.
    """
    best, answers = dict.fromkeys(contenders, float("inf")), {}
    running = dict(contenders)
    for _ in range(rounds):
        for name, run in running.items():
            time.sleep(pause)
            start, runs, taken = time.perf_counter(), 0, -1
            while taken < least:
                answers[name] = run()
                runs, taken = runs + 1, time.perf_counter() - start
            best[name] = min(best[name], taken / runs)
        second = sorted(best.values())[:2][-1]
        running = {
            name: run for name, run in running.items() if best[name] <= max(LONG, HOPELESS * second)
        }
    return best, answers
