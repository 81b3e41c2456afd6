"""Times Touchline beside the fastest peer, from the same raw log, in the same run.

python -m benchmarks.speed [WORD ...] runs the races whose titles hold every word.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.logs import LogShape

ROUNDS = 5
TOUCHLINE = Path(sys.executable).with_name("touchline")
RULES = ["first_touch", "last_touch", "linear"]
MODELS = [*RULES, "position", "time_decay", "custom", "shapley", "probabilistic"]
MODELS += ["bagged_logistic", "markov", "funnel", "incremental"]
BIG = 10_000_000
WIDE = LogShape(1_000_000, channels=200)

# Our models, the log, and the peer's function with its arguments.
RACES = [
    (RULES, LogShape(BIG), "channel_attribution_rules", ()),
    (RULES, LogShape(BIG, text_ids=True), "channel_attribution_rules", ()),
    (RULES, LogShape(BIG, touches_a_user=100), "channel_attribution_rules", ()),
    (RULES, LogShape(BIG, suffix="csv"), "channel_attribution_rules", ()),
    (RULES, LogShape(100_000), "channel_attribution_rules", ()),
    (["markov_1"], LogShape(BIG), "channel_attribution_markov", (1,)),
    (["markov_1"], LogShape(BIG, text_ids=True), "channel_attribution_markov", (1,)),
    (["markov_3"], LogShape(BIG), "channel_attribution_markov", (3,)),
    (["shapley"], LogShape(BIG), "mam_shapley", ()),
    (["markov_1"], WIDE, "mam_markov", ()),
    (["markov_3"], WIDE, "mam_markov", ()),  # no peer finishes order 3, so against its order 1
    (
        [*MODELS, "markov_1", "markov_2", "markov_3"],
        LogShape(BIG),
        "channel_attribution_markov",
        (3,),
    ),
]


def measured(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, result


def _ours(log, models):
    from touchline import attribute

    if models != RULES:
        import scipy.optimize  # noqa: F401  (imports are left out, as they are for the peers)

    return measured(lambda: attribute(log, models=models))


def _theirs(log, peer, arguments):
    from benchmarks import peers

    return measured(lambda: getattr(peers, peer)(peers.path_table(log), *arguments))


def _silence():
    sys.stdout = sys.stderr = Path("/dev/null").open("w")  # noqa: SIM115


def alone(function, *arguments):
    """In a fresh process, so that nothing is warm and the peak memory is the function's own."""
    with multiprocessing.get_context("forkserver").Pool(1, _silence) as pool:
        return pool.apply(function, arguments)


def race(log, models, peer, arguments):
    rounds = [
        (alone(_ours, log, models), alone(_theirs, log, peer, arguments)) for _ in range(ROUNDS)
    ]
    ours, theirs = zip(*rounds, strict=True)
    if peer.endswith("rules"):
        last_touch = ours[0][2].query("model == 'last_touch'").set_index("channel")["conversions"]
        assert (last_touch.sub(theirs[0][2], fill_value=0).abs() < 1e-6).all(), "answers differ"
    (seconds, memory), (peer_seconds, peer_memory) = (
        (median(run[0] for run in runs), max(run[1] for run in runs) / 2**20)
        for runs in (ours, theirs)
    )
    return (
        f"{seconds:.2f} s, {memory:.2f} GB | {peer_seconds:.2f} s, {peer_memory:.2f} GB | "
        f"{peer_seconds / seconds:.1f}x"
    )


def main(words):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        print("| models | log | peer | Touchline | peer stack | speed-up |\n" + "| --- " * 6 + "|")
        for models, shape, peer, arguments in RACES:
            title = f"| {'all' if models[3:] else ', '.join(models)} | {shape} | {peer} |"
            if all(word in title for word in words):
                log = alone(shape.write, folder)
                print(title, race(log, models, peer, arguments), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
