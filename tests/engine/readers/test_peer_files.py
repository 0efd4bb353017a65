"""Files that other libraries write score as those libraries' own metrics do. Each needs its own Python."""

import os
import subprocess
from pathlib import Path

import pytest

from gridbench.engine.jobs.score import score


@pytest.mark.parametrize("peer", ["mlforecast", "openstef"])
def test_scores_agree(tmp_path, peer):
    variable = f"{peer.upper()}_PYTHON"
    python = os.environ.get(variable) or pytest.skip(f"{variable} is not set")
    script = Path(__file__).parents[3] / f"bench/peers/{peer}_files.py"
    theirs = float(subprocess.check_output([python, "-P", script, tmp_path]))
    ours = score(tmp_path).scores.filter(slice="all", series_id="a")["score"].item()
    assert ours == pytest.approx(theirs, rel=1e-9)
