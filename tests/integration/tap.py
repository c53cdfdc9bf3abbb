"""Runs a module's test_ functions, each in an empty folder, and reports in TAP."""

import os
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from importlib.util import find_spec


class Skip(Exception):
    pass


@contextmanager
def raises(kind, *words):
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), str(error)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def run(*command, fails=False, **options):
    command = [str(word) for word in command]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert bool(done.returncode) == fails, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def need_modules(*names):
    """Debian's packages are for its own Python, which may not be the first on the PATH."""
    if missing := [name for name in names if not find_spec(name)]:
        if sys.executable != "/usr/bin/python3" and os.path.exists("/usr/bin/python3"):
            os.execv("/usr/bin/python3", ["/usr/bin/python3", *sys.argv])
        print(f"1..1\nok 1 # SKIP Python lacks {', '.join(missing)}")
        sys.exit()


def main(names):
    """The variable ONLY picks the tests whose names hold it."""
    chosen = os.environ.get("ONLY", "")
    tests = [(n, f) for n, f in names.items() if n.startswith("test_") and chosen in n]
    print(f"1..{len(tests)}")
    failed = False
    for number, (name, test) in enumerate(tests, 1):
        title = f"{number} - {name.removeprefix('test_').replace('_', ' ')}"
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["WEFT_CACHE_DIR"] = folder + "/cache"
            try:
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
