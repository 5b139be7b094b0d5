"""CPU for ten times the work, as a multiple of the usual. Above 10 grows faster than its job.

Up to the floor's row the model is in this process and costs nothing, so that no fixed cost hides
Thena's own. From there on each turn sends the whole history to `server.py`: hold those rows
against the floor's. The CPU of servers is never counted.
"""

import argparse
import asyncio
import contextlib
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from growth_jobs import JOBS
from growth_set_ups import set_ups

ENOUGH_SECONDS = 1  # A slow run is steadier, and gets fewer rounds.


async def least_seconds(set_up, job, rounds):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        async with set_up(job) as once:
            for _ in range(job.earlier_runs or 1):  # At least one, to warm up.
                await once()
            times = []
            while len(times) < rounds and sum(times) < ENOUGH_SECONDS:
                times.append(await once())
            return min(times)


async def cell(set_up, left_out, make, arguments):
    if any(getattr(make(1), field) for field in left_out):
        return ""
    # The sizes take turns, or a busy moment on the machine falls on one of them alone.
    sizes = (1, 10) * arguments.passes
    times = [await least_seconds(set_up, make(size), arguments.rounds) for size in sizes]
    usual, large = min(times[::2]), min(times[1::2])
    return f"{large / usual:.1f}" + (f" of {usual * 1000:.1f} ms" if arguments.times else "")


async def print_table(url, arguments):
    jobs = {name: make for name, make in JOBS.items() if arguments.job in name}
    print(f"| set-up | {' | '.join(jobs)} |\n|{' --- |' * (len(jobs) + 1)}")
    for name, (set_up, *left_out) in set_ups(url, arguments.temporal).items():
        if arguments.only in name:
            cells = [await cell(set_up, left_out, make, arguments) for make in jobs.values()]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of a set-up's name")
    parser.add_argument("--job", default="", help="part of a column's heading")
    parser.add_argument("--passes", type=int, default=3, help="how often each size is set up")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs in each pass")
    parser.add_argument("--times", action="store_true", help="also show the usual size's CPU")
    parser.add_argument("--temporal", metavar="ADDRESS", help="adds a row through that server")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending a large body")  # The floor does.
    command = [sys.executable, Path(__file__).with_name("server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        asyncio.run(print_table(f"http://127.0.0.1:{int(server.stdout.readline())}", arguments))


if __name__ == "__main__":
    main()
