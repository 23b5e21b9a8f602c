"""Write docs/api.md anew from the docstrings: python -m tests.manual.api_page"""

import griffe

from tests.support import ROOT

PAGE = ROOT / "docs/api.md"
ORDER = "Decoder ValueDecoder EmbeddingTransformer load Model Stream Gallery"
INTRODUCTION = """\
# Python API

Each name is imported from `eegloom`, and [Using a model](using.md) shows them at work.
`help()` explains the arguments and attributes, as in `help(eegloom.Model.embed)`."""
PREFIXES = {
    griffe.ParameterKind.var_positional: "*",
    griffe.ParameterKind.var_keyword: "**",
}


def format_call(name, parameters):
    words = []
    for parameter in parameters:
        if parameter.kind == griffe.ParameterKind.keyword_only and "*" not in words:
            words.append("*")
        if parameter.kind in PREFIXES:
            words.append(PREFIXES[parameter.kind] + parameter.name)
        elif parameter.name not in ("self", "cls"):
            words.append(parameter.name + (f"={parameter.default}" if parameter.default else ""))
    return f"`{name}({', '.join(words)})`"


def summarise(member):
    """Return the docstring's first paragraph."""
    return " ".join(member.docstring.value.split("\n\n")[0].split())


def list_documented(class_, kind):
    """Return the names in the class docstring's section of that kind."""
    sections = class_.docstring.parse("google", warnings=False)
    return [entry.name for section in sections if section.kind == kind for entry in section.value]


def format_class(class_, shown):
    """`shown` collects the docstrings, so that an inherited one appears once."""
    members = [
        member
        for name, member in class_.all_members.items()
        if not name.startswith("_") and member.docstring and member.docstring not in shown
    ]
    shown.update(member.docstring for member in members)
    made = class_.all_members.get("__init__")
    is_made_by_user = made and (made.docstring or list_documented(class_, "parameters"))
    title = format_call(class_.name, made.parameters) if is_made_by_user else f"`{class_.name}`"
    paragraphs = [f"## {title}", summarise(class_)]
    attributes = list_documented(class_, "attributes")
    if attributes := attributes + [member.name for member in members if member.is_attribute]:
        paragraphs.append(f"Attributes: {', '.join(f'`{name}`' for name in attributes)}.")
    methods = [
        f"- {format_call(member.name, member.parameters)}: {summarise(member)}"
        for member in members
        if member.is_function
    ]
    return [*paragraphs, "\n".join(methods)] if methods else paragraphs


def page():
    package = griffe.load("eegloom", search_paths=[ROOT / "src"], allow_inspection=False)
    paragraphs, shown = [INTRODUCTION], set()
    for name in dict.fromkeys([*ORDER.split(), *package.exports]):
        if (member := package[name]).is_class:
            paragraphs += format_class(member, shown)
        else:
            paragraphs += [f"## {format_call(name, member.parameters)}", summarise(member)]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
