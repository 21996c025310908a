import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from benchmarks.planted import f1_score, planted_path
from changepoint import CHAMP, ModeClustering, SegmentModel
from changepoint.champ import Segments
from changepoint.interaction import control_evidence, onset_cause
from changepoint.transforms import end_velocities, headings, mean_velocities
from rollouts import UsageError


def path_of(velocities, length=20):
    return np.repeat(np.array(velocities, float), length, axis=0).cumsum(axis=0)


def test_clean_corners_are_exact_and_models_are_told_apart():
    champ = CHAMP().fit(path_of([(1, 2), (-2, 2), (0, 0), (3, 1)]))
    assert champ.changepoints_.tolist() == [20, 40, 60]
    assert champ.segments_.models.tolist() == ["steady", "steady", "still", "steady"]


@pytest.mark.parametrize("seed", range(3))
def test_planted_changepoints_in_noise(seed):
    path, truth = planted_path(5000, 0.5, np.random.default_rng(seed))
    found = CHAMP().fit_predict(path)
    assert f1_score(found, truth) > 0.97
    assert f1_score(found, truth, margin=0) > 0.9


def test_a_long_line_and_a_parabola_are_not_cut():
    noise = np.random.default_rng(0).normal(0, 0.5, (20_000, 2))
    t = np.arange(20_000.0)
    assert CHAMP().fit_predict(t[:, None] * (1, 0.3) + noise).size == 0
    champ = CHAMP().fit(np.stack([0.1 * (t - 30) ** 2, t], axis=1)[:60] + noise[:60])
    assert champ.segments_.models.tolist() == ["accelerating"]


def test_no_segment_spans_a_gap_or_a_game_start():
    path = path_of([(1, 1)], 60)
    path[:3] = path[20:25] = np.nan
    segments = CHAMP().fit(path, starts=np.arange(60) == 40).segments_
    assert (segments.starts.tolist(), segments.stops.tolist()) == ([3, 25, 40], [20, 40, 60])


@given(st.integers(0, 2**32), st.integers(0, 60), st.integers(1, 5))
def test_segments_tile_whatever_was_seen(seed, steps, min_length):
    rng = np.random.default_rng(seed)
    path = path_of(rng.normal(0, 4, (20, 2)), rng.integers(3, 12))[:steps]
    path[rng.random(steps) < 0.05] = np.nan
    segments = CHAMP(min_length=min_length).fit(path).segments_
    covered = [t for a, b in zip(segments.starts, segments.stops, strict=True) for t in range(a, b)]
    assert covered == np.flatnonzero(~np.isnan(path[:, 0])).tolist()
    cut_by_the_search = np.isin(segments.stops, segments.starts)
    assert ((segments.stops - segments.starts)[cut_by_the_search] >= min_length).all()


def test_the_tables_give_the_textbook_evidence():
    tables, samples = CHAMP()._tables(6, prior=3.0), np.array([0, 1.5, 2, 4.5, 5, 9])
    for model in range(3):
        basis = tables.basis[:, model]
        weights, evidence = np.zeros(3), -3 * np.log(2 * np.pi)
        for age, sample in enumerate(samples):
            error = sample - weights @ basis[age]
            weights += tables.gains[age, model] * error
            evidence -= error**2 * tables.precisions[age, model] + tables.surprises[age, model]
        covariance = np.eye(6) + 9 * basis @ basis.T
        assert evidence == pytest.approx(multivariate_normal(cov=covariance).logpdf(samples))


def test_a_model_of_ones_own_needs_no_new_search():
    wave = SegmentModel("wave", lambda t: [np.full(len(t), 9.0), 9 * np.sin(t), 9 * np.cos(t)])
    signal = np.append(10 * np.sin(np.arange(50)), np.full(50, 30))
    champ = CHAMP([*CHAMP().models, wave], noise=0.3).fit(signal)
    assert champ.changepoints_.tolist() == [50]
    assert champ.segments_.models.tolist() == ["wave", "still"]


