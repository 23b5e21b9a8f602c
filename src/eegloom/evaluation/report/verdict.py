"""How far to believe a test, in words: against guessing, against the baselines, and its caveats."""

from typing import NamedTuple

from eegloom.core.errors import format_count, within_sentence
from eegloom.evaluation.results import Scorecard
from eegloom.evaluation.systems.names import (
    OUR_SYSTEMS,
    RIVAL_PREFIX,
    SYSTEMS,
    TWIN,
    describe_control,
)


class Standing(NamedTuple):
    model_wins: bool
    """Whether the model beats every baseline, by more than chance."""
    text: str


def give_verdict(test: Scorecard) -> Standing:
    """Say how the model stands against guessing and, if it beats that, against its baselines."""
    if test.detection and not test.detection.events:
        return Standing(False, "No event is marked, so only the false alarms can be scored.")
    if test.chance_level is None:
        return _compare_with_baselines(test)
    chance = f"Guessing would reach {test.metric.format(test.chance_level)}."
    rest, size = test.without_suspects, test.chance_test
    if rest and size and size.at_chance is False and rest.at_chance is not False:
        scores = f"With everything, its {_describe_scores(test)}"
        return Standing(False, f"{describe_without_suspects(test)} {chance} {scores}")
    if test.at_chance is None and size:
        doubt = (
            f"There are too few test {size.unit} ({size.units}) to say whether the model beats "
            f"guessing. That takes {size.enough}."
        )
    elif test.at_chance:
        doubt = "The model is at chance: the test does not show that it beats guessing."
    else:
        standing = _compare_with_baselines(test)
        sentences = standing.text, describe_without_suspects(test), chance
        return standing._replace(text=" ".join(filter(None, sentences)))
    return Standing(False, f"{doubt} {chance} Its {_describe_scores(test)}")


def describe_without_suspects(test: Scorecard) -> str:
    if not (rest := test.without_suspects):
        return ""
    sources = " and ".join(describe_control(name).source for name in (*rest.removed, *rest.matched))
    if not rest.score:
        return f"These recordings cannot tell the label from {sources}, so there is no verdict."
    findings = {
        False: "which still beats guessing",
        True: "which may be chance",
        None: f"but only {format_count(rest.windows, 'window')} can be compared, too few to say",
    }
    return (
        f"Without {sources}, the model's {test.metric.name} is "
        f"{test.metric.format(rest.score.value)}, {findings[rest.at_chance]}."
    )


def advise_on_size(test: Scorecard) -> list[str]:
    """Say how to get a verdict, if a study's one test split is too small for it."""
    if test.crossvalidation or not test.chance_test or test.chance_test.at_chance is not None:
        return []
    return ["Add recordings, or run the command crossvalidate, which tests all of them in turn."]


def rank_baselines(test: Scorecard) -> list[str]:
    """Return the baselines that were scored, the best first."""
    baselines = [system for system in test.systems if system not in (*OUR_SYSTEMS, TWIN)]
    return sorted(baselines, key=test.score, reverse=test.metric.higher_is_better)


def describe_pretraining(test: Scorecard) -> list[str]:
    """Say how the model stands against its twin from random weights, if that was trained."""
    if TWIN not in test.systems:
        return []
    score, twin_score = test.score(), test.score(TWIN)
    is_better = (score > twin_score) == test.metric.higher_is_better
    if test.within_chance[TWIN] or score == twin_score or (is_better and test.at_chance):
        effect = "makes no clear difference"
    else:
        effect = "helps" if is_better else "does harm"
    return [
        f"Pretraining {effect}: the {test.metric.name} is {test.format_score()} with it, and "
        f"{test.format_score(TWIN)} without."
    ]


def describe_guessing(test: Scorecard) -> list[str]:
    if not test.guessing:
        return []
    names = [
        _name_system(k) if k in test.systems else describe_control(k).source for k in test.guessing
    ]
    return [
        "These learnt nothing that held on other training data, so they only guess: "
        f"{', '.join(names)}."
    ]


def list_caveats(test: Scorecard) -> list[str]:
    """Return a sentence for each reason why the metrics may be optimistic."""
    caveats = []
    for name, control in test.controls.items():
        if control.is_suspect is not False:
            title, warning, _ = describe_control(name)
            if control.is_suspect is None:
                warning = "The test is too small to say whether that is chance."
            score = test.metric.format(control.score)
            caveats.append(f"A control reaches {score}: {within_sentence(title)}. {warning}")
    if count := test.recordings_left_out:
        people = format_count(test.people_left_out, "person", "people")
        caveats.append(
            f"The test leaves out {format_count(count, 'recording')} with under a quarter of the "
            f"model's channels, and with that {people}."
        )
    optimistic = "so the score is optimistic."
    for unit, count in (
        ("recording", test.people_with_one_recording),
        ("session", test.people_with_one_session),
    ):
        if count:
            who = format_count(count, "person was", "people were")
            caveats.append(f"{who} enrolled and recognised in one {unit}, {optimistic}")
    if test.sessions_may_be_shared:
        caveats.append(f"People may be enrolled and recognised in one session, {optimistic}")
    if count := test.people_seen_in_pretraining:
        network = "encoder or the tokenizer" if test.uses_encoder else "tokenizer"
        caveats.append(f"The {network} was pretrained on {count} of the test people, {optimistic}")
    if count := test.namesakes:
        who = format_count(count, "person has", "people have")
        caveats.append(
            f"{who} the code of someone in training. If they are the same people, the score does "
            "not hold for new ones."
        )
    if test.simulated:
        caveats.append("The recordings are simulated, so these results say nothing about real EEG.")
    return caveats


def _name_system(key: str) -> str:
    return within_sentence(SYSTEMS[key]) if key in SYSTEMS else key.removeprefix(RIVAL_PREFIX)


def _describe_scores(test: Scorecard) -> str:
    if not (baselines := rank_baselines(test)):
        return f"{test.metric.name} is {test.format_score()}."
    best = baselines[0]
    return (
        f"{test.metric.name} is {test.format_score()}, and the best baseline's "
        f"{test.format_score(best)} ({_name_system(best)})."
    )


def _compare_with_baselines(test: Scorecard) -> Standing:
    if not (baselines := rank_baselines(test)):
        return Standing(True, f"The model beats guessing: its {_describe_scores(test)}")
    best, second_best, *_ = baselines
    of_model, of_best = test.format_score(), test.format_score(best)
    is_tie = of_model == of_best
    is_ahead = (test.score() > test.score(best)) == test.metric.higher_is_better and not is_tie
    unbeaten = [system for system in baselines if test.within_chance.get(system)]
    may_be_chance = best in unbeaten and not is_tie
    model_wins = is_ahead and not unbeaten
    if is_ahead:
        standing = "beats every baseline" if model_wins else "is ahead"
        text = f"The model {standing}: its {_describe_scores(test)}"
    else:
        standing = "does as well" if is_tie else "is ahead" if may_be_chance else "wins"
        text = (
            f"A baseline {standing} ({_name_system(best)}): its {test.metric.name} is {of_best}, "
            f"and the model's {of_model}."
        )
    if may_be_chance:
        text += " That difference may be chance."
    elif is_ahead and unbeaten:
        text += f" Its lead over another may be chance ({_name_system(unbeaten[0])})."
    if best == "untrained" and (may_be_chance or not is_ahead):
        text += (
            " Both have a fitted readout, so gradient training shows no gain. The best other "
            f"baseline has {test.format_score(second_best)} ({_name_system(second_best)})"
        )
        text += ", a difference that may be chance." if second_best in unbeaten else "."
    return Standing(model_wins, text)
