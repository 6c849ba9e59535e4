import shutil
from collections import Counter

import numpy as np
import pytest
from leaf_samples import save, write_leaves

from xaicore.audit.assemble import extended
from xaicore.audit.storage import save_audit
from xaicore.errors import InputError
from xaicore.vision import indexing
from xaicore.vision.dataset import load_leaf, load_leaves, split_off, training_items
from xaicore.vision.demo import draw_leaf
from xaicore.vision.given import score_heatmaps


def lesions_of(leaves):
    return {item.id: leaves.mask(item).lesion for item in leaves.items if item.has_mask}


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("images/{n}.jpg", "masks/{n}.png"),
        ("{n}.JPG", "{n}_mask.PNG"),
        ("{n}.jpg", "{n}.png"),
        ("Leaf{n}.png", "masks/leaf{n}-Mask.png"),
        ("{n}.png", "mask_{n}.png"),
        ("{n}.jpg", "masks/{n}.jpg.png"),
        ("rust{n}/image/a.png", "rust{n}/label/a.png"),
        ("images/rust{n}/a.png", "annotations/rust{n}/a.png"),
        ("rust{n}/{n}.png", "masks/{n}.png"),
        ("set/train_images/{n}.png", "set/train_masks/{n}_gt.png"),
        ("JPEGImages/v1.{n}.jpg", "SegmentationClass/v1.{n}.png"),
        ("photos/tache\u0301_{n}_lesion.png", "masks/tach\u00e9_{n}_lesion.png"),
    ],
)
def test_layouts_pair_each_photo_with_its_own_mask(tmp_path, photo, mask):
    expected = write_leaves(tmp_path, photo, mask)
    leaves = load_leaves(tmp_path)
    np.testing.assert_equal(lesions_of(leaves), expected)
    assert (len(leaves.items), leaves.problems) == (3, ())


def test_a_zip_equals_its_folder(tmp_path):
    write_leaves(tmp_path / "set", "c{n}/images/a.png", "c{n}/masks/a.png")
    (tmp_path / "set" / "c0" / "images" / "._a.png").write_text("clutter")
    zipped = load_leaves(shutil.make_archive(tmp_path / "export", "zip", tmp_path, "set"))
    folder = load_leaves(tmp_path / "set")
    assert zipped.classes == folder.classes == ("c0", "c1", "c2")
    np.testing.assert_equal(*(list(lesions_of(leaves).values()) for leaves in (zipped, folder)))


