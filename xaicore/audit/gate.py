"""Rules that an audit passes or fails, for `xaicore check`."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import pandas as pd

from xaicore.audit.comparison import compare
from xaicore.audit.result import ALL_ITEMS, SERIES_COLUMNS, Audit, is_baseline, select
from xaicore.audit.statistics import FEWEST_FOR_VERDICT
from xaicore.audit.storage import open_audit
from xaicore.audit.summaries import beats_baselines
from xaicore.errors import InputError

DEFAULT_MARGIN = 0.01
_OPERATORS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SCORES = r"(?P<model>.+?)/(?P<explainer>[^/]+)/(?P<metric>[^/\[]+?)(?:\[(?P<label>.+)\])?"
_THRESHOLD = re.compile(
    rf"{_SCORES}\.(?P<statistic>mean|median|ci_low|ci_high|n)\s*(?P<operator>[<>]=?)\s*(?P<bound>{_NUMBER})"
)
_BASELINES = re.compile(rf"{_SCORES}\s+beats (?:the )?baselines")
_REGRESSION = re.compile(
    rf"{_SCORES}\s+no worse than\s+(?P<earlier>.+?)(?:\s+by\s+(?P<margin>{_NUMBER}))?"
)


@dataclass(frozen=True)
class Outcome:
    """One rule applied to one of the scores that it matches."""

    rule: str
    passed: bool
    detail: str


def _stratum(rule: re.Match[str]) -> str:
    return f"class:{rule['label']}" if rule["label"] else ALL_ITEMS


def _matching(audit: Audit, rule: re.Match[str]) -> pd.DataFrame:
    """The summaries that a rule names. A wildcard never stands for a baseline."""
    rows = select(audit.tables["by_class"], stratum=_stratum(rule))
    chosen = [
        all(
            name == rule[part] or fnmatchcase(name, rule[part])
            for name, part in zip(key, SERIES_COLUMNS, strict=True)
        )
        and is_baseline(key[1]) == is_baseline(rule["explainer"])
        for key in rows[SERIES_COLUMNS].itertuples(index=False)
    ]
    if not any(chosen):
        have = "; ".join(
            f"{part}s {', '.join(audit.summary[part].unique())}" for part in SERIES_COLUMNS
        )
        classes = ", ".join(name.removeprefix("class:") for name in list(audit.strata)[1:])
        raise InputError(
            f"The rule {rule.string!r} matches nothing. The audit has {have}; classes"
            f" {classes or 'none'}."
        )
    matched = rows[chosen]
    return matched.assign(name=matched[SERIES_COLUMNS].agg("/".join, axis=1))


def _threshold(audit: Audit, rule: re.Match[str]) -> Iterator[tuple[bool, str]]:
    for _, row in _matching(audit, rule).iterrows():
        value = row[rule["statistic"]]
        shown = "undefined (too few items)" if pd.isna(value) else f"{value:.6g}"
        yield (
            _OPERATORS[rule["operator"]](value, float(rule["bound"])),
            f"{row['name']}.{rule['statistic']} is {shown} (n = {row['n']:,})",
        )


def _too_few(items: int) -> str:
    return f"; a verdict takes {FEWEST_FOR_VERDICT} distinct items" * int(
        items < FEWEST_FOR_VERDICT
    )


def _baselines(audit: Audit, rule: re.Match[str]) -> Iterator[tuple[bool, str]]:
    for row in _matching(audit, rule).itertuples():
        keys = {"model": row.model, "explainer": row.explainer, "metric": row.metric}
        tests = select(audit.tables["baselines"], stratum=row.stratum, **keys)
        verdicts = ", ".join(
            f"{test.verdict} against {test.against}" for test in tests.itertuples()
        )
        won = (row.model, row.explainer) in beats_baselines(audit, row.metric, row.stratum)
        caveat = _too_few(tests["n"].min())
        if not (won or caveat) and (tests["verdict"] == "better").all():
            caveat = ", but its centre isn't ahead"
        yield won, f"{row.name}: {verdicts}{caveat}"


def _regression(audit: Audit, rule: re.Match[str]) -> Iterator[tuple[bool, str]]:
    margin = float(rule["margin"] or DEFAULT_MARGIN)
    matched = _matching(audit, rule)
    changes = compare(open_audit(rule["earlier"]), audit, stratum=_stratum(rule))
    for row in matched.itertuples():
        found = select(changes, model=row.model, explainer=row.explainer, metric=row.metric)
        if found.empty:
            raise InputError(
                f"The rule {rule.string!r} can't be checked: the earlier audit has no {row.name}."
            )
        change = found.iloc[0]
        # A wide interval fails: the burden is on the new audit to show that it is no worse.
        identical = change["verdict"] == "identical"
        caveat = "" if identical else _too_few(change["n"])
        passed = identical or (change["ci_low"] >= -margin and not caveat)
        yield (
            passed,
            (
                f"{row.name} improves by {change['gain']:+.4f} ({change['ci_low']:+.4f} to"
                f" {change['ci_high']:+.4f}) over {change['n']} items; the least allowed is"
                f" {-margin:+g}{caveat}"
            ),
        )


def _problems(audit: Audit, rule: re.Match[str]) -> Iterator[tuple[bool, str]]:
    open_findings = [f for f in audit.findings if f.severity in ("alarm", "unknown")]
    yield from ((False, finding.text) for finding in open_findings)
    if not open_findings:
        untested = "; no model was tested" if audit.is_given else ""
        yield True, f"no finding is a problem or undecided{untested}"


_KINDS = (
    (_THRESHOLD, _threshold),
    (_BASELINES, _baselines),
    (_REGRESSION, _regression),
    (re.compile("no problems"), _problems),
)


def check(audit: Audit, rules: Sequence[str]) -> list[Outcome]:
    """Apply each rule to every score that it matches. A rule that matches nothing is an error."""
    outcomes = []
    for text in rules:
        parsed = [
            (apply, rule) for pattern, apply in _KINDS if (rule := pattern.fullmatch(text.strip()))
        ]
        if not parsed:
            raise InputError(
                f"The rule {text!r} isn't understood. Write it like"
                " 'forest/ks-zero/cosine.median<=0.3', 'forest/*/cosine beats baselines',"
                " 'forest/*/cosine no worse than DIR' or 'no problems'."
            )
        apply, rule = parsed[0]
        outcomes += [Outcome(text, bool(passed), detail) for passed, detail in apply(audit, rule)]
    return outcomes
