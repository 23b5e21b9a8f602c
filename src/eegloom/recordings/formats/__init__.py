"""A reader for each family of files. Each returns a `Source`, and chooses no channels."""

MNE_READERS = {
    ".vhdr": "brainvision",
    ".ahdr": "brainvision",
    ".fif": "fif",
    ".fif.gz": "fif",
    ".gdf": "gdf",
    ".set": "eeglab",
    ".cnt": "cnt",
    ".raw": "egi",
    ".mff": "egi",
    ".data": "nicolet",
    ".eeg": "nihon",
    ".cdt": "curry",
    ".nedf": "nedf",
    ".nxe": "eximia",
    ".lay": "persyst",
    ".ns3": "nsx",
    ".mefd": "mef",
}
"""By the ending of a file's name. It stands here since MNE is slow to import."""
