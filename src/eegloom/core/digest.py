"""A hash of a file or a folder, by names and content."""

import hashlib
from pathlib import Path


def digest(path: Path, *patterns: str) -> str:
    """For a folder with `patterns`, only files that match one count, at any depth."""
    total = hashlib.sha256()
    files = {file for pattern in patterns or "*" for file in path.rglob(pattern)}
    for file in sorted(files) if path.is_dir() else [path]:
        if file.is_file():
            total.update(f"{file.relative_to(path).as_posix()}:{file_hash(file)}\n".encode())
    return total.hexdigest()


def file_hash(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
