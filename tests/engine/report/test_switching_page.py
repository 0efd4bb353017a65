from dataclasses import replace
from datetime import UTC, datetime

from gridbench.engine.core.clock import DAY, from_datetime
from gridbench.engine.jobs.switching import switching
from gridbench.engine.network.faults import Fault
from gridbench.engine.network.injection import inject
from gridbench.engine.report.surveys.switching import switching_page
from gridbench.engine.study.model import Event
from tests.fleets import fleet


def test_a_close_up_shows_a_logged_event_that_runs_past_its_edge():
    start = from_datetime(datetime(2026, 2, 3, 20, tzinfo=UTC))
    transfer = Fault("transfer", "primary_01", start, start + 5 * DAY, 0.25, "primary_03")
    study = inject(fleet(series=3, mva_share=0).study, [transfer]).study
    study = replace(study, events=(Event("primary_01", start, start + 20 * DAY),))
    page = switching_page(switching(study, jobs=1), jobs=1)
    [table] = next(each for each in page.sections if each.title == "Events").blocks
    [chart] = next(blocks for blocks in table.details if blocks[0].title.startswith("primary_01, 2026-02-03"))
    assert chart.marks[0].name == "Logged" and "both logged and detected" in chart.note
