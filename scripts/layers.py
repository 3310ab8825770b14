"""Reads src/layers.txt."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Layer:
    folder: str
    runs_in: str
    named: list[str]  # what the row says that it may use
    usable: set[str]  # those, the folders that all may use, and itself
    job: str


def read_layers(source: Path = ROOT / "src") -> dict[str, Layer]:
    """Raises ValueError for a row that is malformed, or names a folder that is not above it."""
    layers: dict[str, Layer] = {}
    for number, line in enumerate((source / "layers.txt").read_text().splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        cells = [cell.strip() for cell in line.split("|")]
        if len(cells) != 4:
            raise ValueError(f"layers.txt:{number}: a row needs four cells")
        folder, runs_in, named, job = cells[0], cells[1], cells[2].split(), cells[3]
        if unknown := [name for name in named if name not in layers]:
            raise ValueError(f"layers.txt:{number}: {unknown[0]} is not a folder above {folder}")
        common = [layer.folder for layer in layers.values() if layer.runs_in == "both"]
        layers[folder] = Layer(folder, runs_in, named, {folder, *common, *named}, job)
    return layers
