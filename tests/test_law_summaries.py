"""For large maps, pictures get each region's law by cutting again. It must be the network's own."""

import numpy as np
import pytest
from support import random_policy

import fastregions as fr
from fastregions.measure import law_summaries


@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_cutting_again_gives_the_networks_own_planes_and_gains(axes, monkeypatch):
    monkeypatch.setattr(law_summaries, "_WORTH_CUTTING", 0)
    monkeypatch.setattr(law_summaries, "_from_patterns", None)
    normalizer = fr.Normalizer([1.0, -2.0], [3.0, 0.5], clip=1.0)
    policy = fr.Policy.from_layers(random_policy([12, 9]).layers, normalizer=normalizer)
    m = fr.map_regions(policy, fr.Window((-3, 2), (-2.5, 1), axes=axes), None)
    points = np.random.default_rng(0).uniform(size=(500, 2))
    states = m.window.states([-3, -2.5] + points * [5, 3.5])
    summary, regions = law_summaries.law_summary(m), m.locate(states)
    outputs = np.einsum("nok,nk->no", summary.planes[regions], np.c_[points, np.ones(500)])
    np.testing.assert_allclose(outputs, policy.output(states), atol=1e-12)
    gains = np.linalg.norm(policy.jacobian(states), axis=(1, 2))
    np.testing.assert_allclose(summary.gains[regions], gains, atol=1e-12)
