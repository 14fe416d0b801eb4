"""What was found and in whom, in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from jointcat.data.design import formula_variables
from jointcat.diagnostics.verdicts import LEVEL, failed
from jointcat.io.spelling import number
from jointcat.predict.effects import covariates_of
from jointcat.render.document import Table, Text
from jointcat.render.phrases import capital, counted, p_phrase, series
from jointcat.report import methods, sizes
from jointcat.report.effects import Effect, Effects, Interaction, Row
from jointcat.report.subject import Subject

_MOST_COVARIATES, _MOST_LISTED, _MOST_LEVELS = 8, 8, 7
_TIMES = ("time", "day", "week", "month", "year", "visit", "period", "wave")


def title(subject: Subject) -> str:
    """The one that was given, or else the response and its covariates."""
    words = subject.words
    if words.title:
        return words.title
    order = subject.covariates
    names = [
        words.name(name) for name in sorted(order, key=f"{words.spec.terms} {words.spec.thresholds}".find)
    ]
    if len(names) > 4:
        names = [*names[:3], counted(len(names) - 3, "other covariate")]
    about = f"by {series(names)}" if names else f"in {methods.numbers(subject.sample, words)}"
    return f"{capital(words.response)} {about}"


def found(subject: Subject) -> Iterator[Text | Table]:
    """A finding for each covariate, and how to read them. Nothing is taken from a fit that must not be reported."""
    if why := methods.fault(subject.fit):
        yield Text(
            f"The model cannot be reported: {why}. The notices say what to do.",
            "grave",
            "There are no findings.",
        )
        return
    effects = subject.effects
    # With many covariates, the clear ones must not be the ones that are left to the table.
    shown = sorted(effects.covariates, key=lambda effect: not effect.p_value < LEVEL)[:_MOST_COVARIATES]
    second, words, tables = subject.gee_effects, subject.words, 0
    for i, effect in enumerate(effects.covariates):
        if any(effect is other for other in shown):
            text = _finding(effects, effect, _simplified(subject, effect))
            if subject.is_unsettled([effect.compared.name]):
                what = f"The link between {words.name(effect.compared.name)} and {words.response}"
                yield from _both(what, text, _finding(second, second.covariates[i], "") if second else None)
            else:
                yield from (parts := list(_explained(subject, effect, text)))
                tables += isinstance(parts[-1], Table)
    for i, interaction in enumerate(effects.interactions[:_MOST_COVARIATES]):
        if np.isnan(interaction.p_value):
            continue
        text = _interaction(effects, interaction)
        if subject.is_unsettled(interaction.names):
            what = f"The interaction of {series([words.name(name) for name in interaction.names])}"
            yield from _both(what, text, _interaction(second, second.interactions[i]) if second else None)
        else:
            yield text
    if not effects.covariates:
        yield Text(_distribution(subject), "finding", "No covariates were used.")
        if alike := likeness(subject):
            yield Text(alike, "finding")
        return
    ratios = tables < len(shown)
    notes = [methods.meaning(effects) if ratios else "The table of effects has the odds ratios."]
    if rest := len(effects.covariates) - len(shown):
        notes.insert(0, f"The table of effects has {counted(rest, 'more covariate')}.")
    if len(effects.covariates) > 1:
        notes.append("Each effect is adjusted for the others.")
    notes += ["Brackets hold 95% confidence intervals (CI)."] * ratios
    if any(effect.p_value >= LEVEL and not _simplified(subject, effect) for effect in shown):
        notes.append("No clear link means p of 0.05 or more, which does not show that there is none.")
    yield Text(" ".join(notes), "note")


def _explained(subject: Subject, effect: Effect, text: Text) -> Iterator[Text | Table]:
    """A finding with its size in words, its chances and its bottom line."""
    effects, verdict = subject.effects, sizes.bottom_line(subject, effect)
    if not any(row.size.known for row in effect.rows):
        yield text
    elif effects.fit.model.margins.kind == "nominal" and (table := sizes.chance_table(effects, effect)):
        tested = "" if np.isnan(effect.p_value) else f"Overall {p_phrase(effect.p_value, 3)}."
        yield replace(text, text=tested, items=(), after=verdict)
        yield table
    else:
        size = sizes.size_in_words(effects, effect, _who(effects, effect)) if len(effect.rows) == 1 else ""
        before = " ".join(filter(None, [size, sizes.chance_sentence(subject, effect), text.text]))
        yield replace(
            text, text=before, after=" ".join(filter(None, [_over_inner(subject, effect), verdict]))
        )


def _over_inner(subject: Subject, effect: Effect) -> str:
    """A factor that others lie within has an effect only as an average over those."""
    covariates, name = covariates_of(subject.fit), effect.compared.name
    if name not in covariates.nested:
        return ""
    inner = [
        other for other in covariates.nested if len(covariates.levels[other]) > len(covariates.levels[name])
    ]
    names = series([subject.words.name(other) for other in inner])
    return f"Each is an average over its own values of {names}, and holds for those only." if inner else ""


def _who(effects: Effects, effect: Effect) -> str:
    """The start of a sentence on one comparison."""
    if effect.reference:
        return "That is"
    step = effect.rows[0].value.removeprefix("per ")
    if step == "increase of 1" and (name := effects.words.name(effect.compared.name)) in _TIMES[1:]:
        step = name
    return f"Each {f'further {step}' if step[0].isdigit() else step} goes with"


def _both(what: str, own: Text, second: Text | None) -> Iterator[Text]:
    """A finding on which two methods disagree gives the numbers of each, and no conclusion."""
    yield replace(own, lead=f"{what} is unsettled.", text=f"By the chosen model: {own.text}")
    if second:
        yield replace(second, lead="", text=f"By a second method: {second.text}")


def whom(subject: Subject) -> Iterator[Text]:
    """The numbers analysed and left out, and what they showed."""
    sample, words = subject.sample, subject.words
    sentences = [f"{methods.numbers(sample, words)} were analysed."]
    if sample.study.sampling:
        sentences.append("Effects and percentages are weighted to the population of the survey.")
    if subject.covariates:
        sentences.append(_distribution(subject))
    yield Text(" ".join([*sentences, *methods.exclusions(sample, words)]))


def likeness(subject: Subject) -> str:
    """How alike a cluster's responses are, with no model; empty if no cluster has two."""
    sample, words = subject.sample, subject.words
    if sample.sizes[1] < 2:
        return ""
    own, chance = sample.concordance()
    return (
        f"Two {words.siblings} were alike in {words.response} {own:.0%} of the "
        f"time, against {chance:.0%} for two picked at random."
    )


