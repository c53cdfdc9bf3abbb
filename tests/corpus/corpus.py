"""Builds, records and fits timings. docs/internals/autoscheduler.md has the steps."""

import argparse
import hashlib
import lzma
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from fit import Data, Model, fit, predict, rank

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
X86 = "x86-64-linux-avx512_skylake"
TARGETS = {
    "cpu": X86,
    "core": X86 + "-cores_1",
    "gpu": X86 + "-cuda-cuda_capability_90",
    "vulkan": X86 + "-vulkan",
}
# The devices whose timings each list of weights is fitted to.
FITTED = {"cpu": ["cpu", "core"], "gpu": ["gpu"]}
FOLDS = 5
# What a call with no work takes, in nanoseconds. On a GPU that is mostly the wait.
CALL = {"cpu": 1000, "gpu": 7000}


@dataclass
class Timing:
    microseconds: float
    kind: str
    plan: str


Timings = dict[str, list[Timing]]


def is_set_aside(name: str) -> bool:
    return hashlib.sha256(name.encode()).digest()[0] % 3 == 0


def sources(aside: bool) -> dict[str, Path]:
    """The pipelines that are set aside, or else all that weights may be fitted to."""
    paths = [p for p in sorted(HERE.glob("pipelines/*/*.weft")) if is_set_aside(p.stem) == aside]
    if not aside:
        examples = [*ROOT.glob("examples/apps/*.weft"), *ROOT.glob("examples/more/*.weft")]
        examples += HERE.glob("kernels/*.weft")
        paths += [p for p in sorted(examples) if re.search("^pipeline", p.read_text(), re.M)]
    return {path.stem: path for path in paths}


def candidates(options: argparse.Namespace, *words: str | Path, text: str = "") -> list[str]:
    program = options.programs / "candidates"
    done = subprocess.run([program, *words], input=text, stdout=subprocess.PIPE, text=True)
    if done.returncode and words[0] != "build":
        sys.exit(f"candidates failed on {words[1]}")
    return done.stdout.splitlines()


def build_library(options: argparse.Namespace, source: Path) -> None:
    seeds = [options.seed * 1000 + i for i in range(1000)]
    written = HERE / "written" / f"{source.stem}.schedule"
    kinds = ["auto", *([f"written:{written}"] if written.exists() else [])]
    kinds += [f"noise:{seed}" for seed in seeds[: options.noise]]
    kinds += [f"random:{seed}" for seed in seeds[: options.random]]
    library = options.folder / f"{source.stem}.so"
    with tempfile.TemporaryDirectory() as folder:
        plans = candidates(options, "build", source, options.target, folder, *kinds)
        archives = sorted(Path(folder).glob("*.a"))
        wanted = [f"-Wl,-u,candidate_{i}_argv" for i in range(len(plans))]
        wanted += ["-Wl,-u,candidate_0_metadata", "-Wl,-u,halide_set_error_handler"]
        group = ["-Wl,--start-group", *map(str, archives), "-Wl,--end-group"]
        subprocess.run(["cc", "-shared", "-s", "-o", library, *wanted, *group], check=True)
    library.with_suffix(".plans").write_text("".join(plan + "\n" for plan in plans))


def build(options: argparse.Namespace) -> None:
    options.folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(options.programs / "timer", options.folder)
    shutil.copy(HERE / "run.py", options.folder)
    chosen = [p for name, p in sources(options.aside).items() if re.search(options.only, name)]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda source: build_library(options, source), chosen))


def read_timings(text: str) -> Timings:
    timings: Timings = defaultdict(list)
    for line in text.splitlines():
        name, time, kind, plan = line.split("\t")
        if time[0].isdigit():
            timings[name].append(Timing(float(time), kind, plan))
        else:
            print(f"{name}: {time}: {plan}", file=sys.stderr)
    return timings


