"""Other people's networks: braindecode's by name, and any torch module by its import path."""
