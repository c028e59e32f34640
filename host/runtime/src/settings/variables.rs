//! `${VAR}` in a file's values. It is expanded after parsing, so a variable's text can never become structure.

use agentwicket_core::ConfigError;
use agentwicket_core::config::Segment;
use serde_json::Value;

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn expand(value: &mut Value, environment: Environment<'_>) -> Result<(), ConfigError> {
    let expand_under = |segment, value| {
        expand(value, environment).map_err(|mut error| {
            error.path.insert(0, segment);
            error
        })
    };
    match value {
        Value::String(text) => {
            *text = expand_text(text, environment).map_err(|message| ConfigError::new(&[], message))?
        }
        Value::Array(items) => {
            (0..).zip(items).try_for_each(|(index, item)| expand_under(Segment::Index(index), item))?
        }
        Value::Object(members) => {
            members.iter_mut().try_for_each(|(key, member)| expand_under(Segment::Key(key.clone()), member))?;
        }
        _ => {}
    }
    Ok(())
}

fn expand_text(mut rest: &str, environment: Environment<'_>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let parts = after.split_once('}').filter(|(name, _)| is_name(name));
        let (name, after) = parts.ok_or("write a variable as ${NAME}, and the characters themselves as $${")?;
        let text = environment(name)
            .ok_or_else(|| format!("the environment variable {name} is not set; set it, or write the value"))?;
        expanded.extend([before, &text]);
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn expanded(mut value: Value) -> Result<Value, String> {
        let environment = |name: &str| (name == "KEY").then(|| "a: ${KEY}".to_owned());
        expand(&mut value, &environment).map(|()| value).map_err(|error| error.to_string())
    }

    #[test]
    fn a_variable_stays_text_and_is_expanded_once() {
        assert_eq!(
            expanded(json!({"k": ["<${KEY}>", "$${KEY}", "$5"]})),
            Ok(json!({"k": ["<a: ${KEY}>", "${KEY}", "$5"]}))
        );
    }

    #[test]
    fn an_unset_variable_is_an_error_at_its_field() {
        assert!(
            expanded(json!({"k": [1, "${NOPE}"]}))
                .unwrap_err()
                .starts_with("k[1]: the environment variable NOPE is not set")
        );
    }
}
