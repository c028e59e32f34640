"""The token and the SQLite ledger for `proxy.py --guarded`."""

import base64
import contextlib
import json
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

ISSUER = "https://id.example.com"
NINETY_DAYS = 90 * 24 * 60 * 60

# Contexts, which are kept for good, alternate with tasks. They belong to 10,000 callers.
PREFILL = """
    WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < :records)
    INSERT INTO records SELECT
        n, 'agent', iif(n % 2, 'context', 'task'), hex(randomblob(18)),
        json_array(:issuer, 'acme', 'user-' || (n / 2 % 10000)), iif(n % 2, NULL, hex(randomblob(18))),
        'http://10.0.0.5:9001', iif(n % 2, NULL, :lifetime), iif(n % 2, NULL, :first_expiry + n)
    FROM counter"""


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def openssl(*arguments: str | Path, given: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *arguments], input=given, check=True, capture_output=True).stdout


def issue_token(key: Path, jwks: Path) -> str:
    openssl("genrsa", "-out", key, "2048")
    modulus = bytes.fromhex(openssl("rsa", "-in", key, "-noout", "-modulus").decode().partition("=")[2])
    jwks.write_text(json.dumps({"keys": [{"kty": "RSA", "kid": "1", "n": base64url(modulus), "e": "AQAB"}]}))
    claims = {"iss": ISSUER, "aud": "agents", "sub": "alice", "tenant_id": "acme", "exp": int(time.time()) + 86400}
    text = ".".join(base64url(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims))
    return f"{text}.{base64url(openssl('dgst', '-sha256', '-sign', key, given=text.encode()))}"


class Guard:
    def __init__(self, binary: Path, directory: Path, records: int, purging: bool) -> None:
        self.file, self.purging = directory / "ledger.db", purging
        jwks, state = directory / "jwks.json", f"sqlite:{self.file}"
        self.header = f"--header=Authorization: Bearer {issue_token(directory / 'key.pem', jwks)}"
        self.settings = {"state": state, "auth": {"jwt": {"issuer": ISSUER, "audience": "agents", "jwks": str(jwks)}}}
        subprocess.run([binary, "ledger", "import", "--state", state], input=b"", check=True, capture_output=True)
        if records:
            expiry = 0 if purging else (int(time.time()) + NINETY_DAYS) * 1000 - records
            self.query(PREFILL, records=records, issuer=ISSUER, lifetime=NINETY_DAYS, first_expiry=expiry)

    def query(self, sql: str, **values: object) -> tuple:
        with contextlib.closing(sqlite3.connect(self.file)) as connection, connection:
            return connection.execute(sql, values).fetchone()

    def progress(self) -> tuple[int, int]:
        """The number of the newest row, and the earliest expiry."""
        earliest = "SELECT min(expires_ms) FROM records WHERE expires_ms IS NOT NULL"
        return self.query(f"SELECT ifnull((SELECT max(number) FROM records), 0), ({earliest})")

    def verify(self, before: tuple[int, int], answered: int) -> None:
        """Makes sure that a run did the work that it is said to measure."""
        [tasks] = self.query("SELECT count(*) FROM records WHERE number > :after AND kind = 'task'", after=before[0])
        if tasks < answered:
            sys.exit(f"the gateway answered {answered} requests, but recorded only {tasks} tasks")
        if self.purging:
            earliest = self.progress()[1]
            if not before[1] < earliest < time.time() * 1000:
                sys.exit("the gateway was not purging throughout the run; raise --prefill")
            print(f"recorded {2 * tasks} records and purged {(earliest - before[1]) // 2}", file=sys.stderr)
