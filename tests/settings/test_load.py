import pytest

from worker.settings import Duration, EngineSettings, SettingsError, load


def test_each_source_overrides_the_one_before(tmp_path):
    file = tmp_path / "oddsmith.toml"
    file.write_text('[forest]\ntrees = 1\ndepth = 1\nwindow = 10\n[calibration]\nmax_age = "2d"')
    environ = {"ODDSMITH_FOREST_DEPTH": "2", "ODDSMITH_FOREST_WINDOW": "20", "PATH": "/bin"}
    settings = load(file, ["forest.window=30"], environ)
    assert (settings.forest.trees, settings.forest.depth, settings.forest.window) == (1, 2, 30)
    assert settings.calibration.max_age == Duration.parse("48h")


def test_a_tenant_keeps_the_shared_settings_that_it_does_not_change():
    settings = load(None, ["review.sample=0.1", "tenants.acme.review.share=0.2"], {})
    assert (settings.of("acme").review.share, settings.of("acme").review.sample) == (0.2, 0.1)
    assert settings.of("other").review.share == 0.01


def test_lists_and_tables_can_be_given_as_text():
    settings = load(None, ["features.signals=a, b", "features.reporting_limits={JPY = 1e6}"], {})
    assert (settings.features.signals, settings.features.reporting_limits) == (("a", "b"), {"JPY": 1e6})
    assert EngineSettings.from_dict(settings.engine().to_dict()) == settings.engine()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("review.shar=0.1", "did you mean review.share"),
        ("tenants.a.forest.tres=1", "did you mean tenants.a.forest.trees"),
        ("review.share=2", r"<= 1.0 .*review.share"),
        ("review.share=nan", "review.share"),
        ("tenants.a.review.share=2", "tenant 'a'.*review.share"),
        ("calibration.method=isotnic", "calibration.method.*isotonic"),
        ("labels.maturity=90", "like 2s.*labels.maturity"),
        ("calibration.every=0s", "more than 0"),
        ("review", "key=value"),
    ],
)
def test_a_wrong_setting_is_named(assignment, message):
    with pytest.raises(SettingsError, match=message):
        load(None, [assignment], {})


def test_a_mistyped_variable_is_named_and_kubernetes_own_are_not():
    load(environ={"ODDSMITH_SERVICE_HOST": "x", "ODDSMITH_PORT": "tcp://x:1"})
    with pytest.raises(SettingsError, match="did you mean ODDSMITH_REVIEW_SHARE"):
        load(environ={"ODDSMITH_REVIEW_SHAR": "1"})