@pytest.mark.parametrize("settings", [{"min_length": 0}, {"noise": -1}, {"models": ["linear"]}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        CHAMP(**settings)


def test_f1_matches_each_true_point_once():
    assert f1_score(np.array([9, 10, 30]), np.array([10, 20])) == pytest.approx(2 / 5)


def test_transforms():
    path = np.array([0, 1, 2, 3, 6, 9, 12, 50.0])[:, None]
    segments = Segments(np.array([0, 7]), np.array([7, 8]), np.array(["", ""]))
    last, first = end_velocities(path, segments, samples=4)
    for velocities, speed in [(mean_velocities(path, segments), 2), (first, 1), (last, 3)]:
        np.testing.assert_array_equal(velocities, [[speed], [np.nan]])
    assert headings(np.array([(3.0, -4), (0.3, 0)]), 0.5).tolist() == [[0.6, -0.8], [0, 0]]


@pytest.mark.parametrize("each", [4, 30, 400])
@pytest.mark.parametrize(
    "centres",
    [
        [(0, 1)],
        [(0, -1), (0, 0), (0, 1)],
        [(-0.5, -0.87), (-0.87, -0.5), (-0.87, 0.5), (-0.5, 0.87)],
    ],
)
def test_the_number_of_modes_is_found(centres, each):
    features = np.repeat(centres, each, axis=0)
    features = features + np.random.default_rng(0).normal(0, 0.03, features.shape)
    clustering = ModeClustering().fit(features)
    np.testing.assert_allclose(clustering.centres_, centres, atol=0.06)
    assert clustering.predict(features).tolist() == np.repeat(range(len(centres)), each).tolist()


def test_control_is_told_from_mere_motion():
    rng = np.random.default_rng(0)
    actions, others = rng.integers(3, size=(2, 400)).repeat(3, axis=1)
    starts = np.arange(1200) == 0

    def steered_by(choices):
        return np.outer(np.append(0, np.cumsum(choices - 1.0)[:-1]), (0, 2))

    assert control_evidence(actions, steered_by(actions), starts).significant
    assert not control_evidence(actions, steered_by(others), starts).significant


def test_the_action_that_starts_something_is_found_despite_a_delay():
    actions = np.random.default_rng(0).integers(6, size=2000)
    starts, active, t = np.arange(2000) == 0, np.zeros(2000, bool), 0
    while t < 2000:
        active[t + 3 : t + 30] = served = actions[t] == 4
        t += 30 if served else 1
    assert onset_cause(actions, active, starts) == 4
    assert onset_cause(actions, np.arange(2000) % 50 < 30, starts) is None


@pytest.mark.parametrize("noise", [0, 0.5, 1])
@pytest.mark.parametrize(("scale", "offset"), [(1 / 210, 0), (1e4, -3e7), (1e-150, 0), (-7, 0.1)])
def test_neither_the_unit_nor_the_offset_matters(noise, scale, offset):
    path, truth = planted_path(20_000, noise, np.random.default_rng(0))
    found = CHAMP().fit_predict(scale * path + offset)
    assert found.tolist() == CHAMP().fit_predict(path).tolist()
    assert f1_score(found, truth) >= 0.95


def test_the_floor_on_the_noise_comes_from_the_data_or_is_given():
    path = np.repeat([(2, 3), (-3, 1)], 12, axis=0).cumsum(axis=0) / 10
    assert CHAMP().fit(path).noise_ == pytest.approx(0.03)
    assert CHAMP(min_noise=5).fit(path).noise_ == pytest.approx(5)
    assert CHAMP().fit_predict(np.repeat([0, 0.001], 8)).tolist() == [8]
    assert CHAMP().fit_predict(np.full(30, 4.2)).tolist() == []


def test_neither_a_long_rest_nor_a_little_jitter_changes_the_floor():
    rng = np.random.default_rng(0)
    path = (planted_path(5000, 0, rng)[0] / 5).round()
    rested = np.vstack([path[[0] * 6000], path])
    for changed in rested, path + rng.normal(0, 0.01, path.shape):
        assert CHAMP().fit(changed).noise_ == pytest.approx(CHAMP().fit(path).noise_, rel=0.25)


def test_no_flat_stretch_is_cut_however_long_segments_must_be():
    assert CHAMP(min_length=600).fit_predict(np.repeat([0.0, 9.0], 1000)).tolist() == [1000]


def test_a_mask_is_a_gap():
    hidden = np.arange(40) == 10
    assert CHAMP().fit_predict(np.ma.array(hidden * 1e6, mask=hidden)).tolist() == [11]


@pytest.mark.parametrize("estimator", [CHAMP, ModeClustering])
@pytest.mark.parametrize(
    "given",
    [[["a", "b"]] * 3, [[1, 2], [3]], np.ones((3, 2)) * 1j, np.ones((3, 2, 2)), [[np.inf, 0]] * 3],
)
def test_what_is_no_table_of_real_numbers_is_refused(estimator, given):
    with pytest.raises(UsageError):
        estimator().fit(given)


def test_modes_take_lists_and_refuse_other_columns():
    two = np.repeat([(2.0, 1.0), (-2.0, 1.0)], 20, axis=0)
    modes = ModeClustering().fit(two.tolist())
    assert modes.predict([[1.9, 1], [-2, 1], [np.nan, 1]]).tolist() == [1, 0, -1]
    with pytest.raises(UsageError, match="1 columns, and the modes were fitted to 2"):
        modes.predict(two[:, :1])
    with pytest.raises(UsageError, match="resolution"):
        ModeClustering(resolution=0).fit(two)
