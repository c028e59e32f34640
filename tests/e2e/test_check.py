"""`agentwicket check`, and the config examples in the manual."""

import json
import os
import re
import subprocess

import jsonschema
import pytest
import yaml

from harness.gateway import BINARY
from harness.process import PATIENCE_SECONDS, ROOT
from harness.tokens import Issuer

SECRET = "s3cret-0123456789"
AGENT = "resources:\n  - name: agent\n    upstreams: [http://127.0.0.1:9001]\n"
JWT = AGENT + "auth:\n  jwt:\n    issuer: https://id.example\n    audience: agents\n"
KEYS = AGENT + "auth:\n  api_keys:\n"


@pytest.fixture
def check(tmp_path):
    """Checks a config that lies beside a JWKS file, from another folder."""
    Issuer(tmp_path)

    def check(text, **variables):
        (tmp_path / "gateway.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        command, environment = [BINARY, "check", tmp_path / "gateway.yaml"], {**os.environ, **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    return check


def key(text, principal="bot"):
    return f"    - principal: {principal}\n      key: {text}\n"


# The config, then the line, the field and a part of the mend.
MISTAKES = [
    (AGENT + "    ownershp: tenant\n", 4, "resources[0].ownershp", "did you mean `ownership`?"),
    (AGENT + "    ownership: tenants\n", 4, "resources[0].ownership", "did you mean `tenant`?"),
    (AGENT + "Listen: 127.0.0.1:1\n", 4, "Listen", "did you mean `listen`?"),
    (AGENT + "listen: localhost\n", 4, "listen", "such as 127.0.0.1:8080"),
    (AGENT + "    max_concurrency: 0\n", 4, "resources[0].max_concurrency", "at least 1"),
    (AGENT + f"    max_concurrency: {SECRET}\n", 4, "resources[0].max_concurrency", "a whole number"),
    (AGENT + "    ownership:\n", 4, "resources[0].ownership", "has no value"),
    (AGENT + "    forward_authorization: yes\n", 4, "resources[0].forward_authorization", "true or false"),
    (AGENT + "    required_scopes: use\n", 4, "resources[0].required_scopes", "a list"),
    (KEYS + key("1234567890123456"), 7, "auth.api_keys[0].key", "key: expected text; put the value in quotes"),
    (AGENT.replace("http://", ""), 3, "resources[0].upstreams[0]", "starts with http://"),
    (AGENT.replace("//", f"//user:{SECRET}@"), 3, "resources[0].upstreams[0]", "remove the user name"),
    (AGENT + "admin:\n  listen: nowhere\n", 5, "admin.listen", "such as 127.0.0.1:9090"),
    (AGENT + "admin:\n  listen: 127.0.0.1:8080\n", 5, "admin.listen", "another port"),
    (KEYS + key('"${NOT_SET_ANYWHERE}"'), 7, "auth.api_keys[0].key", "NOT_SET_ANYWHERE is not set"),
    (KEYS + key('""'), 7, "auth.api_keys[0].key", "at least 16"),
    (KEYS + key(SECRET[:15]), 7, "auth.api_keys[0].key", "at least 16"),
    (KEYS + key(f'"{SECRET}\\n"'), 7, "auth.api_keys[0].key", "no spaces or line breaks"),
    (KEYS + key(SECRET) + key(SECRET, "other"), 9, "auth.api_keys[1].key", "give each its own"),
    (KEYS + key(SECRET, '""'), 6, "auth.api_keys[0].principal", "give the name"),
    (JWT + "    jwks: missing.json\n", 8, "auth.jwt.jwks", "cannot be read"),
    (JWT + "    jwks: gateway.yaml\n", 8, "auth.jwt.jwks", "not JSON"),
    (JWT + "    jwks: http://id.example/keys\n", 8, "auth.jwt.jwks", "use https://"),
    (JWT.replace("agents", "[]") + "    jwks: jwks.json\n", 7, "auth.jwt.audience", "give the `aud`"),
    (JWT, 5, "auth.jwt", "missing field `jwks`"),
]


@pytest.mark.parametrize(("text", "line", "field", "mend"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_error_names_the_file_line_field_and_mend(check, text, line, field, mend):
    done = check(text)
    assert done.returncode == 1
    assert f"gateway.yaml:{line}: {field}: " in done.stderr
    assert mend in done.stderr
    assert SECRET[:15] not in done.stderr


def test_syntax_error_names_its_line_and_quotes_nothing(check):
    done = check(KEYS + key(SECRET) + f"      key: {SECRET}\n")
    assert "gateway.yaml:8: not valid YAML or JSON" in done.stderr
    assert SECRET not in done.stderr


def test_unquoted_variable_in_braces_is_explained(check):
    assert "in quotes" in check(KEYS + "    - {principal: bot, key: ${KEY}}\n", KEY=SECRET).stderr


def test_variables_are_expanded(check):
    done = check(
        KEYS.replace("9001", "${PORT}").replace("[", '["').replace("]", '"]') + key("${KEY}"), PORT="7", KEY=SECRET
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "-> http://127.0.0.1:7\n" in done.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_file_is_read_however_it_was_saved(check, encoding, newline):
    text = (JWT + "    jwks: jwks.json\n").replace("\n", newline)
    assert check(text.encode(encoding)).returncode == 0
    assert "gateway.yaml:9: stat: " in check((text + "stat: memory").encode(encoding)).stderr


PAGES = [ROOT / "docs" / name for name in ("config.md", "identity.md", "command-line.md", "deployment.md")]
EXAMPLES = {
    f"{page.name}-{number}": text
    for page in PAGES
    for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
    if not text.startswith("apiVersion:")
}


@pytest.mark.parametrize("text", EXAMPLES.values(), ids=EXAMPLES)
def test_example_in_the_manual_is_valid(check, text):
    variables = {name: f"{name}-{SECRET}" for name in re.findall(r"\$\{(\w+)}", text)}
    done = check(text if "resources:" in text else text + AGENT, **variables)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("text", EXAMPLES.values(), ids=EXAMPLES)
def test_json_schema_takes_an_example_and_finds_a_typo_in_it(text):
    schema = jsonschema.Draft7Validator(json.loads((ROOT / "docs/agentwicket.schema.json").read_text()))
    config = yaml.safe_load(text)
    schema.validate(config)
    assert not schema.is_valid(config | {"resources": [{"ownershp": "caller"}]})
