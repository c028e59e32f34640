"""An issuer of JSON Web Tokens. It signs by itself, so it shares no code with the verifier."""

import base64
import hmac
import json
import os
import time

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from harness.wire import encode, new_id

AUDIENCE = "agents"
ABSENT = object()


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def present(fields):
    return {name: value for name, value in fields.items() if value is not ABSENT}


class Key:
    """A new key. `fields` add to its JWK, or take from it."""

    def __init__(self, algorithm="ES256", **fields):
        self.algorithm = algorithm
        if algorithm == "HS256":
            self._private = os.urandom(32)
            public = {"kty": "oct", "k": base64url(self._private)}
        elif algorithm == "EdDSA":
            self._private = ed25519.Ed25519PrivateKey.generate()
            public = {"kty": "OKP", "crv": "Ed25519", "x": base64url(self._private.public_key().public_bytes_raw())}
        elif algorithm == "ES256":
            self._private = ec.generate_private_key(ec.SECP256R1())
            point = self._private.public_key().public_numbers()
            x, y = (base64url(value.to_bytes(32)) for value in (point.x, point.y))
            public = {"kty": "EC", "crv": "P-256", "x": x, "y": y}
        else:
            self._private = rsa.generate_private_key(65537, 2048)
            modulus = self._private.public_key().public_numbers().n
            public = {"kty": "RSA", "n": base64url(modulus.to_bytes(256)), "e": "AQAB"}
        self.jwk = present({**public, "kid": new_id(), "alg": algorithm, "use": "sig", **fields})

    def sign(self, claims, **header):
        header = present({"alg": self.algorithm, "kid": self.jwk.get("kid", ABSENT), **header})
        text = f"{base64url(encode(header))}.{base64url(encode(claims))}"
        return f"{text}.{base64url(self._signature(header['alg'], text.encode()))}"

    def _signature(self, algorithm, text):
        sha = hashes.SHA256()
        match algorithm:
            case "HS256":
                return hmac.digest(self._private, text, "sha256")
            case "EdDSA":
                return self._private.sign(text)
            case "ES256":
                parts = decode_dss_signature(self._private.sign(text, ec.ECDSA(sha)))
                return b"".join(part.to_bytes(32) for part in parts)
            case "RS256":
                return self._private.sign(text, padding.PKCS1v15(), sha)
            case "PS256":
                return self._private.sign(text, padding.PSS(padding.MGF1(sha), sha.digest_size), sha)
        return b""


class Issuer:
    """Keeps its keys in a JWKS file. `settings` is its entry under `auth.jwt`."""

    def __init__(self, directory, name="https://id.example"):
        self.name, self.file = name, directory / "jwks.json"
        self.settings = {"issuer": name, "audience": AUDIENCE, "jwks": str(self.file)}
        self.publish(Key())

    def publish(self, *keys):
        """Replaces the keys. The first one signs."""
        self.keys = keys
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps({"keys": [key.jwk for key in keys]}))
        draft.replace(self.file)

    def claims(self, subject="alice", **claims):
        usual = {"iss": self.name, "aud": AUDIENCE, "sub": subject, "exp": int(time.time()) + 3600, "jti": new_id()}
        return present({**usual, **claims})

    def token(self, subject="alice", **claims):
        return self.keys[0].sign(self.claims(subject, **claims))
