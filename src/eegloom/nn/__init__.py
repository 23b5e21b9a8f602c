"""Network pieces that several models share. They know nothing of recordings or corpora."""
