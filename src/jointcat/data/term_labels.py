"""A formula's terms under the labels that a design gives them."""

from jointcat.data.design import formula_terms


def labelled_terms(terms: str) -> dict[str, tuple[str, ...]]:
    """Each term's factors as a formula writes them, under its label, which has no backticks or outer braces."""
    return {
        ":".join(f[1:-1] if f.startswith("{") else f for f in factors).replace("`", ""): factors
        for factors in formula_terms(terms)
    }
