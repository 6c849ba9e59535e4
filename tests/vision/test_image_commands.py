import subprocess
import sys

import pandas as pd
import pytest
from leaf_samples import palette_image, save

from xaicore.vision.demo import draw_leaf


def run(*arguments):
    command = [sys.executable, "-m", "xaicore", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_images_writes_an_audit_folder(tmp_path):
    done = run("images", "demo-leaves", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    summary = pd.read_csv(tmp_path / "out" / "summary.csv").set_index(["explainer", "metric"])
    assert f"{summary['mean']['gradcam', 'iou']:.3f}" in done.stdout
    assert "(synthetic)" in done.stdout


def test_leaf_asks_for_the_lesion_label_and_writes_nothing(tmp_path):
    photo, levels = draw_leaf("Rust")
    files = save(tmp_path / "a.jpg", photo), save(tmp_path / "m.png", palette_image(levels))
    done = run("leaf", *files, "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "--lesion '2'" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("dataset", "options", "named"),
    [
        ("demo-leaves", ["--model", "mlp", "--weight", "1"], "--model and --weight"),
        ("demo-screening", ["--lesion", "2"], "--lesion"),
        ("demo-screening", ["--no-swap-backgrounds"], "--swap-backgrounds/--no-swap-backgrounds"),
    ],
)
def test_improve_refuses_the_other_halfs_options(tmp_path, dataset, options, named):
    done = run("improve", dataset, "--out", tmp_path / "out", "--steps", 20, *options)
    assert done.returncode == 2
    assert f"Leave out {named}" in done.stderr


def test_an_audit_without_its_checks_does_not_pass_as_having_no_problems(tmp_path):
    run("images", "demo-leaves", "--out", tmp_path / "out", "--no-checks")
    done = run("check", tmp_path / "out", "--require", "no problems")
    assert done.returncode == 1
    assert "have not run" in done.stdout
