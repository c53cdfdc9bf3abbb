"""Runs the `weft` command, and remembers what it made for as long as the sources stay the same."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from ._errors import CompileError
from ._library import shared_paths
from ._pipeline import Pipeline

PathLike = str | os.PathLike[str]
Digests = dict[str, str | None]  # By path. None for a file that must not exist.

CACHE_ENTRIES = 512
TEXT_NAME = "source.weft"


class Entry(NamedTuple):
    sources: Digests
    product: bytes


class Recipe(NamedTuple):
    """How a pipeline was compiled, for its gradients to be compiled alike."""

    source: str  # A path, or TEXT_NAME.
    text: str | None
    target: str
    words: tuple[str, ...]  # What else decides the algorithm.
    folders: tuple[str, ...]
    sources: tuple[tuple[str, str | None], ...] = ()


_compiled: dict[tuple[str, ...], tuple[Digests, Pipeline]] = {}


@cache
def _own_compiler() -> str | None:
    """The command that was installed with this package, whether or not it is on the PATH."""
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("weft") or []:
            if file.name == "weft" and os.path.isfile(path := str(file.locate())):
                return path
    return None


def _compiler() -> str:
    command = os.environ.get("WEFT_COMPILER") or _own_compiler() or "weft"
    if found := shutil.which(command):
        return os.path.abspath(found)
    raise CompileError(f"cannot find the command {command}; set WEFT_COMPILER to its path")


@cache
def _processor() -> str:
    """What `host` depends on, since a cache may be shared between machines."""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith(("flags", "Features")):
                return line
    return os.uname().nodename


def _digest(path: str) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return None


def _is_current(sources: Digests) -> bool:
    return all(_digest(path) == digest for path, digest in sources.items())


def _cache_folder() -> Path | None:
    if (folder := os.environ.get("WEFT_CACHE_DIR")) is not None:
        return Path(folder) if folder else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "weft"


def _read_entry(key: str) -> Entry | None:
    if folder := _cache_folder():
        with suppress(OSError, ValueError):
            digest, sources, product = (path := folder / key).read_bytes().split(b"\n", 2)
            if hashlib.sha256(sources + product).hexdigest().encode() == digest:
                with suppress(OSError):
                    path.touch()
                return Entry(json.loads(sources), product)
    return None


def _write_entry(key: str, entry: Entry) -> None:
    """A cache that cannot be written only costs time."""
    if not (folder := _cache_folder()):
        return
    sources = json.dumps(entry.sources).encode()
    digest = hashlib.sha256(sources + entry.product).hexdigest().encode()
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as drafts:
            Path(drafts, key).write_bytes(b"\n".join([digest, sources, entry.product]))
            os.replace(Path(drafts, key), folder / key)
        entries = sorted(folder.glob("[0-9a-f]" * 64 + ".pipeline"), key=os.path.getmtime)
        for old in entries[:-CACHE_ENTRIES]:
            old.unlink()


def _dependencies(depfile: Path) -> list[str]:
    """A depfile's sources, unescaped. It lists a path that it cannot escape as a symbolic link."""
    rule = os.fsdecode(depfile.read_bytes()).partition("\n")[0].partition(":")[2]
    words = re.findall(r"(?:\\.|[^ \\])+", rule)
    names = [re.sub(r"[\\$](.)", r"\1", word) for word in words]
    return [os.readlink(depfile.parent / n) if n.startswith(depfile.name) else n for n in names]


def _shadowing_paths(files: Iterable[str], folders: Sequence[str]) -> set[str]:
    """The files that, if someone made them, might be imported in place of these."""
    places = {*folders, *map(os.path.dirname, files)}
    names = {os.path.relpath(file, folder) for file in files for folder in folders}
    return {os.path.join(place, name) for place in places for name in names if name[:3] != "../"}


def _run(command: list[str], recipe: Recipe, kind: str) -> tuple[Entry, bool]:
    """Runs the compiler. Also says whether no source changed while it ran."""
    with tempfile.TemporaryDirectory() as folder:
        # Text is compiled alone in its folder, so that it finds imports through -I only.
        Path(folder, TEXT_NAME).write_text(recipe.text or "", encoding="utf-8")
        started = Path(folder, TEXT_NAME).stat().st_ctime_ns
        outputs = ["-e", kind, "-n", "out", "--depfile", "out.d"]
        done = subprocess.run(command + outputs, cwd=folder, capture_output=True, check=False)
        log = done.stderr.decode(errors="replace").strip()
        if done.returncode:
            raise CompileError(log or f"the compiler ended with status {done.returncode}")
        if log:
            warnings.warn(log, stacklevel=5)
        listed = _dependencies(Path(folder, "out.d"))
        files = [file for file in listed if os.path.isabs(file)]
        sources = {
            file: _digest(file) for file in {*files, *_shadowing_paths(files, recipe.folders)}
        }
        unchanged = not any(started < os.stat(file).st_ctime_ns for file in files)
        return Entry(
            sources, Path(folder, "out.weft" if kind == "gradient" else "out.a").read_bytes()
        ), unchanged