def _distribution(subject: Subject) -> str:
    words, levels, shares = subject.words, subject.fit.study.levels.values, subject.sample.shares
    among = methods.counted_as(subject.sample, words)
    if len(levels) == 2:
        state = "present" if words.event(levels, levels[1]) == words.response else words.level(levels[1])
        return f"{capital(words.response)} was {state} in {shares[1]:.1%} of the {among.many}."
    if len(levels) > _MOST_LEVELS:
        top = int(shares.argmax())
        commonest = f"{words.level(levels[top])} ({shares[top]:.0%})"
        return f"{capital(words.response)} took {len(levels)} values, most often {commonest}."
    parts = [f"{words.level(level)} in {share:.0%}" for level, share in zip(levels, shares, strict=True)]
    return f"{capital(words.response)} was {series([f'{parts[0]} of the {among.many}', *parts[1:]])}."


def _simplified(subject: Subject, effect: Effect) -> str:
    """What a failed check shows of the effect. Then an average near none does not mean that there is no link."""
    tests = failed(subject.check.regression)[["term", "test"]].to_numpy() if subject.check else []
    for term, test in tests:
        if effect.compared.name == term or (
            test != "linearity" and [effect.compared.name] == formula_variables(term)
        ):
            return (
                "not in the shape that was fitted"
                if test == "linearity"
                else "not alike at each of its steps"
            )
    return ""


def _finding(effects: Effects, effect: Effect, simplified: str) -> Text:
    name, rows = effects.words.name(effect.compared.name), [row for row in effect.rows if row.size.known]
    if not rows:
        return Text("See the notices.", "finding", f"The effect of {name} cannot be estimated.")
    lead, measure = _lead(effects, effect, rows), capital(effects.measure)
    if simplified and effect.p_value >= LEVEL:
        lead = f"{capital(name)} seems linked to {effects.words.response}, but {simplified}."
    tested = "" if np.isnan(effect.p_value) else p_phrase(effect.p_value, 3)
    if len(effect.rows) == 1:
        size = effects.shown(rows[0].size, "95% CI ")
        how = f"for {_contrast(effects, effect, rows[0])}" if effect.reference else rows[0].value
        return Text(f"{measure} {size} {how}{tested and f'; {tested}'}.", "finding", lead)
    start = f"Overall {tested}. " if tested else ""
    if len(effect.rows) > _MOST_LISTED and len(rows) > 1:
        low, *_, high = sorted(rows, key=lambda row: row.size.estimate)
        ends = [
            f"the {end}, {effects.shown(row.size, '95% CI ')}, is for {effect.comparison(row)}"
            for end, row in (("lowest", low), ("highest", high))
        ]
        return Text(f"{start}Of {len(rows):,} {effects.measure}s,", "finding", lead, ends)
    rows = rows if len(effect.rows) > _MOST_LISTED else list(effect.rows)
    heading, names = _listed(effects, effect, rows)
    first = next(row for row in rows if row.size.known)
    items = [
        f"{text}: {effects.shown(row.size, '95% CI ' if row is first else '')}"
        for text, row in zip(names, rows, strict=True)
    ]
    return Text(f"{start}{measure}{heading}", "finding", lead, items)


