"""Example suites that ship with evalsite, and the small targets that they evaluate."""

from pathlib import Path

FOLDER = Path(__file__).parent
