"""Writes the man pages from the command's help and its option table, so that they stay true.

usage: man_pages.py COMMAND FOLDER
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

MANUAL = "The manual is in share/doc/mpiguard/docs, under the prefix that mpiguard is installed in."

LIBRARY_DESCRIPTION = """\
Preloaded into an MPI job, the library records what each rank is doing. When the job hangs, crashes
or runs out of memory, a monitor process on each host works out which rank is the cause and on which
line, prints a verdict on standard error, and writes a report. The program needs no rebuild. A
healthy job prints nothing and leaves nothing."""

VALUE_RULES = """\
Values ignore letter case and surrounding spaces or quotes, and an empty value means the default.
A bad value or an unknown `MPIGUARD_` name gets one warning on each host, and the job runs with the
default."""


def roff(text: str) -> str:
    """Escapes text, and sets what is in backquotes in bold."""
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    return re.sub(r"^\.", r"\\&.", text, flags=re.M)


def verbatim(lines: list[str]) -> list[str]:
    return [".PP", ".nf", *(roff(line.strip()) for line in lines), ".fi"]


def tagged(lines: list[str]) -> list[str]:
    """Turns help's '  --flag VALUE  meaning', with its continuation lines, into a list."""
    result = []
    for line in lines:
        if re.match(r"  \S|      --", line):
            tag, _, meaning = line.strip().partition("  ")
            result += [".TP", roff(f"`{tag}`"), roff(meaning.strip())]
        else:
            result.append(roff(line.strip()))
    return [line for line in result if line]


def sections_of(help_text: str) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {"SYNOPSIS": [], "DESCRIPTION": []}
    for paragraph in help_text.strip().split("\n\n"):
        lines = paragraph.splitlines()
        heading = re.fullmatch(r"([A-Z][a-z ]*):", lines[0])
        if lines[0].lower().startswith("usage: "):
            sections["SYNOPSIS"] = verbatim([lines[0].partition(" ")[2], *lines[1:]])
        elif heading:
            layout = verbatim if heading[1].startswith("Example") else tagged
            sections[heading[1].upper()] = layout(lines[1:])
        elif lines[0].startswith("  "):
            sections.setdefault("OPTIONS", []).extend(tagged(lines))
        else:
            sections["DESCRIPTION"] += [".PP", roff(paragraph)]
    return sections


class Pages:
    def __init__(self, command: str, folder: Path) -> None:
        self.command = command
        self.folder = folder
        self.version = self.ask("--version").strip()
        listing = self.ask("--help").partition("Commands:\n")[2].partition("\n\n")[0]
        self.verbs = dict(re.findall(r"^  (\w+) +(.*)$", listing, re.M))

    def ask(self, *arguments: str) -> str:
        # The command would refuse a mistake in the builder's own settings.
        clean = {key: value for key, value in os.environ.items() if not key.startswith("MPIGUARD_")}
        return subprocess.check_output([self.command, *arguments], text=True, env=clean)

    def write(self, name: str, number: int, summary: str, sections: dict[str, list[str]]) -> None:
        others = ["mpiguard(1)", *(f"mpiguard-{verb}(1)" for verb in self.verbs), "libmpiguard(7)"]
        others.remove(f"{name}({number})")
        lines = [f'.TH {name.upper()} {number} "" "{self.version}"', ".nh", ".ad l",
                 ".SH NAME", roff(f"{name} - {summary}")]
        for heading, body in sections.items():
            lines += [f".SH {heading}", *body]
        lines += [".SH SEE ALSO", roff(", ".join(others)), ".PP", roff(MANUAL)]
        path = self.folder / f"man{number}" / f"{name}.{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n")

    def variables(self) -> list[str]:
        lines = [roff(VALUE_RULES)]
        for option in json.loads(self.ask("options", "--json")):
            values = ", ".join(option["values"])
            if option["type"] in ("duration", "size"):
                values = f"such as {values}"
            lines += [".TP", roff(f"`{option['variable']}` {values}".strip()),
                      roff(f"{option['meaning']} Default: {option['default']}.")]
        return lines

    def write_all(self) -> None:
        for verb, summary in self.verbs.items():
            self.write(f"mpiguard-{verb}", 1, summary, sections_of(self.ask(verb, "--help")))
        self.write("libmpiguard", 7, "guard an MPI job by preloading", {
            "SYNOPSIS": verbatim(["LD_PRELOAD=libmpiguard.so mpirun -n 4 ./app"]),
            "DESCRIPTION": [roff(LIBRARY_DESCRIPTION)],
            "ENVIRONMENT": self.variables(),
            "FILES": tagged(["  $MPIGUARD_DIR/mpiguard-JOB/  report.txt, report.json, snapshots",
                             "  /dev/shm/mpiguard*  the ranks' records, while the job runs"]),
        })
        self.write("mpiguard", 1, "diagnose a hung or failed MPI job",
                   sections_of(self.ask("--help")))


if __name__ == "__main__":
    Pages(sys.argv[1], Path(sys.argv[2])).write_all()
