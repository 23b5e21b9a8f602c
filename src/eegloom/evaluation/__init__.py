"""The final validation on test people, beside a classical baseline."""
