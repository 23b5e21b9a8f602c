"""What every layer shares: errors, typed settings, stored formats and the console."""
