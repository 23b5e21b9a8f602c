"""Allowing for a confound, by scoring only windows among which it says nothing of the label.

The windows are stratified by the confound's own answers, as by a propensity score, and each stratum
is thinned until its labels are as common as they are overall.
Rosenbaum and Rubin (1984), Journal of the American Statistical Association 79:516.
"""

from collections.abc import Sequence

import numpy as np

from eegloom.core.arrays import Array, positions_by_number, spread_evenly
from eegloom.targets.outcome import Predicted


def match_windows(controls: Sequence[Predicted]) -> Array:
    """Return the positions of the matched windows. A perfect confound leaves none."""
    labels = np.unique(controls[0].true_strata, return_inverse=True)[1]
    answers = np.column_stack([control.answer_strata for control in controls])
    totals, kept = np.bincount(labels), []
    for windows in positions_by_number(np.unique(answers, axis=0, return_inverse=True)[1]):
        by_label = [windows[labels[windows] == label] for label in range(len(totals))]
        share = (np.bincount(labels[windows], minlength=len(totals)) / totals).min()
        for members, total in zip(by_label, totals, strict=True):
            kept.append(members[spread_evenly(len(members), round(share * total))])
    return np.sort(np.concatenate(kept))
