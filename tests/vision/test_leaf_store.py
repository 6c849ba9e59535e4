import pytest

from xaicore.errors import InputError
from xaicore.ui.leaf_store import known_as, reserved_name
from xaicore.vision.models import describe, load_image_model
from xaicore.vision.models.cards import model_name


@pytest.mark.parametrize(
    "stored", ["my-old-trees.safetensors", "my-old-trees-guided.safetensors", "My-Old-Trees"]
)
def test_a_pair_of_heads_replaces_no_stored_model(tmp_path, stored):
    (tmp_path / stored).touch()
    with reserved_name(tmp_path, "my-old trees", with_twin=True) as name:
        assert name == model_name(name) == "my-old-trees-2"


def test_jobs_that_run_together_get_different_names_and_a_failed_one_frees_its_name(tmp_path):
    with reserved_name(tmp_path, "a", with_twin=True), reserved_name(tmp_path, "a-guided") as name:
        assert name == "a-guided-2"
    with reserved_name(tmp_path, "a") as name:
        assert name == "a"


def test_an_upload_never_takes_a_shipped_heads_name(tmp_path):
    with reserved_name(tmp_path, "atldsd-guided") as name:
        assert name == "my-atldsd-guided"


def test_messages_about_an_upload_name_no_folder_of_the_server(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"junk")
    (tmp_path / "config.json").write_text("{}")
    for fail, start in (
        (lambda: describe(tmp_path / "model.safetensors"), "model.safetensors isn't a head"),
        (lambda: load_image_model(tmp_path), "The upload can't be loaded"),
    ):
        with (
            pytest.raises(InputError, match=f"^{start}") as raised,
            known_as(tmp_path, "The upload"),
        ):
            fail()
        assert tmp_path.parent.name not in str(raised.value)