def _command(recipe: Recipe, more: Sequence[str]) -> tuple[list[str], str]:
    """Also its key in the caches."""
    compiler = _compiler()
    command = [compiler, "compile", recipe.source, "target=" + recipe.target, *recipe.words, *more]
    command += [f"-I{folder}" for folder in recipe.folders]
    status = os.stat(compiler)
    identity = repr((command, recipe.text, status.st_size, status.st_mtime_ns, _processor()))
    return command, hashlib.sha256(identity.encode()).hexdigest() + ".pipeline"


def _make(recipe: Recipe, more: Sequence[str], kind: str) -> tuple[Entry, bool]:
    """From the disk cache, or else the compiler. Also says whether the sources held still."""
    command, key = _command(recipe, more)
    if (entry := _read_entry(key)) and _is_current(entry.sources):
        return entry, True
    entry, unchanged = _run(command, recipe, kind)
    if unchanged:
        _write_entry(key, entry)
    return entry, unchanged


def compile_recipe(recipe: Recipe, more: Sequence[str], libraries: tuple[str, ...]) -> Pipeline:
    key = (_command(recipe, more)[1], *libraries)
    if (known := _compiled.get(key)) and _is_current(known[0]):
        return known[1]
    entry, unchanged = _make(recipe, more, "static_library")
    # A schedule's file decides nothing about the gradient.
    files = [f for f in sorted(entry.sources.items()) if f[0] not in more]
    exact = recipe._replace(sources=tuple(files) if unchanged else ((recipe.source, ""),))
    loaded = Pipeline(entry.product, None, libraries, exact)
    if unchanged:
        _compiled[key] = entry.sources, loaded
    return loaded


def gradient_source(recipe: Recipe, flags: Sequence[str]) -> str:
    """What `-e gradient` writes, for the sources as they were when the pipeline was compiled."""
    if _is_current(dict(recipe.sources)):
        entry, unchanged = _make(recipe, flags, "gradient")
        if unchanged:
            return entry.product.decode()
    raise CompileError(
        "the source has changed since it was compiled, so its gradient would not match"
    )


def compile(
    source: PathLike,
    /,
    target: str = "host",
    *,
    pipeline: str | None = None,
    include: PathLike | Sequence[PathLike] = (),
    schedule: PathLike | None = None,
    link: PathLike | Sequence[PathLike] | float = (),
    **options: bool | int | float | str,
) -> Pipeline:
    """Compiles a `.weft` file, or a string of source, to a callable.

    `pipeline` picks one of several, `include` names folders of imports, `schedule` a file of
    schedules, and `link` a list of shared libraries with extern functions. Other keywords set the
    source's options, or `autoscheduler="weft"`. The result is cached until a source changes.
    """
    # A number or a word is for an option that has this name.
    if isinstance(link, int | float) or (isinstance(link, str) and not re.search(r"\.so\b", link)):
        options["link"], link = link, ()
    libraries = shared_paths(link)
    is_text = isinstance(source, str) and "{" in source and not os.path.isfile(source)
    text = str(source) if is_text else None
    if isinstance(include, str | os.PathLike):
        include = [include]
    folders = [os.path.abspath(folder) for folder in [*include, *(["."] if is_text else [])]]
    if {"windows", "android", "osx", "ios"} & {*target.replace(",", "-").split("-")}:
        raise CompileError(f"the target `{target}` is for another system than Linux")
    # A user context tells concurrent calls' errors apart.
    targets = [t if "user_context" in t else t + "-user_context" for t in target.split(",")]
    words = ["-g", pipeline] if pipeline else []
    for name, value in sorted(options.items()):
        if not name.isidentifier():
            raise CompileError(f"`{name}` is not an option's name")
        words.append(f"{name}={str(value).lower() if isinstance(value, bool) else value}")
    path = TEXT_NAME if is_text else os.path.abspath(source)
    recipe = Recipe(path, text, ",".join(targets), tuple(words), tuple(folders))
    more = ["--schedule", os.path.abspath(schedule)] if schedule else []
    return compile_recipe(recipe, more, libraries)
