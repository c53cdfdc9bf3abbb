"""Records what users of a release have stored: record.py CHECKOUT, once that is built.

The archive goes beside this file, where releases_test.py finds it. It is never made again.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = Path(sys.argv[1]).resolve()
WEFT = CHECKOUT / "build/weft"
CPU = "x86-64-linux"
LIBRARY_TARGETS = [CPU, f"{CPU}-cuda", f"{CPU}-vulkan", "arm-64-linux"]


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True)


def record_docs():
    Path("docs").mkdir()
    for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]:
        for number, block in enumerate(re.findall(r"(?ms)^```\w*\n(.*?)^```", page.read_text())):
            if re.search(r"(?m)^pipeline ", block) and "..." not in block:
                Path(f"docs/{page.stem}_{number}.weft").write_text(block)
            elif "int main(" in block:
                Path(f"docs/{page.stem}_{number}.c").write_text(block)


def record_schedules():
    for source in [*Path("examples/apps").glob("*.weft"), *Path("examples/more").glob("*.weft")]:
        for target in (CPU, f"{CPU}-cuda") if "pipeline " in source.read_text() else ():
            words = ["-e", "schedule", "-n", source.stem, "-o", f"schedules/{target}"]
            run(WEFT, source, "autoscheduler=weft", f"target={target}", *words)


def record_tools():
    blur = "examples/apps/blur.weft"
    run(WEFT, "tune", blur, f"target={CPU}", "--export", "job", "--candidates", "4")
    run("job/run")
    os.remove("job/run")
    timed = run(WEFT, "bench", blur, "target=host-profile", "--seconds", "0.05")
    Path("profile.txt").write_text(timed.stderr)


def record_libraries():
    for target in LIBRARY_TARGETS:
        words = ["-f", "stored", "-o", f"libraries/{target}", f"target={target}"]
        run(WEFT, HERE / "stored.weft", *words)


def main():
    version = run(WEFT, "--version").stdout.split()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copytree(CHECKOUT / "examples", "examples", ignore=shutil.ignore_patterns("build"))
        record_docs()
        record_schedules()
        record_tools()
        record_libraries()
        anonymous = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--mtime=@0"]
        run("tar", *anonymous, "-cJf", HERE / f"{version}.tar.xz", *sorted(os.listdir()))


main()
