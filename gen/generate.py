"""Writes the generated sources into a folder: generate.py FOLDER."""

import sys
from pathlib import Path

from emit_prototypes import emit_prototypes
from emit_tables import emit_call_numbers, emit_call_table
from emit_wrappers import emit_function_types, emit_wrappers
from table import TableError, read_calls

BANNER = "/* Generated from gen/calls.txt. Do not edit. */"


def generate(folder: Path) -> None:
    calls = read_calls(Path(__file__).with_name("calls.txt"))
    outputs = {
        "call_numbers.inc": emit_call_numbers(calls),
        "call_table.inc": emit_call_table(calls),
        "prototypes.inc": emit_prototypes(calls),
        "function_types.inc": emit_function_types(calls),
        "wrappers.c": emit_wrappers(calls),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in outputs.items():
        (folder / name).write_text("\n".join([BANNER, *lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        generate(Path(sys.argv[1]))
    except TableError as error:
        sys.exit(str(error))