def recorded_runs(device: str) -> list[Path]:
    paths = HERE.glob(f"timings/{device}-*.txt.xz")
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def read_run(path: Path) -> Timings:
    return read_timings(lzma.decompress(path.read_bytes()).decode())


def record(options: argparse.Namespace) -> None:
    """Keeps a run's timings for the fit."""
    timings, allowed = read_timings(options.results.read_text()), sources(aside=False)
    for name in timings.keys() - allowed.keys():
        sys.exit(f"{name} is not among the pipelines that weights may be fitted to")
    lines = [
        f"{name}\t{t.microseconds:g}\t{t.kind}\t{t.plan}\n"
        for name in sorted(timings)
        for t in timings[name]
        if t.plan
    ]
    last = max(
        (int(re.findall(r"\d+", p.name)[0]) for p in recorded_runs(options.device)), default=0
    )
    path = HERE / "timings" / f"{options.device}-{last + 1}.txt.xz"
    path.write_bytes(lzma.compress("".join(lines).encode()))


def read_model(options: argparse.Namespace) -> Model:
    gigahertz, *rows = candidates(options, "weights", options.target)
    names, resources, guesses, weights = zip(*(row.split() for row in rows), strict=True)
    return Model(
        list(names),
        np.array(resources, np.int64),
        np.array(guesses, float),
        np.array(weights, float),
        float(gigahertz),
        CALL[options.device],
    )


@dataclass
class Trial:
    """One pipeline's timings in one run."""

    name: str
    device: str
    run: int
    timings: list[Timing]


def count(options: argparse.Namespace, trials: list[Trial]) -> Data:
    """Has the compiler count the work in each plan."""
    paths = sources(aside=False)
    counts, owners, pipelines, nanoseconds = [], [], [], []

    def count_plans(trial: Trial) -> list[str]:
        plans = "".join(t.plan + "\n" for t in trial.timings)
        return candidates(options, "count", paths[trial.name], TARGETS[trial.device], text=plans)

    with ThreadPoolExecutor(options.jobs) as pool:
        for number, (trial, lines) in enumerate(
            zip(trials, pool.map(count_plans, trials), strict=True)
        ):
            for timing, line in zip(trial.timings, lines, strict=True):
                for group in line.split("\t")[3:]:
                    repeats, *work = map(float, group.split()[1:])
                    counts.append(repeats * np.array(work))
                    owners.append(len(pipelines))
                pipelines.append(number)
                nanoseconds.append(1000 * timing.microseconds)
    runs = np.array([trial.run for trial in trials])[pipelines]
    return Data(
        np.array(counts), np.array(owners), np.array(pipelines), np.array(nanoseconds), runs
    )


def subset(data: Data, kept: "np.typing.NDArray[np.bool_]") -> Data:
    rows = kept[data.owners]
    owners = (np.cumsum(kept) - 1)[data.owners[rows]]
    return Data(
        data.counts[rows], owners, data.pipelines[kept], data.nanoseconds[kept], data.runs[kept]
    )


def print_ranking(
    label: str, names: list[str], times: "np.typing.NDArray[np.float64]", data: Data
) -> list[str]:
    """Prints a summary, and returns a line for each pipeline, the worst first."""
    each = [
        rank(times[data.pipelines == i], data.nanoseconds[data.pipelines == i])
        for i in range(len(names))
    ]
    regrets = [r.regret for r in each]
    print(
        f"{label}: {np.mean([r.pairs for r in each]):.1%} of pairs in order; the first choice "
        f"takes {geometric_mean(regrets):.3f} of the best time, and at most {max(regrets):.2f}"
    )
    return [
        f"{name:28} first choice {r.regret:.2f}  pairs {r.pairs:4.0%}  time {r.error:.2f}"
        for name, r in sorted(zip(names, each, strict=True), key=lambda pair: -pair[1].regret)
    ]


def write_weights(device: str, model: Model) -> None:
    path = ROOT / "compiler" / "autoschedule" / f"weights_{device}.h"
    text = path.read_text()
    for name, weight in zip(model.names, model.weights, strict=True):
        text = re.sub(rf"(WEIGHT\({name},[^,]+,[^,]+),[^)]+", rf"\1, {weight:.3g}", text)
    path.write_text(text)


