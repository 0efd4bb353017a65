"""Files that other libraries write score as those libraries' own metrics do."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gridbench.engine.jobs.score import score


@pytest.mark.parametrize("peer", ["mlforecast", "openstef"])
def test_scores_agree(tmp_path, peer):
    if peer == "openstef":  # which needs a later Python than gridbench does
        python = os.environ.get("OPENSTEF_PYTHON") or pytest.skip("OPENSTEF_PYTHON is not set")
    else:
        python = pytest.importorskip(peer) and sys.executable
    script = Path(__file__).parents[2] / f"bench/peers/{peer}_files.py"
    theirs = float(subprocess.check_output([python, "-P", script, tmp_path]))
    ours = score(tmp_path).scores.filter(slice="all", series_id="a")["score"].item()
    assert ours == pytest.approx(theirs, rel=1e-9)
