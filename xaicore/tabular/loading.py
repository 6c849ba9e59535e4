"""Finds the table that a name or a path stands for."""

from pathlib import Path

from xaicore.tabular.dataset import TableData
from xaicore.tabular.demo import demo_screening
from xaicore.tabular.sancscreen import load_sancscreen

NAMED = {"sancscreen": load_sancscreen, "demo-screening": demo_screening}


def load_table_data(dataset: str | Path) -> TableData:
    return NAMED[str(dataset)]()