def fit_weights(options: argparse.Namespace) -> None:
    if options.device not in FITTED:
        sys.exit(f"there are weights only for {' and '.join(FITTED)}")
    runs = [(device, path) for device in FITTED[options.device] for path in recorded_runs(device)]
    trials = [
        Trial(name, device, run, timings)
        for run, (device, path) in enumerate(runs)
        for name, timings in read_run(path).items()
        if re.search(options.only, name)
    ]
    names = [f"{t.name} in {runs[t.run][1].name.split('.')[0]}" for t in trials]
    # A pipeline is left out of all runs at once.
    folds = np.array([hashlib.sha256(t.name.encode()).digest()[1] % FOLDS for t in trials])
    model, data = read_model(options), count(options, trials)
    print(f"{len(data.nanoseconds)} schedules of {len({t.name for t in trials})} pipelines")
    print_ranking("As compiled", names, predict(model, model.weights, data)[0], data)
    unseen = np.zeros(len(data.nanoseconds))
    for fold in range(FOLDS):
        is_left_out = folds[data.pipelines] == fold
        weights = fit(model, subset(data, ~is_left_out))
        unseen[is_left_out] = predict(model, weights, data)[0][is_left_out]
    print_ranking("Each fifth, fitted to the rest", names, unseen, data)
    model.weights = fit(model, data)
    lines = print_ranking("Fitted to all", names, predict(model, model.weights, data)[0], data)
    print(*lines[: options.worst], sep="\n")
    if options.write:
        write_weights(options.device, model)


def judge(options: argparse.Namespace) -> None:
    """Compares the automatic schedules of a run with the best of the others."""
    paths = sources(aside=True) | sources(aside=False)
    ratios = []
    print("| Pipeline | Automatic | Written | Random search | Over the better | Over its floor |")
    print("|---|---:|---:|---:|---:|---:|")
    for name, rows in read_timings(options.results.read_text()).items():
        auto, written, drawn = (
            min((t.microseconds for t in rows if t.kind == kind), default=np.inf)
            for kind in ("auto", "written", "random")
        )
        line = candidates(options, "count", paths[name], options.target, text="\n")[0]
        floor = float(line.split("\t")[1]) / 1000
        ratios.append(auto / min(written, drawn))
        cells = (
            f"{auto:,.0f} | {written:,.0f} | {drawn:,.0f} | {ratios[-1]:.2f} | {auto / floor:.1f}"
        )
        print(f"| {name} | {cells} |")
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, at most {max(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=ROOT / "build/tests/corpus")
    parser.add_argument("--target", help="in place of the device's usual one")
    parser.add_argument("--only", default="", help="a pattern for the pipelines' names")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("device", choices=TARGETS)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("build", help="compile schedules into a folder for run.py")
    command.set_defaults(run=build)
    command.add_argument("folder", type=Path)
    command.add_argument("--aside", action="store_true", help="of the pipelines set aside")
    command.add_argument("--noise", type=int, default=0, help="how many from a varied model")
    command.add_argument("--random", type=int, default=0, help="how many drawn with no model")
    command.add_argument("--seed", type=int, default=1)
    for name, run in ("record", record), ("judge", judge):
        command = commands.add_parser(name, help=run.__doc__)
        command.set_defaults(run=run)
        command.add_argument("results", type=Path, help="what run.py printed")
    command = commands.add_parser("fit", help="fit the weights, and say how well they rank")
    command.set_defaults(run=fit_weights)
    command.add_argument("--write", action="store_true", help="put them in the compiler's source")
    command.add_argument("--worst", type=int, default=10, help="how many pipelines to list")
    options = parser.parse_args()
    options.target = options.target or TARGETS[options.device]
    options.run(options)


if __name__ == "__main__":
    main()
