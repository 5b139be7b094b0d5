"""Thena beside its peers: prints a Markdown table and draws a chart. It needs uv on the PATH."""

import argparse
import json
import platform
import resource
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median

import measure
from environments import CACHE, CONTENDERS, HARNESS_NEEDS, ROOT, prepare, versions
from table import rounded, table
from work import WORK


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=WORK, default=list(WORK))
    add("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("--rounds", type=int, help="in place of each row's own number")
    add("--seconds", type=float, default=WORK["turns"].seconds, help="the least CPU of a round")
    add("--httpx", action="store_true", help="leave the peers on the OpenAI SDK's own transport")
    add("--cache", type=Path, default=CACHE, help="for the environments (default: %(default)s)")
    add("--here", action="store_true", help="install nothing, and use the present environment")
    add("--chart", type=Path, help="default: docs/performance.svg, if the whole table is measured")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    is_whole = set(options.rows) == set(WORK) and set(options.contenders) == set(CONTENDERS)
    if is_whole and not options.httpx:
        options.chart = options.chart or ROOT / "docs" / "performance.svg"
    return options


def measure_row(work, pythons, port):
    """The contenders take turns, so that a busy minute on the machine falls on all alike."""
    print(f"Measuring {work.title}", file=sys.stderr)
    take = getattr(measure, work.measure)
    with ExitStack() as stack:
        takers = []
        for name, python in pythons.items():
            new_worker = partial(measure.start_worker, python, name, port, work)
            takers.append(stack.enter_context(closing(take(new_worker, work))))
        rounds = list(zip(*takers, strict=True))
    return dict(zip(pythons, zip(*rounds, strict=True), strict=True))


def draw(python, figures, path):
    panels = {
        f"{WORK[key].title} ({WORK[key].unit})": [
            [CONTENDERS[name].title, median(rounds), rounded(median(rounds))]
            for name, rounds in row.items()
        ]
        for key, row in figures.items()
    }
    with measure.launch(python, "chart", str(path.resolve())) as chart:
        json.dump(panels, chart.stdin)


def main():
    options = parse()
    # A thousand runs in flight need more sockets than many shells allow.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))

    def python_for(name, needs):
        place = options.cache.resolve() / platform.python_version() / name
        return Path(sys.executable) if options.here else prepare(place, needs)

    harness = python_for("harness", HARNESS_NEEDS)
    pythons = {name: python_for(name, CONTENDERS[name].needs) for name in options.contenders}
    figures = {}
    with measure.launch(harness, "referee") as server:
        port = int(server.stdout.readline())
        for key in options.rows:
            rounds = options.rounds or WORK[key].rounds
            work = WORK[key]._replace(rounds=rounds, seconds=options.seconds)
            work = work._replace(aiohttp=work.aiohttp and not options.httpx)
            figures[key] = measure_row(work, pythons, port)

    used = {each for name in pythons for each in versions(pythons[name], CONTENDERS[name].needs)}
    print(table(figures, pythons), end="\n\n")
    print("Medians, ± half the range of the rounds. After a ratio: its lowest and highest round.")
    print(f"CPython {platform.python_version()} on {platform.system()} {platform.machine()};")
    print(f"{', '.join(sorted(used))}.")
    if options.chart:
        draw(harness, figures, options.chart)


if __name__ == "__main__":
    main()
