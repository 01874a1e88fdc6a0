"""The release's number, and what tells two builds of it apart."""

import hashlib
from pathlib import Path

__version__ = "0.2.0"


def fingerprint(package: Path = Path(__file__).parent) -> str:
    """The version and a hash of the modules. A checkout and its wheel agree, whatever their line endings."""
    digest = hashlib.sha256()
    for parts in sorted(path.relative_to(package).with_suffix("").parts for path in package.rglob("*.py")):
        if parts[0] != "experiments" and all(part.isidentifier() for part in parts):
            digest.update(package.joinpath(*parts).with_suffix(".py").read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__} ({digest.hexdigest()[:8]})"
