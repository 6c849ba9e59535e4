"""Finding a Hugging Face classifier, by id or folder, without importing transformers."""

import json
from pathlib import Path

from xaicore.cache import digest, file_digest
from xaicore.errors import DownloadError, InputError
from xaicore.vision.models.cards import ModelCard

_FILES = ["config.json", "*processor_config.json", "model*.safetensors*"]


def hub_folder(repository: str) -> Path:
    """The model's folder in the hub's cache. Only a model that isn't there yet is downloaded."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    needed = ("config.json", "preprocessor_config.json", "model.safetensors")
    try:
        cached = [try_to_load_from_cache(repository, name) for name in needed]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return Path(str(snapshot_download(repository, allow_patterns=_FILES)))
    except Exception as error:  # the hub client lets its HTTP library's own errors through
        raise DownloadError(
            f"{repository} is no file or folder, and can't be downloaded from the Hugging Face "
            f"hub ({type(error).__name__}). Check the name and the connection, or give a folder "
            "that save_pretrained wrote."
        ) from error


def model_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in _FILES for path in folder.glob(pattern))


def folder_card(folder: Path, *, id: str) -> ModelCard:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        # transformers leaves its default of two unnamed labels out of the file.
        labels = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        classes = tuple(str(labels[str(index)]) for index in range(len(labels)))
    except (OSError, ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"{id} has no readable config.json. Give a folder that save_pretrained wrote."
        ) from error
    if len(classes) == 1:
        classes = (f"not {classes[0]}", classes[0])
    identity = digest([file_digest(path) for path in model_files(folder)])
    name = Path(id).resolve().name
    return ModelCard(id, name, name, classes, identity)
