"""Writes the man page from the command's own help, so that the two always agree."""

import re
import subprocess
import sys

OPENING = r""".SH NAME
weft \- compile image and array pipelines ahead of time
.SH SYNOPSIS"""
CLOSING = r""".SH EXAMPLES
.nf
weft box.weft \-o out target=host\-cuda,host radius=2
cc \-I out main.c out/box.a \-lpthread \-ldl
.fi
.SH SEE ALSO
The language, schedules, targets and the runtime are described in the docs folder of Weft's source.
"""


def ask(*arguments: str) -> str:
    done = subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True, check=False)
    return (done.stdout or done.stderr).strip()


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-")
    return re.sub(r"(?m)^(?=[.'])", r"\\&", re.sub(r"`(.*?)`", r"\\fB\1\\fR", text))


def rows(table: str) -> list[tuple[str, str]]:
    """A row's term is indented by two spaces, and the lines that continue it by more."""
    parts = [re.split(r"\s{2,}", row.strip()) for row in re.split(r"\n  (?=\S)", table)]
    return [(term, " ".join(rest)) for term, *rest in parts]


def main() -> None:
    body, commands = ask("--help").split("\n\nCommands:\n")
    synopsis, *paragraphs = body.split("\n\n")
    print(f'.TH WEFT 1 "" "{escape(ask("--version"))}"\n{OPENING}')
    print("\n.br\n".join(escape(line.strip()) for line in synopsis[len("Usage:") :].splitlines()))
    print(".SH DESCRIPTION")
    for paragraph in paragraphs:
        if not paragraph.startswith(" "):
            print(f".PP\n{escape(paragraph)}")
            continue
        for term, meaning in rows(paragraph):
            print(f".TP\n\\fB{escape(term)}\\fR\n{escape(meaning)}".rstrip())
    print(".SH COMMANDS")
    for name, summary in rows(commands):
        print(f".TP\n\\fBweft {name}\\fR\n{escape(summary)}")
        if name != "compile":
            print(f".IP\n.nf\n{escape(ask(name, '--help'))}\n.fi")
    print(CLOSING, end="")


main()
