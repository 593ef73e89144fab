"""Where the shipped data lives: inside the wheel, or at the top of a checkout."""

from pathlib import Path


def shipped(name: str) -> Path:
    package = Path(__file__).parent
    packed = package / "_data" / name
    return packed if packed.exists() else package.parent / name
