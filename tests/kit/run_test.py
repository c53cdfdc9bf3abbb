"""The kit's script passes a job only if all of it ran, and passed."""

import shutil
from pathlib import Path

import tap


def run(jobs, *words, code):
    for folder in ("jobs", "build"):
        Path(folder).mkdir(exist_ok=True)
    Path("commit").write_text("abc")
    shutil.copy(tap.ROOT / "tests/kit/run.sh", ".")
    for name, script in jobs.items():
        Path("jobs", name).write_text(script)
    return tap.run("sh", "run.sh", *words, code=code)


def test_passes_are_counted():
    said = run({"a": "echo ok 1; echo ok 2", "b": "true"}, code=0)
    assert said.endswith("3 passed, 0 failed\n"), said


def test_skips_and_failures_fail():
    jobs = {"a": "echo 'ok 1 # SKIP no GPU'", "b": "exit 77", "c": "echo not ok 1", "d": "true"}
    said = run(jobs, code=1)
    assert said.endswith("1 passed, 3 failed\n") and "no GPU" in said, said


def test_a_pattern_must_pick_something():
    assert "1 passed" in run({"cuda.a": "true", "vulkan.a": "false"}, "^cuda", code=0)
    assert "0 passed" in run({}, "metal", code=1)


tap.main(globals())
