"""What `chaoslab serve` makes of its options and its environment."""

import pytest
from typer.testing import CliRunner

from chaoslab.cli import app
from chaoslab.errors import UsageError
from chaoslab_server.http.access import authorization_header

LONG_SECRET = "0123456789abcdef" * 2


@pytest.fixture
def serve(monkeypatch):
    """Gives the settings and the account that it would serve with."""
    calls = []
    monkeypatch.setattr(
        "chaoslab.features.serve.serve_until_stopped", lambda *given: calls.append(given[3:5])
    )

    def serve(*options, **variables):
        CliRunner().invoke(app, ["serve", *options], env=variables, catch_exceptions=False)
        return calls.pop()

    return serve


def test_options_reach_the_server(serve):
    settings, account = serve(
        *("--allow-origin", "HTTP://localhost:3000/", "--allow-origin", "capacitor://localhost"),
        *("--allow-anonymous", "--provider-timeout", "90"),
        CHAOSLAB_OPERATOR_TOKEN=LONG_SECRET,
    )
    assert settings.allowed_origins == ["http://localhost:3000", "capacitor://localhost"]
    assert (settings.allow_anonymous, settings.provider_timeout) == (True, 90)
    assert (settings.operator_token, account) == (LONG_SECRET, authorization_header)
    assert LONG_SECRET not in repr(settings)


def test_a_jwt_key_shuts_out_callers_with_no_token(serve):
    assert serve()[0].allow_anonymous is None
    settings, account = serve(CHAOSLAB_JWT_KEY=LONG_SECRET)
    assert (settings.allow_anonymous, account is authorization_header) == (False, False)


@pytest.mark.parametrize(
    ("options", "variables", "named"),
    [
        (["--allow-origin", "localhost:3000"], {}, "--allow-origin: An origin is"),
        (["--provider-timeout", "0"], {}, "--provider-timeout must be above 0"),
        (["--provider-timeout", "nan"], {}, "--provider-timeout must be above 0"),
        (["--jwt-audience", "jobs"], {}, "unless CHAOSLAB_JWT_KEY is set"),
        ([], {"CHAOSLAB_OPERATOR_TOKEN": "sesame"}, "CHAOSLAB_OPERATOR_TOKEN: .* 24 or more"),
        ([], {"CHAOSLAB_WEBHOOK_SECRET": "sesame"}, "CHAOSLAB_WEBHOOK_SECRET: .* whsec_"),
        ([], {"CHAOSLAB_JWT_KEY": "sesame"}, "CHAOSLAB_JWT_KEY: .* 32 bytes"),
        ([], {"CHAOSLAB_JWT_KEY": "-----BEGIN sesame" * 3}, "CHAOSLAB_JWT_KEY: .* in PEM"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_shown(serve, options, variables, named):
    with pytest.raises(UsageError, match=named) as refusal:
        serve(*options, **variables)
    assert "sesame" not in str(refusal.value)
