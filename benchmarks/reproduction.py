"""The SancScreen paper's figures beside ours. The published ones are read from its charts."""

import xaicore
from xaicore.audit.result import Audit, select

COLUMNS = ("footrule", "cosine", "hamming", "near zero")
PUBLISHED = {
    ("forest", "ks-zero"): (0.406, 0.266, 0.211, 0.025),
    ("forest", "ks-data"): (0.528, 0.271, 0.456, 0.717),
    ("forest", "treeshap-int"): (0.533, 0.271, 0.561, 0.709),
    ("forest", "treeshap-cond"): (0.544, 0.261, 0.561, 0.693),
    ("forest", "lime"): (0.544, 0.344, 0.526, 0.269),
    ("mlp", "ig"): (0.406, 0.284, 0.246, 0.126),
    ("mlp", "ks-zero"): (0.450, 0.379, 0.246, 0.047),
    ("mlp", "deepshap"): (0.578, 0.421, 0.561, 0.312),
    ("mlp", "eg"): (0.578, 0.423, 0.561, 0.660),
    ("mlp", "ks-data"): (0.589, 0.443, 0.491, 0.322),
    ("mlp", "lime"): (0.611, 0.446, 0.526, 0.003),
}


def reproduced(audit: Audit, model: str, explainer: str) -> list[float]:
    pair = {"model": model, "explainer": explainer}
    medians = select(audit.summary, **pair).set_index("metric")["median"]
    near_zero = select(audit.tables["near_zero"], feature="Unique_hits", **pair)["share"]
    return [*medians[list(COLUMNS[:3])], near_zero.item()]


if __name__ == "__main__":
    audit = xaicore.audit_table("sancscreen")
    print("| Model | Explainer | " + " | ".join(COLUMNS) + " |\n" + "|---" * 6 + "|")
    for pair, published in PUBLISHED.items():
        cells = [
            f"{a:.3f} / {b:.3f}" for a, b in zip(published, reproduced(audit, *pair), strict=True)
        ]
        print("| " + " | ".join([*pair, *cells]) + " |")
