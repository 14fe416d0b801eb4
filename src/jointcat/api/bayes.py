"""`jointcat.bayes`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointcat.arrays import Seed, seeded
from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import LinkName, MarginsName, Specification
from jointcat.errors import Notice, listing, warn
from jointcat.estimate.bayes.nuts import library
from jointcat.estimate.bayes.sample import Settings, sample
from jointcat.estimate.bayes.target import Target
from jointcat.estimate.likelihood.space import listed_constraints
from jointcat.inference.bias_notices import bias_notices
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.posterior import PosteriorRecord
from jointcat.model.joint import Model
from jointcat.model.registry import AssociationLike, resolve
from jointcat.model.structures.dropout import Dropout, Mechanism
from jointcat.results.posterior.result import Posterior


def bayes(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str],
    association: AssociationLike,
    unit: str | None = None,
    group: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: MarginsName = "cumulative",
    link: LinkName = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    constraints: Sequence[str] | None = None,
    dropout: Mechanism | Dropout | None = None,
    priors: Mapping[str, Any] | None = None,
    draws: int = Settings.draws,
    tune: int = Settings.tune,
    chains: int = Settings.chains,
    target_accept: float | None = None,
    n_jobs: int | None = None,
    rng: Seed = None,
) -> Posterior:
    """Sample the posterior of any model of `fit` that has a full likelihood.

    This needs the package's ``bayes`` extra. Unlike the default intervals of `fit`, a posterior takes its
    association to be right.

    Parameters
    ----------
    formula, data, cluster, association, unit, group, time, weights, trials
        As in `fit`.
    levels, offset, margins, link, reference, thresholds, constraints, dropout
        As in `fit`.
    priors : dict, optional
        From a parameter's name, or a group's such as "tau" or "coefficients", to a frozen SciPy distribution or
        to text such as "normal(0, 1)". The key "margins" takes "dirichlet(...)". Other parameters get weak
        defaults, and the product of all is cut to the valid region.
    draws : int
        The draws kept in each chain.
    tune : int
        The tuning steps before them.
    chains : int
        The number of chains, at least 2.
    target_accept : float, optional
        The sampler's acceptance rate: by default 0.8, but 0.65 for a posterior that is nearly normal, and 0.95
        near an edge of the valid region. Raise it against divergences.
    n_jobs : int, optional
        The number of processes that run chains; -1 is one for each core.
    rng : int or numpy.random.Generator, optional
        The seed. The same one gives the same draws, whatever `n_jobs` is.

    Returns
    -------
    Posterior
        The draws, with their summaries, diagnostics and predictions.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> keys = {"cluster": "id", "unit": "age", "association": "odds-ratio"}
    >>> short = {"draws": 100, "tune": 50, "chains": 2, "rng": 1}  # too few draws to report
    >>> post = jc.bayes("wheeze ~ smoking", wheeze, priors={"smoking": "normal(0, 1)"}, **keys, **short)
    >>> post.params.index.tolist()
    ['Intercept', 'smoking', 'odds_ratio']
    """
    resolved, settings = resolve(association, dropout), Settings(draws, tune, chains, target_accept, n_jobs)
    spec = Specification.of(locals())
    library()
    stated = listed_constraints(constraints)
    study, generator = prepare(spec, data, resolved.needs), seeded(rng)
    target = Target.of(Model.of(study, resolved), study.blocks, stated, priors)
    fit = LikelihoodRecord.of(study, resolved, stated, "model")
    drawn = sample(target, fit.theta, settings, generator)
    mean = PosteriorRecord.of(fit, drawn.theta.reshape(-1, fit.model.size))
    result = Posterior(mean, target, drawn, (*study.notices, *_data_notices(fit)))
    warn(result.notices)
    return result


def _data_notices(fit: LikelihoodRecord) -> list[Notice]:
    """What the likelihood alone shows, and a prior does not cure."""
    notices = list(bias_notices(fit))
    vague = fit.uncertainty.unidentified(fit.model.to_user)
    if vague.any():
        names = listing(np.array(fit.model.names)[vague].tolist())
        advice = (
            f"The data alone do not determine {names}: the result depends on the prior. Try other priors."
        )
        notices.append(Notice("prior-dependent", advice))
    return notices
