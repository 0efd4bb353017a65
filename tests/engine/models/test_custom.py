import numpy as np
import pytest

from gridbench.engine.catalogue import resolve_arms
from gridbench.engine.core.errors import ModelError
from gridbench.engine.study.settings import Config
from tests.fleets import fleet, forecast, origins_after, with_settings

SOURCE = """
import numpy as np

class Flat:
    def __init__(self, share):
        self.share = share

    def fit(self, history):
        self.level = self.share * np.nanmean(history.power)

    def predict(self, history, request):
        return np.full(len(request.times), self.level)
"""


def from_file(folder, source=SOURCE, share=1.0, **keys):
    (folder / "mine.py").write_text(source)
    table = {"model": "mine.py:Flat", "options": {"share": share}, **keys}
    return resolve_arms(Config(arms={"mine": table}), ["mine"], folder)["mine"]


def test_a_model_in_a_file_takes_options_and_stages(tmp_path):
    study = with_settings(fleet().study, horizon="24h")
    origins = origins_after(study, "primary_01", 90)
    plain, corrected = (
        forecast(study, "primary_01", from_file(tmp_path, share=0.5, correction=on), origins)
        for on in (False, True)
    )
    assert np.ptp(plain.quantiles[5]) == 0 and corrected.quantiles[5, 0] > 1.5 * plain.quantiles[5, 0]
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


def test_an_edit_or_another_option_makes_another_arm(tmp_path):
    keys = [from_file(tmp_path).key, from_file(tmp_path).key, from_file(tmp_path, share=2).key]
    assert keys[0] == keys[1] != keys[2]
    assert from_file(tmp_path, SOURCE.replace("nanmean", "nanmedian")).key != keys[0]


def test_a_model_is_handed_only_copies_of_the_past():
    seen = []

    class Spy:
        def predict_quantiles(self, history, request):
            last_weather = history.times[np.isfinite(history.weather["temperature"])].max()
            seen.append((request.origin - history.times[-1], request.origin - last_weather, history.power[0]))
            assert history.power.base is None and history.weather["temperature"].base is None
            history.power[:] = -1
            return np.zeros((len(request.levels), len(request.times)))

    study = fleet().study
    forecast(study, "primary_01", Spy(), origins_after(study, "primary_01", 90, 91))
    assert len(seen) == 2
    for reading_age, weather_age, first_reading in seen:
        assert reading_age == np.timedelta64(4, "h") and weather_age >= np.timedelta64(5, "D")
        assert first_reading > 0


def test_a_wrong_shape_is_explained(tmp_path):
    study, arm = fleet().study, from_file(tmp_path, SOURCE.replace("len(request.times)", "3"))
    with pytest.raises(
        ModelError, match=r"Flat\.predict returned shape \(3,\), not \(336,\).*mine\.py, line 11"
    ):
        forecast(study, "primary_01", arm, origins_after(study, "primary_01", 30))
