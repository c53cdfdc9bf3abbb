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


def test_nothing_is_fitted_to_what_is_set_aside():
    aside = corpus.sources(aside=True)
    assert len(aside) >= 33 and len(aside) + len(corpus.sources(aside=False)) >= 100
    for device in corpus.TARGETS:
        recorded = corpus.read_recorded(device)
        assert len(recorded) > 66 and not set(recorded) & set(aside)
    Path("results").write_text(f"{next(iter(aside))}\t10\tauto\tdst=0\n")
    said = tap.run(sys.executable, corpus.__file__, "cpu", "record", "results", code=1)
    assert "may be fitted" in said


def test_the_fit_finds_weights_that_made_the_timings():
    random = np.random.default_rng(1)
    truth = np.array([0.5, 3, 0.4, 2, 1])
    model = fit.Model(list("abcde"), np.array([0, 1, 1, 2, 0]), np.ones(5) * 0.9, truth, 2)
    counts = random.lognormal(12, 1.5, (600, 5)) * [0, 1, 1, 1, 1]
    data = fit.Data(counts, np.arange(600), np.arange(600) // 10, np.ones(600))
    data.nanoseconds = fit.predict(model, truth, data)[0]
    assert np.allclose(fit.fit(model, data), truth, rtol=0.05)


def test_the_weights_rank_the_recorded_timings():
    for device in corpus.FITTED:
        said = tool("--only", "^[a-d]", device, "fit")
        pairs, regret = re.search(r"As compiled: ([\d.]+)%.* takes ([\d.]+)", said).groups()
        assert float(pairs) > 75 and float(regret) < 1.2, said


def test_schedules_are_built_timed_and_judged():
    tool("--only", "^colour_matrix$", "--target", "host", "cpu", "build", "job", "--random", "2")
    Path("results").write_text(tap.finish(sys.executable, "job/run.py", "0.002").stdout)
    kinds = [t.kind for t in corpus.read_timings(Path("results").read_text())["colour_matrix"]]
    assert kinds == ["auto", "random", "random"]
    assert "| colour_matrix |" in tool("cpu", "judge", "results")


tap.main(globals())
