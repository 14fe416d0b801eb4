"""Long runs of `jointcat.bayes` with its defaults: python -m benchmarks.posterior [CASE ...].

Fails unless each reaches R-hat below 1.01 and an effective sample size above 400, without a divergence.
"""

import sys
import time
from typing import Any

import jointcat as jc


def cases() -> dict[str, dict[str, Any]]:
    """The arguments of each case."""
    stacked = {"cluster": "cluster", "unit": "unit"}
    slides = jc.stack(jc.datasets.load("pathologists"), {"carcinoma": list("ABCDEFG")})
    raters = {"formula": "carcinoma ~ unit", "data": slides, "weights": "count", **stacked}
    children = {"formula": "wheeze ~ age + smoking", "data": jc.datasets.load("wheeze")}
    eyes = jc.stack(jc.datasets.load("wesdr"), {"grade": ["right", "left"]})
    return {
        "pathologists-L": raters | {"association": "L"},
        "pathologists-NL": raters | {"association": "NL"},
        "wheeze-M": children | {"cluster": "id", "unit": "age", "association": "M"},
        "wesdr-gaussian": {"formula": "grade ~ duration + hba1c", "data": eyes, "association": "gaussian"}
        | stacked,
    }


def main(names: list[str]) -> int:
    """Print one row of a Markdown table per case, and return the exit status."""
    known, failed = cases(), False
    if unknown := set(names) - set(known):
        sys.exit(f"Unknown case {', '.join(unknown)}. Choose from {', '.join(known)}.")
    print("| Case | Largest R-hat | Smallest bulk ESS | Smallest tail ESS | Divergences | CPU seconds |")
    print("|---|---|---|---|---|---|")
    for name in names or known:
        start = time.process_time()
        posterior = jc.bayes(**known[name], rng=1)
        seconds, table = time.process_time() - start, posterior.diagnostics
        print(
            f"| {name} | {table['r_hat'].max():.4f} | {table['ess_bulk'].min():.0f} | "
            f"{table['ess_tail'].min():.0f} | {posterior.divergences} | {seconds:.0f} |",
            flush=True,
        )
        failed |= not posterior.converged
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
