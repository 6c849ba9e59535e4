"""How often the findings catch faults planted in synthetic tables, and alarm on clean ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import xaicore
from xaicore.audit.result import Audit
from xaicore.tabular.demo import demo_screening

SEEDS = range(1000, 1040)
EXPECTED_RULE = {
    "leaked feature": "irrelevant",
    "flipped ratings": "flipped",
    "random explainer": "unfaithful",
}


def planted(fault: str | None, seed: int, model: str = "forest") -> Audit:
    """The audit of a fresh synthetic table with one fault, or with none."""
    data = demo_screening(seed=seed, audited=150, leak=0.85 if fault == "leaked feature" else 0.5)
    explainers: list[object] = ["treeshap-int" if model == "forest" else "deepshap"]
    if fault == "flipped ratings":
        data = replace(data, ratings=-data.ratings)
    if fault == "random explainer":
        noise = np.random.default_rng([seed, 1])
        explainers.append(
            xaicore.table_explainer(lambda _, rows, __: noise.normal(size=rows.shape), name="noise")
        )
    return xaicore.audit_table(data, models=[model], explainers=explainers, seed=seed)


def alarms(audit: Audit) -> set[str]:
    return {finding.rule for finding in audit.findings if finding.severity == "alarm"}


def lines() -> Iterator[str]:
    yield "| Case | Counted | forest | mlp |"
    yield "|---|---|---|---|"
    for fault in (*EXPECTED_RULE, None):
        counts = []
        for model in ("forest", "mlp"):
            raised = [alarms(planted(fault, seed, model)) for seed in SEEDS]
            counts.append(
                sum(EXPECTED_RULE[fault] in rules if fault else bool(rules) for rules in raised)
            )
        counted = f"`{EXPECTED_RULE[fault]}` raised" if fault else "any problem raised"
        yield (
            f"| {fault or 'clean'} | {counted} | "
            + " | ".join(f"{n} of {len(SEEDS)}" for n in counts)
            + " |"
        )


if __name__ == "__main__":
    for line in lines():
        print(line, flush=True)
