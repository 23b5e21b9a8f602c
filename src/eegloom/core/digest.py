"""A hash of a file or a folder, by names and content."""

import hashlib
from pathlib import Path


def digest(path: Path, pattern: str = "*") -> str:
    """For a folder, only files that match `pattern` count, at any depth."""
    total = hashlib.sha256()
    for file in sorted(path.rglob(pattern)) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as content:
                own = hashlib.file_digest(content, "sha256").hexdigest()
            total.update(f"{file.relative_to(path).as_posix()}:{own}\n".encode())
    return total.hexdigest()
