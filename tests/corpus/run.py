"""Times the libraries that corpus.py built in this folder. Needs only Python.

Usage: run.py [SECONDS [TOGETHER]]. TOGETHER is how many libraries get ready at once, by default
one for each core. That suits a GPU's compiler, and is too many if each starts a thread pool.
"""

import os
import subprocess
import sys
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent
READY_SECONDS, TIMING_SECONDS = 60, 30


def read_lines(process: subprocess.Popen[str], count: int | None, seconds: float) -> list[str]:
    """Reads so many lines, or all, and kills the process if they take too long."""
    assert process.stdout
    watchdog = threading.Timer(seconds, process.kill)
    watchdog.start()
    lines = [process.stdout.readline() for _ in range(count)] if count else list(process.stdout)
    watchdog.cancel()
    return lines


def time_together(libraries: list[Path], seconds: str) -> None:
    """They get ready at the same time, and are then timed one by one."""
    processes = [
        subprocess.Popen(
            [HERE / "timer", library, seconds],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for library in libraries
    ]
    ready = [read_lines(process, 1, READY_SECONDS) == ["ready\n"] for process in processes]
    for library, process, is_ready in zip(libraries, processes, ready, strict=True):
        assert process.stdin
        process.stdin.close()
        times = read_lines(process, None, TIMING_SECONDS) if is_ready else []
        process.wait()
        plans = library.with_suffix(".plans").read_text().splitlines()
        if len(times) != len(plans):
            print(f"{library.stem} failed with status {process.returncode}", file=sys.stderr)
        for time, plan in zip(times, plans, strict=False):
            print(library.stem, time.strip(), plan, sep="\t", flush=True)


def main() -> None:
    # Those of a size take about as long to get ready.
    libraries = sorted(HERE.glob("*.so"), key=lambda path: path.stat().st_size)
    width = int(sys.argv[2]) if sys.argv[2:] else len(os.sched_getaffinity(0))
    for first in range(0, len(libraries), width):
        time_together(libraries[first : first + width], sys.argv[1] if sys.argv[1:] else "0.02")


if __name__ == "__main__":
    main()
