"""Tests the corpus and its tools: corpus_test.py PROGRAMS, the folder that holds `candidates`."""

import re
import sys
from pathlib import Path

import tap

tap.need_modules("numpy")

import corpus  # noqa: E402
import fit  # noqa: E402
import numpy as np  # noqa: E402

PROGRAMS = Path(sys.argv[1]).resolve()


def tool(*words):
    return tap.run(sys.executable, corpus.__file__, "--programs", PROGRAMS, *words)


def written_for(source, target, plan):
    tap.run(PROGRAMS / "candidates", "build", source, target, "built", f"plan:{plan}")
    return next(Path("built").glob("*.schedule")).read_text()


def test_nothing_is_fitted_to_what_is_set_aside():
    aside = corpus.sources(aside=True)
    assert len(aside) >= 33 and len(aside) + len(corpus.sources(aside=False)) >= 100
    for device in sum(corpus.FITTED.values(), []):
        recorded = {name for run in corpus.recorded_runs(device) for name in corpus.read_run(run)}
        assert len(recorded) > 66 and not set(recorded) & set(aside)
    Path("results").write_text(f"{next(iter(aside))}\t10\tauto\tdst=0\n")
    said = tap.run(sys.executable, corpus.__file__, "cpu", "record", "results", code=1)
    assert "may be fitted" in said


def test_the_fit_finds_weights_that_made_the_timings():
    random = np.random.default_rng(1)
    truth = np.array([0.5, 3, 0.4, 2, 1])
    model = fit.Model(list("abcde"), np.array([0, 1, 1, 2, 0]), np.ones(5) * 0.9, truth, 2)
    counts = random.lognormal(12, 1.5, (2400, 5)) * [0, 1, 1, 1, 1]
    rows = np.arange(len(counts))
    data = fit.Data(counts, rows, rows // 10, np.ones(len(rows)), np.zeros(len(rows), int))
    data.nanoseconds = fit.predict(model, truth, data)[0]
    assert np.allclose(fit.fit(model, data), truth, rtol=0.05)


def test_the_weights_rank_the_recorded_timings():
    for device in corpus.FITTED:
        said = tool("--only", "^[a-d]", device, "fit")
        pairs, regret = re.search(r"As compiled: ([\d.]+)%.* takes ([\d.]+)", said).groups()
        assert float(pairs) > 75 and float(regret) < 1.2, said


def test_an_inlined_sum_of_everything_is_seen_to_be_slow():
    Path(
        "scaled.weft"
    ).write_text("""pipeline scaled(src: f32[i ~ 100000]) -> (dst: f32[i ~ 100000]) {
      norm() = sum(src(i) * src(i) over i in src.i)
      dst(i) = src(i) / norm()
    }""")
    plans = "\nnorm.reduction(0):fold=0 norm.reduction(0):factor=0\n"
    said = tap.run(PROGRAMS / "candidates", "count", "scaled.weft", corpus.X86, input=plans)
    chosen, inlined = (float(line.split()[0]) for line in said.splitlines())
    assert inlined > 100 * chosen


def test_each_way_to_split_a_long_sum_is_right():
    source = corpus.ROOT / "tests/autoschedule/programs/filter_gradient.weft"
    start = "dst.reduction(0):fold=0 dst.reduction(0):factor="
    assert "chunk1" in written_for(source, corpus.TARGETS["gpu"], start + "1")
    plans = [f"plan:{start}{way}" for way in (1, 2, 3, "1 dst.reduction(0):merge=0")]
    for target in "host", "host-vulkan":
        for line in tap.run(PROGRAMS / "candidates", "check", source, target, *plans).splitlines():
            outcome, values, message = line.split("\t")
            assert outcome == "0" and int(values) > 100, message


def test_schedules_are_built_timed_and_judged():
    tool("--only", "^colour_matrix$", "--target", "host", "cpu", "build", "job", "--random", "2")
    Path("results").write_text(tap.finish(sys.executable, "job/run.py", "0.002").stdout)
    kinds = [t.kind for t in corpus.read_timings(Path("results").read_text())["colour_matrix"]]
    assert kinds == ["auto", "written", "random", "random"]
    assert "| colour_matrix |" in tool("cpu", "judge", "results")


tap.main(globals())
