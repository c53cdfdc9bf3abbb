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


class Timer:
    """A process that times one library after another, and is replaced if it fails."""

    def __init__(self, seconds: str) -> None:
        self.seconds = seconds
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            [HERE / "timer", self.seconds], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, line: object) -> None:
        print(line, file=self.process.stdin, flush=True)

    def read(self, count: int, seconds: float) -> list[str]:
        """Fewer lines, if the process fails or takes too long."""
        assert self.process.stdout
        watchdog = threading.Timer(seconds, self.process.kill)
        watchdog.start()
        lines = [self.process.stdout.readline().strip() for _ in range(count)]
        watchdog.cancel()
        return [line for line in lines if line]

    def report(self, library: Path, is_ready: bool) -> None:
        plans = library.with_suffix(".plans").read_text().splitlines()
        if is_ready:
            self.send("")
        times = self.read(len(plans), TIMING_SECONDS) if is_ready else []
        for time, plan in zip(times, plans, strict=False):
            print(library.stem, time, plan, sep="\t", flush=True)
        if len(times) == len(plans) and all(time[0].isdigit() for time in times):
            return
        # A failed kernel spoils its device for the rest of the process.
        self.process.kill()
        print(f"{library.stem} failed with status {self.process.wait()}", file=sys.stderr)
        self.start()


def main() -> None:
    # Those of a size take about as long to get ready.
    libraries = sorted(HERE.glob("*.so"), key=lambda path: path.stat().st_size)
    width = int(sys.argv[2]) if sys.argv[2:] else len(os.sched_getaffinity(0))
    timers = [Timer(sys.argv[1] if sys.argv[1:] else "0.02") for _ in libraries[:width]]
    for first in range(0, len(libraries), width):
        batch = list(zip(timers, libraries[first : first + width], strict=False))
        for timer, library in batch:
            timer.send(library)
        ready = [timer.read(1, READY_SECONDS) == ["ready"] for timer, _ in batch]
        for (timer, library), is_ready in zip(batch, ready, strict=True):
            timer.report(library, is_ready)


if __name__ == "__main__":
    main()
