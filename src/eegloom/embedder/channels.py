"""Which channels an embedder reads, when its recordings have different montages."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from eegloom.core.errors import EegloomError, format_list
from eegloom.corpus.store import Entry
from eegloom.preprocessing.quality.interpolation import MAX_INTERPOLATED_SHARE
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.electrodes.channels import standard_name

_COMMONEST_MONTAGES = 20
_VOTES_PER_PERSON = 10**6  # Whole numbers, so that equal candidates tie exactly.


def choose_channels(entries: Sequence[Entry]) -> tuple[str, ...]:
    """Of the montages, their overlaps and their majority, take the one that keeps most data."""
    recordings = Counter(entry.row.person for entry in entries)
    votes = Counter[frozenset[str]]()
    for entry in entries:  # Each person counts once, shared among their recordings.
        votes[frozenset(entry.channels)] += round(_VOTES_PER_PERSON / recordings[entry.row.person])
    common = [montage for montage, _ in votes.most_common(_COMMONEST_MONTAGES)]
    overlaps = [first & second for first, second in combinations(common, 2)]
    holders = Counter(name for entry in entries for name in entry.channels)
    majority = frozenset(name for name, count in holders.items() if 2 * count > len(entries))
    candidates = {*common, *overlaps, majority, frozenset.intersection(*votes)} - {frozenset()}

    def data_kept(channels: tuple[str, ...]) -> int:
        """Count people times channels. An interpolated channel costs twice what a real one adds."""
        total = 0
        for montage, count in votes.items():
            missing = len(set(channels) - montage)
            if missing <= MAX_INTERPOLATED_SHARE * len(channels):
                total += count * (len(channels) - 3 * missing)
        return total

    return max(sorted(tuple(sorted(channels)) for channels in candidates), key=data_kept)


def check_named_channels(channels: Sequence[str], settings: PreprocessSettings) -> None:
    """Refuse EOG or EMG channels that too few recordings have, or that leave no channel."""
    for setting in ("extra_channels", "eye_channels"):
        named = getattr(settings, setting)
        if lacking := [name for name in named if standard_name(name) not in channels]:
            raise EegloomError(
                f"preprocess.{setting} names {format_list(lacking)}, which the training "
                "recordings lack. `eegloom inspect FILE` lists a file's channels, and why any is "
                "left out."
            )
    if not settings.without_eye_channels(channels):
        raise EegloomError("preprocess.eye_channels names every channel, which leaves no EEG.")


def commonest_names(entries: Sequence[Entry], channels: Sequence[str]) -> tuple[str, ...]:
    """Return each channel as most of the recordings name it, such as T3 for T7."""
    counts = Counter(
        pair for entry in entries for pair in zip(entry.channels, entry.recorded_names, strict=True)
    )
    commonest = dict(pair for pair, _ in reversed(counts.most_common()))
    return tuple(commonest[name] for name in channels)
