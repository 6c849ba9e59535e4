import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scored import scored

import xaicore
from xaicore.audit.assemble import extended
from xaicore.errors import InputError


@pytest.fixture(scope="module")
def audit():
    return extended(scored(), attachments={"pictures/a.png": b"picture"})


@pytest.fixture
def folder(audit, tmp_path):
    return xaicore.save_audit(audit, tmp_path / "audit")


@pytest.mark.parametrize("as_zip", [False, True])
def test_an_audit_opens_whole(audit, folder, as_zip):
    opened = xaicore.open_audit(
        shutil.make_archive(folder, "zip", folder.parent, "audit") if as_zip else folder
    )
    assert opened.findings == audit.findings
    assert opened.attachments == audit.attachments
    assert opened.manifest == json.loads(json.dumps(audit.manifest))
    pd.testing.assert_frame_equal(opened.items, audit.items)
    for name, table in audit.tables.items():
        pd.testing.assert_frame_equal(
            opened.tables[name], table, check_dtype=False, check_exact=True
        )
    np.testing.assert_equal(opened.series, audit.series)
    np.testing.assert_equal(dict(opened.arrays), dict(audit.arrays))


def test_the_fixed_files_have_their_documented_columns(folder):
    summary, scores = (pd.read_csv(folder / f"{name}.csv") for name in ("summary", "scores"))
    assert list(summary) == [
        "model",
        "explainer",
        "metric",
        "n",
        "mean",
        "median",
        "ci_low",
        "ci_high",
    ]
    assert list(scores) == ["item", "model", "explainer", "metric", "value"]
    by_hand = scores.groupby(["model", "explainer", "metric"], sort=False)["value"].agg(
        ["size", "mean", "median"]
    )
    np.testing.assert_allclose(summary[["n", "mean", "median"]], by_hand)


def test_a_newer_format_is_refused_by_name(folder):
    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match=r"audit format 99.*Upgrade xaicore"):
        xaicore.open_audit(folder)


def test_an_edited_number_is_noticed(folder):
    (folder / "summary.csv").write_bytes(
        (folder / "summary.csv").read_bytes().replace(b"0.5", b"0.1")
    )
    with pytest.raises(InputError, match=r"summary\.csv is missing or has changed"):
        xaicore.open_audit(folder)


def test_saving_never_destroys_what_was_there(audit, folder, tmp_path):
    (folder / "notes.txt").write_text("mine")
    xaicore.save_audit(audit, folder)
    assert (tmp_path / "audit.previous-1" / "notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="already holds other files"):
        xaicore.save_audit(audit, tmp_path)


def test_a_kill_while_saving_leaves_the_earlier_audit_whole(audit, folder):
    script = (
        "import os, sys, pathlib, xaicore\naudit = xaicore.open_audit(sys.argv[1]); write ="
        " pathlib.Path.write_bytes\npathlib.Path.write_bytes = lambda p, b: os._exit(9) if p.name"
        " == 'summary.csv' else write(p, b)\nxaicore.save_audit(audit, sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, folder]).returncode == 9
    assert xaicore.open_audit(folder).findings == audit.findings
