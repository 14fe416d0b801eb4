"""The structures that suit a data set."""

from jointcat.data.study import Study
from jointcat.model.structure import Shape

_MOST_FREE_RATIOS = 30


def candidates(study: Study) -> list[str]:
    """Those that the cluster size can identify, with chains only where the units follow each other."""
    shape = Shape.of(study)
    q, binary = shape.largest, shape.f == 2
    ordinal = binary or study.spec.margins != "nominal"
    sequence = q > 2 and study.units is not None and study.units.ordered
    propensity, units = "B" if binary else "D", len(shape.positions)
    free_ratios = shape.f**units - units * (shape.f - 1) - 1 if units == q else 0
    # Exchangeable binary units have one ratio for each order from 2 to q, and so q - 1 parameters to spend.
    wanted = {
        "I": True,
        "N": q >= 2,
        "L": q >= 3,
        propensity: q >= 3 if binary else q >= 2,
        "NL": q >= 4,
        f"N{propensity}": q >= 4,
        "L3": q >= 5,
        "M": sequence,
        "NM": sequence,
        "LM": sequence and q >= 4,
        "NLM": sequence and q >= 4,
        "M2": sequence and binary,
        "NM2": sequence and binary and q >= 4,
        "saturated": 0 < free_ratios <= _MOST_FREE_RATIOS and ((binary and q == 2) or bool(shape.units)),
        "gaussian": ordinal and q >= 2,
        "odds-ratio": ordinal and (q == 2 or sequence),
    }
    return [code for code, suits in wanted.items() if suits]
