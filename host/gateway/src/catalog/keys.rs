//! Encrypts upstream tokens, with AES-256-GCM.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fmt, fs};

use agentwicket_core::config::Secret;
use agentwicket_runtime::shelf::Reach;
use agentwicket_runtime::{Settings, SettingsError};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

const MIN_KEY_CHARS: usize = 32;

/// The first encrypts, and any decrypts.
pub struct Keys(Vec<LessSafeKey>);

pub struct Opened {
    pub token: Secret,
    /// Whether the first key opened it.
    pub is_current: bool,
}

impl Keys {
    /// The keys that the settings give or name, which may be none.
    pub fn stated(settings: &Settings) -> Result<Self, SettingsError> {
        let admin = settings.config()?.admin.unwrap_or_default();
        match admin.encryption_key_file {
            Some(file) => Self::read(&settings.resolve(&file))
                .map_err(|error| settings.error(&["admin", "encryption_key_file"], error)),
            None => Self::derive(admin.encryption_keys.iter().map(Secret::expose))
                .map_err(|error| settings.error(&["admin", "encryption_keys"], error)),
        }
    }

    /// With no stated key, a single node has its own. Nodes of a fleet could not read each other's, so they have none.
    pub fn open(settings: &Settings, reach: Reach<'_>) -> Result<Self, SettingsError> {
        static OF_PROCESS: LazyLock<String> = LazyLock::new(fresh_key);
        let stated = Self::stated(settings)?;
        let own = match reach {
            Reach::Process if stated.0.is_empty() => Self::derive([OF_PROCESS.as_str()].into_iter()),
            Reach::File(database) if stated.0.is_empty() => {
                let file = with_suffix(database, ".key");
                let created = create(&file).map_err(|error| format!("{} cannot be created: {error}", file.display()));
                created.and_then(|()| Self::read(&file))
            }
            _ => Ok(stated),
        };
        own.map_err(|error| settings.error(&["admin"], error))
    }

    /// The result opens only with the same `context`. `None` if there is no key.
    pub fn seal(&self, token: &Secret, context: &str) -> Option<String> {
        let (nonce, mut bytes) = (rand::random::<[u8; NONCE_LEN]>(), token.expose().as_bytes().to_vec());
        let key = self.0.first()?;
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut bytes).ok()?;
        Some(BASE64.encode([&nonce[..], &bytes].concat()))
    }

    pub fn unseal(&self, sealed: &str, context: &str) -> Option<Opened> {
        let sealed = BASE64.decode(sealed).ok()?;
        let (nonce, bytes) = sealed.split_first_chunk()?;
        self.0.iter().enumerate().find_map(|(index, key)| {
            let mut bytes = bytes.to_vec();
            let text = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(context), &mut bytes).ok()?;
            Some(Opened { token: str::from_utf8(text).ok()?.into(), is_current: index == 0 })
        })
    }

    fn read(file: &Path) -> Result<Self, String> {
        let text = fs::read_to_string(file).map_err(|error| format!("{} cannot be read: {error}", file.display()))?;
        let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
        match Self::derive(lines) {
            Ok(keys) if keys.0.is_empty() => Err(format!("{} has no key", file.display())),
            keys => keys.map_err(|error| format!("{}: {error}", file.display())),
        }
    }

    fn derive<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let derive = |text: &str| {
            if text.len() < MIN_KEY_CHARS || text.contains(char::is_whitespace) {
                return Err(format!(
                    "a key needs at least {MIN_KEY_CHARS} characters and no spaces; make one with `openssl rand -hex 32`"
                ));
            }
            let secret = Salt::new(HKDF_SHA256, b"agentwicket").extract(text.as_bytes());
            let key = secret.expand(&[b"upstream tokens 1"], &AES_256_GCM).map_err(|error| error.to_string())?;
            Ok(LessSafeKey::new(UnboundKey::from(key)))
        };
        texts.map(str::trim).map(derive).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Keys({})", self.0.len())
    }
}

fn fresh_key() -> String {
    format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// The file appears whole or not at all, and of two processes that start at once, one's key stands.
fn create(file: &Path) -> io::Result<()> {
    if file.try_exists()? {
        return Ok(());
    }
    let folder = file.parent().unwrap_or(file);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", fresh_key())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Ok(_) => {
            tracing::info!("made {}, the key of upstream tokens; back it up apart from the database", file.display())
        }
        Err(lost) if lost.error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(failed) => return Err(failed.error),
    }
    // Tokens that outlast a power cut are of no use if their key does not.
    #[cfg(unix)]
    fs::File::open(folder)?.sync_all()?;
    Ok(())
}
