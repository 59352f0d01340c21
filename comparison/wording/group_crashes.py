"""What crashed in a run of many groups."""

from collections.abc import Mapping

from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.crashes import Crashes
from shrinklab.tables.cells import list_names


def crashes_by_group(results: Mapping[str, Comparison], joint: Crashes) -> list[str]:
    """Each crash once, with the groups that it struck; then those outside any group."""
    struck: dict[str, list[str]] = {}
    for name, result in results.items():
        for sentence in result.crashed.sentences():
            struck.setdefault(sentence, []).append(name)
    return [
        *(f"In {list_names(names)}: {sentence}" for sentence, names in struck.items()),
        *joint.sentences(),
    ]
