"""Runs a module's test_ functions, each in an empty folder, and reports in TAP.

Meson puts this folder on PYTHONPATH. The variable ONLY picks the tests whose names hold it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


class Skip(Exception):
    pass


@contextmanager
def raises(kind: type[Exception], *words: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), str(error)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def finish(*command: object, code: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs a command, which must exit with `code`."""
    words = [word if isinstance(word, bytes) else str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == code, f"{words} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def run(*command: object, **options: Any) -> str:
    """Likewise, and gives all that it printed."""
    done = finish(*command, **options)
    return done.stdout + done.stderr


def need(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise Skip(f"needs {', '.join(missing)}")


def need_modules(*names: str) -> None:
    """Goes on in the Python that should have them: Debian's, or the one with PyTorch and JAX."""
    if missing := [name for name in names if not find_spec(name)]:
        is_framework = {"torch", "jax"} & {*names}
        python = (
            os.environ.get("WEFT_FRAMEWORKS_PYTHON", "") if is_framework else "/usr/bin/python3"
        )
        if sys.executable != python and os.path.exists(python):
            os.execv(python, [python, *sys.argv])
        print(f"1..1\nok 1 # SKIP Python lacks {', '.join(missing)}")
        sys.exit()


def main(names: dict[str, Any], prepare: Callable[[], object] = lambda: None) -> None:
    """`prepare` is called in each test's folder."""
    chosen = os.environ.get("ONLY", "")
    tests = [(n, f) for n, f in names.items() if n.startswith("test_") and chosen in n]
    print(f"1..{len(tests)}")
    failed, environment = False, dict(os.environ)
    for number, (name, test) in enumerate(tests, 1):
        title = f"{number} - {name.removeprefix('test_').replace('_', ' ')}"
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment, WEFT_CACHE_DIR=folder + "/cache")
            try:
                prepare()
                test()
                print(f"ok {title}", flush=True)
            except Skip as reason:
                print(f"ok {title} # SKIP {reason}", flush=True)
            except Exception:
                print(f"not ok {title}", flush=True)
                traceback.print_exc()
                failed = True
            os.chdir("/")
    sys.exit(failed)
