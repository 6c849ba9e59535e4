import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import xaicore
from xaicore.cli import main

QUICK = ["tabular", "demo-screening", "--model", "forest", "--explainer", "treeshap-int"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["xaicore", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return command


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "xaicore", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_audit_report_and_gate(run, tmp_path):
    status, printed, _ = run(*QUICK, "--out", "audit")
    assert status == 0
    assert "synthetic" in printed
    assert "Batch_flag" in printed
    assert run("report", "audit")[0] == 0
    assert "Batch_flag" in (tmp_path / "audit" / "report.html").read_text("utf-8")
    assert (
        run(
            "check",
            "audit",
            "--require",
            "forest/*/cosine.median<=0.5",
            "forest/*/cosine beats baselines",
        )[0]
        == 0
    )
    assert (
        run(
            "check", "audit", "--require", "forest/*/cosine.median<=0.5", "--require", "no problems"
        )[0]
        == 1
    )
    assert run("check", "audit", "--require", "mlp/*/cosine.median<=0.5")[0] == 2
    assert "identical" in run("compare", "audit", "audit")[1]
    assert not {"torch", "shap", "sklearn", "numba"} & imported_by(*QUICK, "--out", "again")


def test_help_imports_nothing_heavy():
    assert not {"numpy", "pandas", "streamlit"} & imported_by("--help")


def test_score_matches_two_tables(run, tmp_path):
    (tmp_path / "shap.csv").write_text("id,a,b\nx,1,0\ny,0,-1\n")
    (tmp_path / "ratings.csv").write_text("B;A;ID\n3;0;y\n0;2,5;x\n")
    assert run("score", "shap.csv", "ratings.csv", "--signed", "--out", "audit")[0] == 0
    scores = pd.read_csv(tmp_path / "audit" / "scores.csv").query(
        "explainer == 'given' and metric == 'cosine'"
    )
    assert dict(zip(scores["item"], scores["value"], strict=True)) == {"x": 0, "y": 1}


def test_two_arrays_that_could_be_anything_are_asked_about(run, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(20))
    assert "--tables or --masks" in run("score", "a.npy", "a.npy", "--out", "audit")[2]
    assert run("score", "a.npy", "a.npy", "--tables", "--out", "audit")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tabular sancscreen --out audit", "xaicore data fetch sancscreen"),
        ("tabular nowhere --out audit", "not a table to audit"),
        ("tabular demo-screening --model boost --out audit", "forest or mlp"),
        ("tabular demo-screening --model model.pkl --out audit", "--allow-pickle"),
        ("tabular demo-screening --explainer magic --out audit", "no explainer 'magic'"),
        ("tabular demo-screening --model forest --explainer ig --out audit", "needs gradients"),
        ("tabular demo-screening --out .", "already holds other files"),
        (
            "tabular demo-screening --model forest --explainer treeshap-int --out model.pkl/audit",
            "model.pkl",
        ),
        ("template demo-screening --out model.pkl", "exists"),
        ("score a.csv b.csv --out audit", "a.csv doesn't exist"),
        ("report .", "not an audit"),
        ("data fetch everything", "no download called"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(run, tmp_path, arguments, message):
    (tmp_path / "model.pkl").write_text("mine")
    status, printed, logged = run(*arguments.split())
    assert (status, printed) == (2, "")
    assert message in logged.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["model.pkl"]


def test_a_run_killed_while_explaining_resumes_from_what_it_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("XAICORE_CACHE", str(tmp_path))
    options = {"models": ["forest"], "explainers": ["treeshap-int", "treeshap-cond"]}
    script = (
        "import os, xaicore\n"
        "def progress(done, doing): 'TreeSHAP-Cond' in doing and os._exit(9)\n"
        f"xaicore.audit_table('demo-screening', **{options}, progress=progress)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    steps = set()
    audit = xaicore.audit_table(
        "demo-screening", **options, progress=lambda done, doing: steps.add(doing)
    )
    assert audit.explainers("forest") == options["explainers"]
    assert "Explaining forest with TreeSHAP-Cond" in steps
    assert not {"Training forest", "Explaining forest with TreeSHAP-Int"} & steps
