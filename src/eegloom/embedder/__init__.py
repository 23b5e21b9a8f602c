"""Each window becomes a vector; windows with the same label lie close."""
