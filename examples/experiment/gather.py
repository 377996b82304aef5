"""Prints every evaluation."""

from pathlib import Path

print(*sorted(path.read_text() for path in Path("results").glob("noise-*.txt")), sep="", end="")