def test_nothing_is_dropped_silently(tmp_path):
    write_leaves(tmp_path, "rust/images/{n}.png", "rust/masks/{n}.png", count=8)
    write_leaves(tmp_path, "scab/images/{n}.png", "scab/masks/{n}.png", count=1, first_seed=50)
    images, masks = tmp_path / "rust" / "images", tmp_path / "rust" / "masks"
    (masks / "0.png").unlink()
    (images / "1.png").unlink()
    (images / "2.png").write_text("not a picture")
    shutil.copy(images / "3.png", images / "4.png")
    save(masks / "5.png", np.zeros((128, 128), np.uint8))
    save(masks / "6.png", np.zeros((64, 128), np.uint8))
    assert {(problem.file, problem.kind) for problem in load_leaves(tmp_path).problems} == {
        ("rust/images/0.png", "photo without mask"),
        ("rust/masks/1.png", "mask without photo"),
        ("rust/images/2.png", "unreadable photo"),
        ("rust/images/4.png", "identical photo"),
        ("rust/images/5.png", "empty mask"),
        ("rust/images/6.png", "unreadable mask"),
    }


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n000.png,rust\nimages/001.png,scab\n002,Rust\n",
        "\ufeffImage; Class \r\n002;rust\r\n001;scab\r\n000;rust\r\n",
    ],
)
def test_classes_come_from_a_table_by_name(tmp_path, text):
    write_leaves(tmp_path, "images/00{n}.png", "masks/00{n}.png")
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    assert [item.label for item in load_leaves(tmp_path).items] == ["rust", "scab", "rust"]
    (tmp_path / "labels.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"labels\.csv: it needs a column named file"):
        load_leaves(tmp_path)


def test_a_sets_own_split_is_kept_and_a_reshot_leaves_training(tmp_path):
    for split, seed in (("train", 0), ("test", 10)):
        write_leaves(tmp_path, f"{split}/images/{{n}}.png", f"{split}/masks/{{n}}.png", 4, seed)
    brighter = np.roll(draw_leaf("Blight", seed=10)[0], 1, axis=0) // 10 * 9 + 20
    save(tmp_path / "train" / "images" / "0.png", brighter)
    leaves = load_leaves(tmp_path)
    assert [item.held_out for item in leaves.items] == [True] * 4 + [False] * 4
    assert [item.id[-5] for item in training_items(leaves)] == ["1", "2", "3"]


def test_the_index_is_cached_by_content(tmp_path, monkeypatch):
    write_leaves(tmp_path, first_seed=70)
    first = load_leaves(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "read_photo", None)
        assert load_leaves(tmp_path).items == first.items
    save(tmp_path / "masks" / "0.png", np.zeros((128, 128), np.uint8))
    changed = load_leaves(tmp_path)
    assert changed.digest != first.digest
    assert changed.items[0].lesion_share == 0


def test_validation_parts_cover_every_class_and_never_share_a_group():
    items = training_items(load_leaves("demo-leaves"))
    parts = [split_off(items, phase=phase) for phase in range(5)]
    assert sorted(item.id for _, apart in parts for item in apart) == sorted(i.id for i in items)
    for fit, apart in parts:
        assert len({item.label for item in apart}) == 4
        assert not {item.group for item in fit} & {item.group for item in apart}


def test_atldsd_has_its_documented_split_and_quirks(real_data):
    real_data("atldsd")
    leaves = load_leaves("atldsd")
    held_out = [item for item in leaves.items if item.held_out]
    assert (len(leaves.items), len(held_out)) == (1641, 340)
    assert sum(item.lesion_share > 0 for item in held_out) == 257
    assert not {item.group for item in held_out} & {item.group for item in training_items(leaves)}
    kinds = Counter(problem.kind for problem in leaves.problems)
    assert (kinds["empty mask"], kinds["identical photo"]) == (44, 8)
    assert 15 <= kinds["re-shot"] <= 30


def test_an_audit_saved_among_the_photos_is_not_read_as_photos(tmp_path):
    write_leaves(tmp_path)
    before = load_leaves(tmp_path)
    audit = score_heatmaps(tmp_path / "masks", tmp_path / "masks" / "0.png")
    picture = (tmp_path / "images" / "0.png").read_bytes()
    save_audit(extended(audit, attachments={"case-1.png": picture}), tmp_path / "audit")
    after = load_leaves(tmp_path)
    assert (after.digest, after.problems) == (before.digest, before.problems)


@pytest.mark.parametrize(
    ("choice", "missing"),
    [({"lesion": [2, 33]}, "33"), ({"lesion": [2], "leaf": [1, "laef"]}, "laef")],
)
def test_a_mistyped_label_is_refused_though_another_matches(tmp_path, choice, missing):
    for n in range(2):
        photo, levels = draw_leaf("Rust", seed=n)
        files = save(tmp_path / f"{n}.jpg", photo), save(tmp_path / f"{n}_mask.png", levels)
    with pytest.raises(InputError, match=f"no mask has the label {missing}\\."):
        load_leaves(tmp_path, **choice)
    assert load_leaf(*files, **choice).items[0].lesion_share  # one leaf needn't have every label


def test_a_part_of_atldsd_need_not_hold_every_preset_label(tmp_path, monkeypatch):
    monkeypatch.setattr("xaicore.sources.locate", lambda name: tmp_path)
    for n in range(2):
        photo, levels = draw_leaf("Rust", seed=n)
        save(tmp_path / "Rust" / "image" / f"{n}.jpg", photo)
        save(tmp_path / "Rust" / "label" / f"{n}.png", levels)
    assert all(item.lesion_share for item in load_leaves("atldsd").items)
    for choice in ({"lesion": [2, 33]}, {"leaf": [33]}):
        with pytest.raises(InputError, match=r"no mask has the label 33\."):
            load_leaves("atldsd", **choice)
