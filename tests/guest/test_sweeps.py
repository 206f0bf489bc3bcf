"""The main job on Linux's own PMU driver, with the watchdog on."""

import pytest
from guests import MODELS


@pytest.mark.guest(*MODELS)
@pytest.mark.parametrize("route", ["perf"])
def test_a_sweep_gives_the_known_shares(guest, route):
    result = guest.json(f"pmukit sweep -C 1 --thresholds 7,15 --access {route} --slice 10 -- spin 1.5")
    assert [point["share"] for point in result["points"]] == pytest.approx([0.5, 0.25], rel=0.2)
