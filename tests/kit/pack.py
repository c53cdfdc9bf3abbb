"""Packs the tests that use a GPU, for a machine that has no compiler: pack.py BUILD ARCHIVE.

They are Meson's tests whose names say `cuda`, `vulkan` or `baseline`, so a new one needs no line
here. Each becomes a script in the kit's `jobs`, which run.sh runs.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(sys.argv[1]).resolve()
WANTED = re.compile("cuda|vulkan|baseline")
# These use a stand-in for the driver, a toolkit's header, or Wine.
UNWANTED = re.compile("stand-in|faults|matrices|ThreadSanitizer|declarations|windows")
# The other machine's own must be used.
GLIBC = re.compile(r"lib(c|m|dl|pthread|rt)\.so|ld-linux")
SOURCES = ["tests", "examples", "runtime/include", "compiler/runner/weft_runner.h"]
PARTS = 4  # Of a run over all the program tests.


def output_of(*command):
    return subprocess.check_output(command, text=True, cwd=ROOT)


def introspect(what):
    return json.loads(output_of("meson", "introspect", BUILD, what))


def moved(word):
    """As a word for the shell on the other machine."""
    if word == "MODULES":
        return '"$(mktemp -d)"'
    if re.fullmatch(r"/.*/(python3|clang[-\d]*)", word):
        return "python3" if word.endswith("python3") else "cc"
    if str(ROOT) not in word:
        return shlex.quote(word)
    escaped = re.sub(r'([$`"\\])', r"\\\1", word)
    return '"' + escaped.replace(str(BUILD), "$KIT/build").replace(str(ROOT), "$KIT") + '"'


def jobs_of(test):
    """The names and scripts of a test's parts. A name starts with what else the job needs."""
    # The validation layer and SPIRV-Cross are not there, and lavapipe's runs use them already.
    command = [word for word in test["cmd"] if not word.endswith("validated.py")]
    words = [
        moved(str(Path(w).resolve()) if w.startswith("/") and str(ROOT) in w else w)
        for w in command
    ]
    variables = dict(test["env"])
    if "WEFT_TEST_DEVICE" in variables:
        variables["HL_VK_LAYERS"] = "VK_LAYER_WEFT_lesser_device"
    variables.pop("WEFT_FRAMEWORKS_PYTHON", None)
    libraries = variables.pop("LD_LIBRARY_PATH", None)
    api = "cuda" if "cuda" in test["name"] else "vulkan"
    kind = "tools" if words[0] == "python3" else "driver"
    name = f"{kind}.{api}.{test['name'].replace(' ', '-')}"
    exports = "".join(f"export {key}={moved(value)}\n" for key, value in variables.items())
    if libraries:
        exports += f"LD_LIBRARY_PATH={moved(libraries)}:$LD_LIBRARY_PATH\n"
    is_long = command[0].endswith("run_programs") and str(ROOT / "tests/programs") in command
    for part in range(PARTS) if is_long and "--every" not in command else [None]:
        chosen = [] if part is None else ["--part", f"{part}/{PARTS}"]
        line = " ".join([words[0], *chosen, *words[1:]])
        yield name if part is None else f"{name}.{part}", f"{exports}exec $RUN {line}\n"


def copy(file, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    if file.read_bytes()[:4] == b"\x7fELF" and file.is_relative_to(BUILD):
        subprocess.run(["strip", "--strip-unneeded", file, "-o", to], check=True)
    else:
        shutil.copy(file, to)


def main():
    tests = introspect("--tests")
    tests = [t for t in tests if WANTED.search(t["name"]) and not UNWANTED.search(t["name"])]
    targets = {target["id"]: target["filename"] for target in introspect("--targets")}
    built = {Path(file) for test in tests for name in test["depends"] for file in targets[name]}
    subprocess.run(["ninja", "-C", BUILD, *(f.relative_to(BUILD) for f in built)], check=True)
    built |= {BUILD / "tests/vulkan/layer.json", BUILD / "tests/externs/libstages.so"}
    with tempfile.TemporaryDirectory() as folder:
        kit = Path(folder, "weft-kit")
        sources = output_of("git", "ls-files", "-z", *SOURCES)
        for name in filter(None, sources.split("\0")):
            copy(ROOT / name, kit / name)
        for file in built:
            copy(file, kit / "build" / file.relative_to(BUILD))
        programs = [file for file in built if file.read_bytes()[:4] == b"\x7fELF"]
        for name, path in set(re.findall(r"(\S+) => (/\S+)", output_of("ldd", *programs))):
            # PyTorch needs a later C++ library than this one, so it is only a fallback.
            place = "lib/fallback" if re.match(r"libstdc\+\+|libgcc_s|libvulkan", name) else "lib"
            if not GLIBC.match(name) and not Path(path).resolve().is_relative_to(BUILD):
                copy(Path(path), kit / place / name)
        for name in "png", "jpeg":  # For those that link libweft_runner.a.
            (kit / f"lib/lib{name}.so").symlink_to(next(kit.glob(f"lib/lib{name}*")).name)
        (kit / "jobs").mkdir()
        for test in tests:
            for name, script in jobs_of(test):
                (kit / "jobs" / name).write_text(script)
        shutil.copy(HERE / "run.sh", kit)
        (kit / "commit").write_text(output_of("git", "describe", "--always", "--dirty"))
        archive = Path(sys.argv[2]).resolve()
        subprocess.run(["tar", "-I", "xz -T0", "-cf", archive, "-C", folder, kit.name], check=True)
    print(f"{archive}: unpack it on the other machine, and run `sh weft-kit/run.sh`")


main()
