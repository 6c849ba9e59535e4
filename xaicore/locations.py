"""Where data, the cache, the workspace and the dashboard's own files live."""

import os
from pathlib import Path

import platformdirs


def _setting(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def data_dir() -> Path:
    """Named datasets, one folder each. May be read-only."""
    return _setting("XAICORE_DATA", platformdirs.user_data_path("xaicore") / "data")


def cache_dir() -> Path:
    """Results that can be recomputed. Safe to delete."""
    return _setting("XAICORE_CACHE", platformdirs.user_cache_path("xaicore"))


def workspace_dir() -> Path:
    """What users upload, rate and train in the dashboard."""
    return _setting("XAICORE_WORKSPACE", platformdirs.user_data_path("xaicore") / "workspace")


def app_dir() -> Path:
    """The folder with app.py: inside an installed package, or the top of a checkout."""
    package = Path(__file__).parent
    return package / "_app" if (package / "_app" / "app.py").exists() else package.parent


def assets_dir() -> Path:
    return app_dir() / "assets"
