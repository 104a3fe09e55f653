"""The keys that name an ASGI app, and the secrets that such an app is given."""

import sys

import pytest

from chaoslab.errors import UsageError
from chaoslab.target_file.load import parse_target

ROUTES = """
submit = { path = "/jobs", job_id = "id", body = { name = "{operation}" } }
status = { path = "/jobs/{job_id}", state = "state", succeeded = "done" }
"""


@pytest.mark.parametrize(
    "typed", ["shop.main:api", "shop/main.py:api", "./shop/main.py : api()", r"shop\main.py:api"]
)
def test_an_app_is_named_as_a_module_or_as_a_file(typed, tmp_path):
    target = parse_target(f"app = '{typed}'{ROUTES}", "t.toml", {}, tmp_path)
    assert target.app.entry == "shop.main:api"


def test_the_interpreter_stays_the_link_that_makes_a_virtual_environment(tmp_path):
    (tmp_path / "python").symlink_to(sys.executable)
    target = parse_target(f"app = 'a:b'\npython = './python'{ROUTES}", "t.toml", {}, tmp_path)
    assert target.app.python == tmp_path / "python"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("app = 'shop'", "module:name"),
        ("app = 'a:b'\nbase_url = 'http://localhost'", "does not go with `app`"),
        ("app = 'a:b'\npython = '.'", "is a folder"),
        ("app = 'a:b'\npython = 'venv/python'", "no program"),
        ("app = 'a:b'\nreplicas = 0", "replicas"),
        ("app = 'a:b'\nexecutions.file = '../work.log'", "working folder"),
        ("base_url = 'http://localhost'\nreplicas = 2", "make `base_url` a list"),
    ],
)
def test_a_mistake_is_named(keys, said, tmp_path):
    with pytest.raises(UsageError, match=said):
        parse_target(keys + ROUTES, "t.toml", {}, tmp_path)


def test_the_secrets_in_an_apps_settings_are_hidden_and_the_rest_is_not(tmp_path):
    lines = ['export DB_URL="postgresql://app:hunter2hunter@db/app"', "TOKEN_TTL=3600"]
    (tmp_path / ".env").write_text("\r\n".join(lines), "utf-8-sig")
    environment = {"SIGNING_SECRET": "open sesame", "PWD": "/srv/the-shop", "REGION": "eu-north-1"}
    redact = parse_target(f"app = 'a:b'{ROUTES}", "t.toml", environment, tmp_path).redact
    assert redact("hunter2hunter, open sesame, 3600, /srv/the-shop, eu-north-1") == (
        "${DB_URL}, ${SIGNING_SECRET}, 3600, /srv/the-shop, eu-north-1"
    )
