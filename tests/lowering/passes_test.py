"""Holds the dumps before and after each lowering pass to the comments in passes/PASS.weft.

Usage: passes_test.py WEFT. docs/internals/testing.md describes the comments.
"""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import tap

WEFT = Path(sys.argv[1]).resolve()
FOLDER = Path(__file__).resolve().parent / "passes"
TARGETS = {
    "x86": "x86-64-linux",
    "arm": "arm-64-linux",
    "cuda": "x86-64-linux-cuda",
    "vulkan": "x86-64-linux-vulkan",
}


@dataclass
class Pattern:
    text: str
    line: int
    is_wanted: bool

    def regex(self) -> re.Pattern[str]:
        return re.compile(".*?".join(map(re.escape, self.text.split("..."))))


@dataclass
class Case:
    file: Path
    pipeline: str
    target: str
    options: list[str]
    before: list[Pattern] = field(default_factory=list)
    after: list[Pattern] = field(default_factory=list)
    is_unchanged: bool = False


def read_cases(file: Path) -> list[Case]:
    cases: list[Case] = []
    pipeline = ""
    for number, line in enumerate(file.read_text().splitlines(), 1):
        word, _, rest = line.partition(" ")
        if word == "pipeline":
            pipeline = rest.partition("(")[0]
        elif word == "#target":
            target, *options = rest.split()
            cases.append(Case(file, pipeline, target, options))
        elif cases and word in ("#before", "#before-not", "#after", "#after-not") and rest.strip():
            patterns = cases[-1].before if word.startswith("#before") else cases[-1].after
            patterns.append(Pattern(rest.strip(), number, not word.endswith("-not")))
        elif cases and line == "#unchanged":
            cases[-1].is_unchanged = True
        elif word.startswith("#") and word != "#":
            sys.exit(f"{file}:{number}: cannot read `{line}`")
    return cases


def dumps_of(case: Case) -> dict[str, str]:
    """What each pass leaves, in the order of the table, with long lines put back together."""
    short, dash, features = case.target.partition("-")
    target = f"target={TARGETS[short]}{dash}{features}"
    flags = ["-g", case.pipeline, "-e", "c_header", "--validate", "--dump-after", "all"]
    text = tap.finish(WEFT, case.file, target, *case.options, *flags, timeout=60).stderr
    _, *parts = re.split(r"^# After (\w+)\n", text, flags=re.MULTILINE)
    return {name: unwrap(dump) for name, dump in zip(parts[::2], parts[1::2], strict=True)}


def unwrap(dump: str) -> str:
    """A nested line is indented by two more columns, and the rest of a long one by four."""
    lines: list[str] = []
    indent = 0
    for line in dump.strip().splitlines():
        own = len(line) - len(line.lstrip())
        if lines and own == indent + 4:
            lines[-1] += " " + line.lstrip()
        else:
            lines.append(line)
            indent = own
    return "\n".join(lines) + "\n"


def first_failure(patterns: list[Pattern], dump: str) -> Pattern | None:
    """Wanted patterns match in order. The others must not, between the wanted ones around them."""
    start = 0
    unwanted: list[Pattern] = []
    for pattern in patterns:
        if not pattern.is_wanted:
            unwanted.append(pattern)
            continue
        match = pattern.regex().search(dump, start)
        if not match:
            return pattern
        if found := first_found(unwanted, dump[start : match.start()]):
            return found
        start, unwanted = match.end(), []
    return first_found(unwanted, dump[start:])


def first_found(patterns: list[Pattern], text: str) -> Pattern | None:
    return next((pattern for pattern in patterns if pattern.regex().search(text)), None)


def check(case: Case) -> None:
    dumps = dumps_of(case)
    position = list(dumps).index(case.file.stem)
    before, after = ["", *dumps.values()][position : position + 2]
    for patterns, dump in (case.before, before), (case.after, after):
        if failed := first_failure(patterns, dump):
            problem = "is missing from" if failed.is_wanted else "should not be in"
            raise AssertionError(f"{case.file}:{failed.line}: `{failed.text}` {problem}\n{dump}")
    if case.is_unchanged:
        assert case.before, "say with #before what the pass must leave alone"
        assert before == after, f"the pass changed\n{before}\ninto\n{after}"
    else:
        assert first_failure(case.after, before), f"#after holds without the pass too:\n{before}"


CASES = [case for file in sorted(FOLDER.glob("*.weft")) for case in read_cases(file)]


def test_every_pass_has_a_case_that_it_changes() -> None:
    passes = set(dumps_of(CASES[0]))
    tested = {case.file.stem for case in CASES if not case.is_unchanged}
    assert passes == tested, f"untested: {passes - tested}; not passes: {tested - passes}"


def test_the_architecture_page_shows_real_dumps_and_every_pass() -> None:
    page = (FOLDER.parents[2] / "docs/internals/architecture.md").read_text()
    source = Path("smooth.weft")
    source.write_text(re.findall(r"```weft\n(.*?)```", page, re.DOTALL)[0])
    dumps = dumps_of(Case(source, "smooth", "cuda", []))
    excerpts = re.findall(r"```dump (\w+)\n(.*?)```", page, re.DOTALL)
    assert excerpts
    for name, excerpt in excerpts:
        patterns = [Pattern(line.strip(), 0, True) for line in excerpt.splitlines()]
        failed = first_failure(patterns, dumps[name])
        assert not failed, f"`{failed.text}` is not in the dump after {name}:\n{dumps[name]}"
    assert re.findall(r"^\| (?:`\w+` )?\| `(\w+)` \|", page, re.MULTILINE) == list(dumps)


def test_patterns_are_matched_in_order() -> None:
    def holds(*lines: str) -> bool:
        patterns = [Pattern(line.lstrip("!"), 0, line[0] != "!") for line in lines]
        return not first_failure(patterns, "a[i] = 1\nbarrier\nb[i] = 22\n")

    assert holds("a[...] = 1", "barrier", "!barrier", "b[i] = 22")
    assert not holds("b[i]", "a[i]")
    assert not holds("barrier", "barrier")
    assert not holds("a[...22")
    assert not holds("a[i]", "!barrier", "b[i]")
    assert not holds("a[i]", "!22")


tests: dict[str, Callable[[], None]] = {}
for case in CASES:
    title = " ".join([f"test_{case.file.stem}: {case.pipeline} on {case.target}", *case.options])
    assert title not in tests, f"{case.file} has a case twice: {title}"
    tests[title] = partial(check, case)
tap.main(globals() | tests)
