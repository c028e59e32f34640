//! Reads a config from a YAML or JSON file, and words its errors for the person who wrote it.

mod lines;
mod variables;
mod wording;

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use agentwicket_core::{Config, ConfigError, Engine};
use serde_json::Value;

/// A config document, and the file that it came from.
#[derive(Clone)]
pub struct Settings {
    /// The settings as they were read, for flags to fill in or override.
    pub document: Value,
    file: Option<(PathBuf, Vec<u8>)>,
}

/// Why settings cannot be used. It shows as `file:line: field: message`, and never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct SettingsError {
    /// The file, if the settings came from one.
    pub file: Option<PathBuf>,
    /// The line, counted from one.
    pub line: Option<u64>,
    /// The field, such as `resources[0].upstreams[1]`.
    pub field: Option<String>,
    /// What is wrong, and how to mend it.
    pub message: String,
}

impl Settings {
    /// Settings that a program made. `${VAR}` is left as it is, and paths are relative to the working directory.
    pub fn from_value(document: Value) -> Self {
        Self { document, file: None }
    }

    /// Reads a file, and expands `${VAR}` in its values.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is neither YAML nor JSON, or names a variable that is not set.
    pub fn load(path: &Path) -> Result<Self, SettingsError> {
        let error = |line, message| SettingsError { file: Some(path.into()), line, field: None, message };
        let bytes = fs::read(path).map_err(|cause| error(None, format!("cannot be read: {cause}")))?;
        let document = lines::parse(&bytes).map_err(|cause| {
            let line = cause.location().map(|place| place.line());
            let text = String::from_utf8_lossy(&bytes);
            let has_variable = (1..).zip(text.lines()).any(|(number, it)| Some(number) == line && it.contains("${"));
            let hint = if has_variable { "; inside [] or {}, put a value that has ${NAME} in quotes" } else { "" };
            error(line, format!("not valid YAML or JSON: {}{hint}", lines::describe(&cause)))
        })?;
        let document = if document == Value::Null { Value::Object(Default::default()) } else { document };
        let mut settings = Self { document, file: Some((path.into(), bytes)) };
        variables::expand(&mut settings.document, &|name| std::env::var(name).ok())
            .map_err(|cause| settings.explain(cause))?;
        Ok(settings)
    }

    /// Turns Envoy's and Praxis's filter blocks into native settings, so that flags can add to them. Returns the parts
    /// of the file that are passed over.
    ///
    /// # Errors
    ///
    /// If a block has a field that is unknown or out of range.
    pub fn lower(&mut self) -> Result<Vec<String>, SettingsError> {
        let lowered = Config::lower(self.document.clone()).map_err(|cause| self.explain(cause))?;
        self.document = lowered.document;
        Ok(lowered.left_out)
    }

    /// The document as typed settings.
    ///
    /// # Errors
    ///
    /// If a field is unknown or has the wrong type.
    pub fn config(&self) -> Result<Config, SettingsError> {
        Config::from_value(self.document.clone()).map_err(|cause| self.explain(cause))
    }

    /// The document, compiled.
    ///
    /// # Errors
    ///
    /// If a setting is unknown, out of range or at odds with another.
    pub fn engine(&self) -> Result<Engine, SettingsError> {
        Engine::new(&self.config()?).map_err(|cause| self.explain(cause))
    }

    /// A path from the settings. A relative one starts at the config file's folder.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.as_ref().and_then(|(file, _)| file.parent()).unwrap_or(Path::new("")).join(path)
    }

    /// Adds the file and line to an error.
    pub fn explain(&self, error: ConfigError) -> SettingsError {
        SettingsError {
            file: self.file.as_ref().map(|(path, _)| path.clone()),
            line: self.file.as_ref().and_then(|(_, bytes)| lines::find(bytes, &error.path)),
            field: Some(error.field()).filter(|field| !field.is_empty()),
            message: wording::improve(error.message),
        }
    }

    /// An error in the field that `keys` lead to.
    pub fn error(&self, keys: &[&str], message: impl fmt::Display) -> SettingsError {
        self.explain(ConfigError::new(keys, message))
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Settings").field("file", &self.file.as_ref().map(|(path, _)| path)).finish_non_exhaustive()
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(out, "{}: ", file.display())?,
            (None, _) => {}
        }
        self.field.iter().try_for_each(|field| write!(out, "{field}: "))?;
        out.write_str(&self.message)
    }
}
