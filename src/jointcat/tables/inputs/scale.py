"""The grades of a numbered scale that nobody used."""

from dataclasses import replace

from jointcat.data.whole_scale import whole_scale
from jointcat.errors import Notice, listing
from jointcat.tables.inputs.profiles import Profiles


def with_unused_grades(clusters: Profiles) -> Profiles:
    """Levels that nobody declared, on their `whole_scale`."""
    labels, whole = clusters.declared.values, whole_scale(clusters.declared)
    if whole == clusters.declared:
        return clusters
    if whole is None:
        text = f"The levels {listing(labels)} count as evenly spaced. If they are not, list the whole scale"
        notice = Notice("uneven-levels", f"{text} with levels= (--levels).")
        return replace(clusters, notices=(*clusters.notices, notice))
    unused = listing(label for label in whole.values if label not in labels)
    text = (
        f"The level {unused} never occurs, but keeps its place on the scale. If the scale has no such level, "
        "list its levels with levels= (--levels)."
    )
    return replace(clusters, declared=whole, notices=(*clusters.notices, Notice("empty-level", text)))
