"""What each released format version wrote still opens, whole. The files are never regenerated.

Each folder holds a synthetic table, the audits that `improve` made of it, and one of `demo-leaves`.
"""

from pathlib import Path

import numpy as np
import pytest

import xaicore
from xaicore.audit.storage import FORMAT_VERSION

RELEASED = [Path(__file__).parent / f"format-{n}" for n in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
@pytest.mark.parametrize("kind", ["mlp", "forest"])
def test_a_table_audit_and_its_model_open(folder, kind, tmp_path):
    audit = xaicore.open_audit(folder / f"{kind}.zip")
    data, name = xaicore.load_table_data(folder), f"{kind}-guided"
    (tmp_path / "m.safetensors").write_bytes(audit.attachments[f"{name}.safetensors"])
    model = xaicore.load_model(tmp_path / "m.safetensors", data)
    predicted = model.predict(data.x)[:, data.target]
    np.testing.assert_allclose(predicted, audit.items[f"probability:{name}"], atol=1e-5)
    assert len(model.parts(data.x)) == 5
    [outcome] = xaicore.check(audit, [f"{name}/ks-zero/cosine.n>=30"])
    assert outcome.passed
    assert audit.findings[0].text[:20] in xaicore.report_html(audit)


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_an_image_audit_opens(folder):
    audit = xaicore.open_audit(folder / "leaves.zip")
    iou = audit.summary.query("explainer == 'gradcam' and metric == 'iou'").iloc[0]
    scores = audit.series[iou["model"], "gradcam", "iou"]
    assert np.nanmean(scores) == pytest.approx(iou["mean"])
    assert "synthetic" in xaicore.report_html(audit)
