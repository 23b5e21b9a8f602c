"""All that the report shows beyond scores: its figures, and why the model answers as it does."""

from matplotlib.figure import Figure

from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.network import Embedder
from eegloom.evaluation.conclusion import draw_answers
from eegloom.evaluation.explain.averages import draw_class_averages
from eegloom.evaluation.explain.calibration_gain import measure_calibration
from eegloom.evaluation.explain.dependence import measure_dependence
from eegloom.evaluation.explain.examples import draw_examples
from eegloom.evaluation.explain.fewer_channels import measure_fewer_channels
from eegloom.evaluation.explain.figures import draw_calibration, draw_dependence, draw_map
from eegloom.evaluation.results import Details
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.scores import Outcomes
from eegloom.targets.base import WindowVectors
from eegloom.targets.events.detection import Detection


def explain(
    embedder: Embedder,
    data: ReadoutData,
    test: WindowVectors,
    answers: Outcomes,
    details: Details,
    settings: EvaluationSettings,
) -> tuple[Details, dict[str, Figure]]:
    """Return the details with the target's explanations, and the figures by their file names."""
    config, target = embedder.config, data.target
    figures = draw_answers(answers) | {"map.png": draw_map(test, target)}
    figures |= draw_class_averages(config, data.training, settings.average_channels)
    if isinstance(answers.model, Detection):
        figures["examples.png"] = draw_examples(config, test.windows, answers.model)
    if "calibration" in target.explanations and not answers.commands:
        details = details.updated(**measure_calibration(target, test, embedder.decision, settings))
        if details.calibration_curve:
            figures["calibration.png"] = draw_calibration(details.calibration_curve)
    if "dependence" in target.explanations and settings.dependence_windows:
        dependence = measure_dependence(embedder, test.windows, settings.dependence_windows)
        details = details.updated(dependence=dependence)
        figures["dependence.png"] = draw_dependence(dependence, *target.error_axis)
    if settings.fewer_channels_windows and len(config.channels) > 1 and target.by_window is target:
        caps = measure_fewer_channels(embedder, data, test.windows, settings)
        details = details.updated(fewer_channels=caps)
    return details, figures
