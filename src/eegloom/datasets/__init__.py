"""The simulator and downloads of public recordings. No stage depends on them."""
