"""Checks that relative links in Markdown resolve, and that the docs named in sources exist."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import tap

FOLDERS = ("backends", "compiler", "docs", "examples", "ir", "lowering", "runtime", "tests")


def files() -> list[Path]:
    below = [path for folder in FOLDERS for path in (tap.ROOT / folder).rglob("*")]
    return sorted(path for path in [*tap.ROOT.iterdir(), *below] if path.is_file())


def prose(page: Path) -> str:
    """The page without its fenced code."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub names them: a repeated heading gets -1, -2 and so on."""
    found: set[str] = set()
    for heading in re.findall(r"(?m)^#+ +(.*)", prose(page)):
        name = anchor = re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{name}-{repeats}"
        found.add(anchor)
    return found


def resolves(link: str, start: Path, page: Path) -> bool:
    name, _, anchor = unquote(link).partition("#")
    target = start / name if name else page
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


def links(page: Path) -> list[str]:
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if not re.match(r"\w+:", link)]


def broken_links(page: Path) -> Iterator[str]:
    return (link for link in links(page) if not resolves(link, page.parent, page))


def test_broken_links_are_found() -> None:
    Path("other.md").write_text("# `weft run`, again\n## Twice\n## Twice\n```\n# Code\n```\n")
    good = ["other.md", "other.md#weft-run-again", "other.md#twice-1", "#here", "https://a.test/"]
    bad = ["missing.md", "other.md#code", "other.md#twice-2", "#twice"]
    page = Path("page.md")
    page.write_text("# Here\n`f[x](y)`\n" + "\n".join(f"[`a`]({link})" for link in good + bad))
    assert list(broken_links(page)) == bad


def test_links_in_markdown_resolve() -> None:
    pages = [path for path in files() if path.suffix == ".md"]
    assert len(pages) > 15
    broken = [f"{page}: {link}" for page in pages for link in broken_links(page)]
    assert not broken, "\n".join(broken)


def test_docs_named_in_sources_exist() -> None:
    named = [
        (path, name)
        for path in files()
        for name in re.findall(r"\bdocs/[\w/#.-]*\w", path.read_text(errors="replace"))
        if path.suffix != ".pyc"
    ]
    assert len(named) > 20
    missing = [f"{path}: {name}" for path, name in named if not resolves(name, tap.ROOT, path)]
    assert not missing, "\n".join(missing)


def test_the_readme_lists_every_page() -> None:
    listed = {tap.ROOT / link.partition("#")[0] for link in links(tap.ROOT / "README.md")}
    assert not (missing := set((tap.ROOT / "docs").rglob("*.md")) - listed), missing


tap.main(globals())
