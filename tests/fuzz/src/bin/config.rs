//! A config file gives an engine that serves, or an error that points into the file, however the file was saved.

#![no_main]

use std::{env, fs, process};

use agentwicket_core::Engine;
use agentwicket_fuzz::{Call, Rig};
use agentwicket_runtime::{Settings, SettingsError};

const REQUESTS: [&[u8]; 2] = [
    br#"{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi"}]}}}"#,
    br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"open.pay","arguments":{"amount":5}}}"#,
];

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let loaded = load(file);
    match loaded.clone().and_then(|settings| Ok((settings.engine()?, settings))) {
        Err(error) => {
            let lines = 2 + file.iter().filter(|byte| b"\r\n".contains(byte)).count() as u64;
            assert!(!error.message.is_empty() && error.line.is_none_or(|line| (1..=lines).contains(&line)), "{error}");
        }
        Ok((engine, mut settings)) => {
            settings.lower().unwrap();
            Engine::from_json(&settings.document.to_string()).expect("the lowered config is refused");
            for (resource, _) in engine.resources() {
                for body in REQUESTS {
                    Rig::new(&engine).play(&Call { target: &resource.path, ..Call::post(body) });
                }
            }
        }
    }

    // A wrong file may be wrong in another way with CRLF, since YAML counts each CR against a key's 1,024 characters.
    if let (Ok(settings), Ok(text)) = (loaded, str::from_utf8(file))
        && settings.config().is_ok()
        && !text.contains(['\r', '\u{feff}', '\0'])
    {
        let from_windows = load(["\u{feff}", &text.replace('\n', "\r\n")].concat().as_bytes());
        assert_eq!(from_windows.map(|settings| settings.document), Ok(settings.document));
    }
});

fn load(file: &[u8]) -> Result<Settings, SettingsError> {
    let path = env::temp_dir().join(format!("agentwicket-fuzz-{}.yaml", process::id()));
    fs::write(&path, file).unwrap();
    let settings = Settings::load(&path);
    fs::remove_file(path).unwrap();
    settings
}
