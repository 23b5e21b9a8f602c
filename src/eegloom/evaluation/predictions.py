"""A model's answers for new recordings, in a few lines for a terminal."""

from collections.abc import Mapping, Sequence

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array
from eegloom.core.errors import format_count, format_list
from eegloom.corpus.label_types import parse_number
from eegloom.evaluation.wording import format_metric, within_sentence
from eegloom.model import Predictions


def describe_answers(answers: Predictions) -> str:
    """Say how often each class was predicted, or the mean value, and score any labels."""
    if answers.classes:
        counts = (f"{name} {np.sum(answers.predicted == name)}" for name in answers.classes)
        told = format_list(counts)
    else:
        told = f"mean {answers.predicted.mean():.4g}"
    windows = format_count(len(answers.predicted), "window")
    return f"{windows}: {told}. {describe_score([answers])}".strip()


def describe_score(results: Sequence[Predictions]) -> str:
    """Score the labelled windows of one model's results together. Without any, return ""."""
    labels = np.concatenate([answers.labels for answers in results])
    if classes := results[0].classes:
        probabilities = np.concatenate([np.asarray(answers.probabilities) for answers in results])
        return _score_classes(labels, classes, probabilities)
    return _score_values(labels, np.concatenate([answers.predicted for answers in results]))


def _score_classes(labels: Array, classes: Sequence[str], probabilities: Array) -> str:
    genuine = labels[:, None] == np.array(classes)
    is_known, class_count = genuine.any(1), genuine.any(0).sum()
    comparisons = metrics.Comparisons(probabilities[is_known], genuine[is_known])
    true, predicted = comparisons.genuine.argmax(1), comparisons.scores.argmax(1)
    sentences = []
    if class_count == 1:
        share = np.mean(true == predicted)
        sentences.append(f"{share:.0%} agree with the label {classes[true[0]]}.")
    elif class_count:
        scores = {
            "balanced_accuracy": metrics.balanced_accuracy(
                metrics.confusion(true, predicted, len(classes))
            ),
            "auroc": metrics.mean_auroc(comparisons.by_label()),
        }
        sentences.append(_list_scores(scores, f"guessing: {1 / len(classes):.1%} and 0.5"))
    if unknown := sorted(set(labels[~is_known]) - {""}):
        sentences.append(f"Not scored, as the model lacks them: {', '.join(unknown):.80}.")
    return " ".join(sentences)


def _score_values(labels: Array, predicted: Array) -> str:
    true = np.array([parse_number(label) for label in labels])
    is_known = np.isfinite(true)
    if not is_known.any():
        return ""
    true, predicted = true[is_known], predicted[is_known]
    scores = {"mean_absolute_error": float(np.abs(predicted - true).mean())}
    if np.ptp(true):
        scores["r2"] = metrics.r_squared(true, predicted, np.ones(len(true)))
    return _list_scores(scores, f"the labels' mean is {true.mean():.4g}")


def _list_scores(scores: Mapping[str, float], remark: str) -> str:
    parts = [
        f"{within_sentence(metrics.METRICS[name].title)} {format_metric(name, value)}"
        for name, value in scores.items()
    ]
    return f"Against the labels: {' and '.join(parts)} ({remark})."
