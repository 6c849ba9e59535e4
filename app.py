"""The dashboard's entry point. Start it with `xaicore serve`."""

from xaicore.ui.shell import run_dashboard

run_dashboard()
