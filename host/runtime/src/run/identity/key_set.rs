//! The signing keys in a JSON Web Key Set (RFC 7517).

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind, Header};
use serde::Deserialize;
use serde_json::Value;

/// RFC 7518 sections 3.2 and 3.3.
const MIN_SECRET_BYTES: usize = 32;
const MIN_MODULUS_BYTES: usize = 256;

pub(super) type KeySet = Arc<[Arc<Key>]>;

pub(super) struct Key {
    pub material: DecodingKey,
    jwk: Jwk,
    /// The key decides the algorithm, never the token alone.
    algorithms: Vec<Algorithm>,
    withdrawn: AtomicBool,
}

/// Skips the keys that cannot verify a token, as RFC 7517 section 5 asks. A secret that is published is no secret,
/// so shared secrets count only where `is_private`.
pub(super) fn parse(text: &[u8], is_private: bool) -> Result<KeySet, String> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let document: Value = serde_json::from_slice(text).map_err(|error| format!("it is not JSON in UTF-8: {error}"))?;
    let keys = document["keys"].as_array().ok_or(r#"expected a key set, such as {"keys": [{"kty": "RSA", …}]}"#)?;
    let keys = keys.iter().filter_map(Key::new);
    Ok(keys.filter(|key| is_private || key.material.family() != AlgorithmFamily::Hmac).map(Arc::new).collect())
}

/// The set that follows `old`. Keys in both stay as they are, so that the tokens cached under them do too.
pub(super) fn succeed(old: &KeySet, new: &[Arc<Key>]) -> KeySet {
    let kept: KeySet = new.iter().map(|key| old.iter().find(|old| old.jwk == key.jwk).unwrap_or(key).clone()).collect();
    for key in old.iter().filter(|old| !kept.iter().any(|kept| Arc::ptr_eq(kept, old))) {
        key.withdrawn.store(true, Relaxed);
    }
    kept
}

impl Key {
    fn new(entry: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(entry).ok()?;
        let material = DecodingKey::from_jwk(&jwk).ok()?;
        let family = material.family();
        let mut algorithms = match (&jwk.algorithm, material.kind()) {
            (AlgorithmParameters::EllipticCurve(key), _) if key.curve == EllipticCurve::P256 => &[Algorithm::ES256],
            (AlgorithmParameters::EllipticCurve(key), _) if key.curve == EllipticCurve::P384 => &[Algorithm::ES384],
            (AlgorithmParameters::OctetKeyPair(key), _) if key.curve == EllipticCurve::Ed25519 => family.algorithms(),
            (AlgorithmParameters::OctetKey(_), DecodingKeyKind::SecretOrDer(secret))
                if secret.len() >= MIN_SECRET_BYTES =>
            {
                family.algorithms()
            }
            (_, DecodingKeyKind::RsaModulusExponent { n, .. }) if n.len() >= MIN_MODULUS_BYTES => family.algorithms(),
            _ => return None,
        }
        .to_vec();
        if let Some(stated) = entry["alg"].as_str() {
            algorithms.retain(|algorithm| stated.parse().ok() == Some(*algorithm));
        }
        let verifies = jwk.common.public_key_use.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature)
            && jwk.common.key_operations.as_ref().is_none_or(|it| it.contains(&KeyOperations::Verify));
        (verifies && !algorithms.is_empty()).then(|| Self { material, jwk, algorithms, withdrawn: false.into() })
    }

    pub fn id(&self) -> Option<&str> {
        self.jwk.common.key_id.as_deref()
    }

    /// Whether a token with this header may be signed with this key.
    pub fn fits(&self, header: &Header) -> bool {
        let ids_agree = self.id().zip(header.kid.as_deref()).is_none_or(|(own, named)| own == named);
        ids_agree && self.algorithms.contains(&header.alg)
    }

    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Relaxed)
    }
}
