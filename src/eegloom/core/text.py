"""Turning the bytes of users' files into text."""

from eegloom.core.errors import EegloomError


def decode_text(content: bytes) -> str:
    """Decode UTF-8, UTF-16 with its byte order mark, or Windows-1252, as spreadsheets save them."""
    from bs4 import UnicodeDammit  # Slow to import.

    if not content:
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    if decoded.unicode_markup is None or decoded.contains_replacement_characters:
        raise EegloomError("its text is in no known encoding. Save it as UTF-8")
    return decoded.unicode_markup
