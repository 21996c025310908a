"""The command `report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from optionchain.report.page import render_page
from optionchain.report.saved_run import SavedRun
from optionchain.run.request import Location, Part, RunRequest, command, listed
from rollouts.errors import UsageError
from rollouts.storage.files import replacing


@dataclass(frozen=True)
class ReportResult:
    out: str
    runs: list[str]


@command()
def write_report(
    run_dir: Location | Sequence[Location] | None = None,
    *,
    env: Part | None = None,
    out: Location | None = None,
) -> ReportResult:
    """Write one page about one run or several: by default, into the first one's folder."""
    run_dirs = [
        Path(p) for p in listed(RunRequest.of({"env": env}).path if run_dir is None else run_dir)
    ]
    if not run_dirs:
        raise UsageError("A report needs a run. Give --run-dir.")
    out = Path(out or run_dirs[0] / "report.html")
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The report is a web page, so --out {out} must end in .html or .htm.")
    if out.is_dir():
        raise UsageError(f"--out {out} is a folder. Name a file.")
    places = [path.resolve() for path in run_dirs]
    if twice := next((path for path in places if places.count(path) > 1), None):
        raise UsageError(f"The run in {twice} is given twice.")
    page = render_page([SavedRun.open(path) for path in run_dirs])
    with replacing(out) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return ReportResult(str(out), [str(path) for path in run_dirs])
