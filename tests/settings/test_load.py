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


@pytest.mark.parametrize("protocol", ["tcp", "udp", "sctp"])
@pytest.mark.parametrize("service", ["ODDSMITH", "ODDSMITH_WEB", "ODDSMITH_KAFKA", "ODDSMITH_INPUT_FIELDS"])
def test_the_variables_of_a_kubernetes_service_or_a_docker_link_are_ignored(service, protocol):
    address, port = f"{protocol}://10.0.0.1:80", f"PORT_80_{protocol.upper()}"
    made = {"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "80", "SERVICE_PORT_HTTP_ALT": "80"}
    made |= {"PORT": address, port: address, f"{port}_START": address, f"{port}_PORT_END": "81"}
    made |= {f"{port}_PROTO": protocol, f"{port}_PORT": "80", f"{port}_ADDR": "10.0.0.1"}
    made |= {"NAME": "/worker/oddsmith-web", "ENV_LANG": "C", "ENV_ODDSMITH_WEB_PORT": "7000"}
    environ = {f"{service}_{name}": text for name, text in made.items()}
    assert load(environ=environ) == load(environ={})
    assert load(environ=environ | {"ODDSMITH_WEB_PORT": "7001"}).web.port == 7001


def test_a_mistyped_variable_is_named():
    with pytest.raises(SettingsError, match="did you mean ODDSMITH_REVIEW_SHARE"):
        load(environ={"ODDSMITH_REVIEW_SHAR": "1"})
