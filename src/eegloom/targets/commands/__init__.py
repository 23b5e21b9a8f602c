"""The commands of a BCI: at any time beside an idle class, or early in a cued trial."""
