"""Print the tables of docs/performance.md. Arguments keep the jobs whose names hold them."""

import json
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

import ensembles
import processes
import quality
import scale
import simulators
import startup
import studies
import sweep
import topics
from jobs import all_jobs


def _measure(job: str, contender: str) -> dict:
    script = Path(__file__).with_name("timing.py")
    return json.loads(subprocess.check_output([sys.executable, script, job, contender]))


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def _peak(result: dict) -> str:
    return "?" if result["bytes"] is None else f"{result['bytes'] / 1e6:.0f}"


def _answer(result: dict) -> str:
    return result["quality"].split()[-1]


def _in_brief(name: str, result: dict, our_answer: str) -> str:
    answer = "" if _answer(result) == our_answer else f" ({_answer(result)})"
    return f"{name} {_duration(result['seconds'])}{answer}"


def speed_rows(wanted: Callable[[str], bool]) -> Iterator[list[str]]:
    yield [
        "Job",
        "Tunbridge",
        "Fastest peer",
        "Ratio",
        "Target",
        "Peak MB: ours, peer",
        "Answer: ours, peer",
        "Other peers",
    ]
    for name, job in all_jobs().items():
        if not wanted(name):
            continue
        results = {contender: _measure(name, contender) for contender in job.contenders}
        ours = results.pop("tunbridge")
        if not results:
            yield [name, _duration(ours["seconds"]), "", "", "", _peak(ours), ours["quality"], ""]
            continue
        fastest, *others = sorted(results, key=lambda contender: results[contender]["seconds"])
        peer = results[fastest]
        ratio = peer["seconds"] / ours["seconds"]
        yield [
            name,
            _duration(ours["seconds"]),
            f"{fastest} {_duration(peer['seconds'])}",
            f"{ratio:.1f}",
            f"{job.target}{' **missed**' if ratio < job.target else ''}",
            f"{_peak(ours)}, {_peak(peer)}",
            f"{ours['quality']}, {_answer(peer)}",
            ", ".join(_in_brief(other, results[other], _answer(ours)) for other in others),
        ]


def print_table(rows: Iterable[list[str]]) -> None:
    for number, row in enumerate(rows):
        print(f"| {' | '.join(row)} |", flush=True)
        if number == 0:
            print("|---" * len(row) + "|")
    print()


def main(words: list[str]) -> None:
    def wanted(name: str) -> bool:
        return not words or any(word.lower() in name.lower() for word in words)

    peers = ("scikit-learn", "pomegranate", "torch", "hmmlearn", "dynamax", "pyagrum", "pgmpy")
    packages = ("tunbridge", "numpy", "numba", "jax", *peers)
    print(", ".join(f"{package} {version(package)}" for package in packages), end="\n\n")
    print_table(speed_rows(wanted))
    if wanted("start-up"):
        print_table(startup.rows())
    if wanted("quality"):
        print_table(quality.rows())
    warnings.simplefilter("ignore")
    for module in (studies, processes, topics, simulators, ensembles, scale, sweep):
        for name, rows in module.TABLES.items():
            if wanted(f"{module.__name__} {name}"):
                print_table(rows())


if __name__ == "__main__":
    main(sys.argv[1:])
