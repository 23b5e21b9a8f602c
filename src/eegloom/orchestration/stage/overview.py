"""The name, description and headline metrics that MLflow shows for a finished run."""

import textwrap

from eegloom.evaluation.report.summary import format_results
from eegloom.evaluation.report.verdict import give_verdict, list_caveats, rank_baselines
from eegloom.evaluation.results import Scorecard
from eegloom.tracking.record import Overview


def make_overview(test: Scorecard, dataset: str, data_path: str, data_hash: str) -> Overview:
    """A small study's name and text lead with its cross-validation. The metrics are the model's."""
    pooled = test.pooled
    lead = [f"Cross-validated: {give_verdict(pooled).text}", "The saved model:"] if pooled else []
    name = f"{test.label}: {test.format_score()} {test.metric.name}"
    if pooled:
        name = f"{test.label}: {pooled.format_score()} {pooled.metric.name}, cross-validated"
    # The results name a user's columns. Markdown leaves an indented block as it is.
    results = textwrap.indent(format_results(test), "    ")
    references = {
        f"best_baseline_{test.headline}": test.score(rank_baselines(test)[0]),
        "chance_level": test.chance_level,
    }
    return Overview(
        name=f"{name} (simulated)" if test.simulated else name,
        description="\n\n".join([*lead, give_verdict(test).text, *list_caveats(test), results]),
        metrics=test.systems["model"] | references,
        dataset=dataset,
        data_path=data_path,
        data_hash=data_hash,
    )
