import numpy as np
import pandas as pd
import pytest

import xaicore
from benchmarks.reproduction import PUBLISHED, reproduced
from xaicore.audit.result import select


def test_sancscreen_reproduces_the_paper_and_finds_what_it_left_out(real_data):
    published_r = pd.read_csv(
        real_data("sancscreen").parent / "sancscreen-published-correlations.csv", index_col=[0, 1]
    )
    audit = xaicore.audit_table("sancscreen")
    for (model, explainer), published in PUBLISHED.items():
        # The paper's KS-Data zeroes some features, which lowers its Hamming distance.
        compared = 2 if explainer == "ks-data" else 3
        ours = reproduced(audit, model, explainer)[:compared]
        assert ours == pytest.approx(
            published[:compared], abs=0.02 if model == "forest" else 0.06
        ), explainer
    r = select(audit.tables["correlations"], model="forest", explainer="treeshap-cond")["r"]
    np.testing.assert_allclose(r, published_r.loc["forest", "treeshap-cond"], atol=0.08)
    typical = select(audit.summary, model="forest", explainer="baseline-typical")["median"]
    assert typical[:3].tolist() == pytest.approx([0.250, 0.272, 0.175], abs=0.001)

    findings = {finding.rule: finding for finding in reversed(audit.findings)}
    assert findings["baselines"].severity == "alarm"
    assert "On STOP rows alone" in findings["baselines"].text
    assert "Bank_hits" in findings["clash"].text
    assert "116 of the 753" in findings["overlap"].text
