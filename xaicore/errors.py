"""Errors whose message is meant for the user, and is shown without a traceback."""


class XaicoreError(Exception):
    """Base of every error that xaicore raises on purpose."""


class InputError(XaicoreError, ValueError):
    """A file, option or model can't be used. The message names it, the cause and the fix."""


class NotApplicable(XaicoreError):
    """An explainer doesn't apply to a model. The message says why."""


class DownloadError(XaicoreError):
    """A download failed. The message says how to supply the files by hand."""


def explain_failure(error: XaicoreError | OSError) -> str:
    """The one message that the command line and the dashboard show for an error."""
    if isinstance(error, XaicoreError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return (
        f"{place}{error.strerror or error}. Check that the path exists, "
        "that you may use it, and that its disk has room."
    )