def _listed(effects: Effects, effect: Effect, rows: Sequence[Row]) -> tuple[str, list[str]]:
    """What the rows share, and then what tells each apart."""
    if not effect.reference:
        return f" {rows[0].value},", [", ".join(row.context) for row in rows]
    if len({row.value for row in effect.rows}) == 1:
        return f" for {_contrast(effects, effect, rows[0])},", [", ".join(row.context) for row in rows]
    if effect.compared.form == "curve":
        return f" against {effect.reference},", [", ".join([f"at {row.value}", *row.context]) for row in rows]
    names = [effect.comparison(row) for row in rows]
    return "s:", [_named(effects, effect, names[0]), *names[1:]]


def _contrast(effects: Effects, effect: Effect, row: Row) -> str:
    """Such as "male against female"; a bare code needs its covariate's name, as in "arm 2 against 1"."""
    value = row.value if number(row.value) is None else _named(effects, effect, row.value)
    return f"{value} against {effect.reference}"


def _named(effects: Effects, effect: Effect, value: str) -> str:
    """A level after its covariate's name, unless it starts with that."""
    name = effects.words.name(effect.compared.name)
    if value.casefold().startswith(f"{name.casefold()} "):
        return value
    return f"{name} {value}" if value[:1].isdigit() or len(value.partition(" ")[0]) < 3 else value


def _lead(effects: Effects, effect: Effect, rows: Sequence[Row]) -> str:
    words, margins, compared = effects.words, effects.fit.model.margins, effect.compared
    name, binary = words.name(compared.name), margins.kind == "binary"
    outcome = words.event(margins.levels, margins.levels[-1]) if binary else words.response
    if np.isnan(effect.p_value):
        return f"The link between {name} and {words.response} cannot be tested as a whole."
    pair = compared.form == "levels" and len(compared.values) == 2
    flag = pair and words.is_flag(compared.name, [effect.reference, rows[0].value])
    first, second = (
        sizes.level_name(effects, compared.name, text) for text in (rows[0].value, effect.reference)
    )
    if effect.p_value >= LEVEL:
        if pair and not flag:
            return f"No clear difference between {first} and {second} in {words.response}."
        return f"No clear link between {name} and {words.response}."
    null = 1 if effects.ratio else 0
    signs = {np.sign(row.size.estimate - null) for row in rows}
    one_way = len(signs) == 1 and margins.kind != "nominal"
    way = f"a {'higher' if signs == {1} else 'lower'} chance of {outcome}"
    if not binary:
        way = words.shift(margins.levels, onward=signs == {1})
    if one_way and compared.form == "line":
        return f"{'A later' if name in _TIMES else 'Higher'} {name} goes with {way}."
    if one_way and pair:
        return (
            f"{capital(name)} goes with {way}."
            if flag
            else f"{capital(name)}: {way} for {first} than for {second}."
        )
    subject = f"The chance of {outcome}" if binary else capital(outcome)
    if compared.form == "curve":
        whole = len(rows) == len(compared.values) - 1 and not compared.within and not rows[0].event
        moves = sizes.course(effects, [row.size for row in rows]) if whole else ""
        ends = f" from {compared.values[0]} to {compared.values[-1]}" if moves else ""
        return f"{subject} {moves or 'changes'} with {name}, along a curve{ends}."
    return f"{subject} differs {'by' if compared.form == 'levels' else 'with'} {name}."


def _interaction(effects: Effects, interaction: Interaction) -> Text:
    first, *others = map(effects.words.name, interaction.names)
    verb = "depends" if interaction.p_value < LEVEL else "does not clearly depend"
    lead = f"The effect of {first} {verb} on {others[0]}."
    if len(others) > 1:
        lead = f"The way that {others[0]} changes the effect of {first} {verb} on {series(others[1:])}."
    return Text(f"Test of the interaction, {p_phrase(interaction.p_value, 3)}.", "finding", lead)
