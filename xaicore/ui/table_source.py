"""Which table and models the tabular pages show, and their audit, computed in the background."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from xaicore import sources
from xaicore.audit.result import Audit
from xaicore.audit.seeds import over_seeds
from xaicore.cache import digest
from xaicore.files import write_atomic
from xaicore.progress import Progress
from xaicore.tabular.dataset import TableData
from xaicore.tabular.loading import load_table_data
from xaicore.tabular.models import BUILT_IN, TableModel, load_model
from xaicore.tabular.run import audit_table, resolve_model
from xaicore.ui.jobs import Job, offer_download, start_job, watch
from xaicore.ui.saved_audits import PREFIX, saved_audit, saved_audits
from xaicore.ui.selection import choose, choose_many, remember
from xaicore.ui.widgets import synthetic_notice
from xaicore.ui.workspace import OWN, stored, unused_path

DEMO = "demo-screening"


@dataclass(frozen=True)
class Shown:
    """An audit with its table and its models' sources. A saved audit comes without them."""

    audit: Audit
    data: TableData | None = None
    sources: tuple[str | Path, ...] = ()

    def models(self) -> dict[str, TableModel] | None:
        """The models themselves, or None while they load."""
        if (data := self.data) is None:
            return None

        def load(job: Job[dict[str, TableModel]]) -> dict[str, TableModel]:
            job.progress(0.5, "Loading the models")
            models = (resolve_model(_with_stated_classes(s, data), data) for s in self.sources)
            return {model.name: model for model in models}

        return watch(start_job(digest("table-models", self.audit.manifest["digests"]), load))


def _source_name(source: str) -> str:
    names = {"sancscreen": "SancScreen", DEMO: f"{DEMO} (synthetic)"}
    if source.startswith(PREFIX):
        return f"{source.removeprefix(PREFIX)} (saved audit)"
    return names.get(source, source.removeprefix(OWN))


def _choose_source(*more: str) -> str:
    real = ["sancscreen"] if sources.locate("sancscreen") else []
    with st.sidebar:
        options = [*real, DEMO, *(OWN + name for name in stored("tables")), *more]
        source = choose("Table", options, "table", names=_source_name)
        if not real:
            offer_download(
                "Download SancScreen (0.4 MB)", lambda p: sources.fetch("sancscreen", progress=p)
            )
    return source


def _stamps(paths: list[Path]) -> list[tuple[str, int, int]]:
    return [(path.name, path.stat().st_mtime_ns, path.stat().st_size) for path in paths]


def load_source(source: str) -> TableData | None:
    """The table with this id in the picker, or None while it is being read."""
    folder = stored("tables")[source.removeprefix(OWN)] if source.startswith(OWN) else None
    version = (
        _stamps(sorted(folder.glob("[!.]*"))) if folder else str(sources.locate("sancscreen-test"))
    )
    return watch(
        start_job(digest("table", source, version), lambda job: load_table_data(folder or source))
    )


def current_table() -> TableData | None:
    """The table chosen in the sidebar, or None while it is being read."""
    return load_source(_choose_source())


def models_part(table: str) -> str:
    """The part of the workspace that holds a table's models."""
    return f"table-models/{table}"


def _classes_file(model: Path) -> Path:
    return model.with_name(f".{model.name}.classes")


def _with_stated_classes(source: str | Path, data: TableData) -> str | Path | TableModel:
    if isinstance(source, Path) and _classes_file(source).exists():
        return load_model(source, data, classes=json.loads(_classes_file(source).read_bytes()))
    return source


def keep_model(
    data: TableData, file_name: str, content: bytes, classes: Sequence[str] = ()
) -> Path:
    """Store a model file beside the table's others, and add it to the audited models."""
    path = unused_path(
        models_part(data.name),
        Path(file_name).stem,
        Path(file_name).suffix.lower(),
        reserved=BUILT_IN,
    )
    _classes_file(path).unlink(missing_ok=True)
    if classes:
        write_atomic(_classes_file(path), json.dumps(classes).encode())
    write_atomic(path, content)
    remember("models", [*st.session_state.get("audited_models", BUILT_IN), path.name])
    return path


def _audit_options(data: TableData) -> tuple[tuple[str | Path, ...], int]:
    files = stored(models_part(data.name))
    with st.sidebar.expander("Table audit settings"):
        names = choose_many(
            "Models", [*BUILT_IN, *files], "models", default=BUILT_IN, names=lambda n: Path(n).stem
        )
        repeats = choose(
            "Seeds",
            ["1", "3", "5"],
            "seeds",
            help="Repeat training and sampling, and see whether the ranking holds.",
        )
        if data.name == "sancscreen" and data.test_x is None:
            offer_download(
                "Add the test split (84 MB)", lambda p: sources.fetch("sancscreen-test", progress=p)
            )
    st.session_state["audited_models"] = names
    return tuple(files.get(name, name) for name in names or BUILT_IN), int(repeats)


def current_view() -> Shown | None:
    """The audit that the sidebar describes. It grows as results arrive."""
    source = _choose_source(*saved_audits("tabular"))
    if source.startswith(PREFIX):
        return Shown(saved_audit(source))
    if (data := load_source(source)) is None:
        return None
    models, repeats = _audit_options(data)

    def work(job: Job[Audit]) -> Audit:
        def run(seed: int, progress: Progress) -> Audit:
            on_partial = None if seed else job.publish
            stated = [_with_stated_classes(model, data) for model in models]
            return audit_table(
                data, models=stated, seed=seed, progress=progress, on_partial=on_partial
            )

        return over_seeds(run, repeats=repeats, progress=job.progress)

    versions = [_stamps([model]) if isinstance(model, Path) else model for model in models]
    job = start_job(digest("table-audit", data.name, data.digest, versions, repeats), work)
    audit = watch(job)
    return None if audit is None else Shown(audit, data, models)


def open_table_page(*, needs_explanations: bool = True, needs_ratings: bool = False) -> Shown:
    """The current audit, once it has what the page needs. Until then the page stops here."""
    shown = current_view()
    if shown is None:
        st.stop()
    audit = shown.audit
    if audit.manifest["synthetic"]:
        synthetic_notice(audit.manifest["dataset"])
    if needs_ratings and "rated_zero" not in audit.tables:
        st.info("This page compares explanations with ratings, and no row is rated yet.")
        st.page_link(
            "pages/your_data.py",
            label="Rate some rows",
            icon=":material/rate_review:",
            query_params={"half": "tables", "task": "rate"},
        )
        st.stop()
    if needs_explanations and not audit.models:
        st.stop()
    return shown
