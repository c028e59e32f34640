//! The reference pages and the JSON Schema say what the code says. `UPDATE=1` rewrites them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use agentwicket_core::{Config, Reason};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

const MARK: &str = "<!-- The rest of this page is generated from the code's doc comments. -->\n";

/// Each mapping of settings, and where it stands.
const SECTIONS: [(&str, &str); 16] = [
    ("Config", "Top level"),
    ("Tls", "tls"),
    ("Credentials", "auth"),
    ("Jwt", "auth.jwt"),
    ("Claims", "auth.jwt.claims"),
    ("ApiKey", "auth.api_keys[]"),
    ("Resource", "resources[]"),
    ("Upstream", "resources[].upstreams[]"),
    ("Retention", "resources[].retention"),
    ("Route", "resources[].routes[]"),
    ("Metadata", "resources[].metadata"),
    ("MethodMetadata", "resources[].metadata.methods"),
    ("ToolRule", "resources[].tool_rules[]"),
    ("Condition", "resources[].tool_rules[].arguments"),
    ("Admin", "admin"),
    ("AdminGateway", "admin.gateways[]"),
];
/// The admin API's page describes these.
const PUBLISHED: [&str; 3] = ["Published", "Publication", "Skill"];

fn expect_file(name: &str, content: impl FnOnce(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name);
    let current = fs::read_to_string(&path).unwrap();
    let expected = content(&current);
    if std::env::var_os("UPDATE").is_some() {
        fs::write(path, expected).unwrap();
    } else {
        assert!(current == expected, "docs/{name} is out of date; run `UPDATE=1 scripts/test rust`");
    }
}

fn expect_page(name: &str, generated: &str) {
    expect_file(name, |current| [current.split_once(MARK).unwrap().0, MARK, generated].concat());
}

fn config_schema() -> Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Config>().to_value();
    // This one is turned into other settings before they are read.
    schema["definitions"]["Resource"]["properties"]["filter"] =
        json!({"description": "An Envoy or Praxis filter block, which the other settings override.", "type": "object"});
    schema
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

/// The forms of a value, with references followed.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        return forms(root, root.pointer(&reference[1..]).unwrap());
    }
    match ["anyOf", "allOf", "oneOf"].iter().find_map(|key| schema[key].as_array()) {
        Some(options) => options.iter().flat_map(|option| forms(root, option)).collect(),
        None => vec![schema],
    }
}

fn type_in_words(root: &Value, schema: &Value) -> String {
    let mut words = Vec::new();
    for form in forms(root, schema) {
        let values = form["enum"].as_array().into_iter().flatten().chain(form.get("const"));
        let values: Vec<_> = values.filter_map(Value::as_str).map(|value| format!("`{value}`")).collect();
        match form["type"].as_str().or(form["type"][0].as_str()) {
            _ if !values.is_empty() => words.extend(values),
            Some("null") => {}
            Some("array") if !words.is_empty() => words.push("a list of them".into()),
            Some("array") => words.push(format!("list of {}", type_in_words(root, &form["items"]))),
            Some("object") => words.push("mapping".into()),
            other => words.push(other.unwrap_or("any").into()),
        }
    }
    words.join(", ")
}

#[test]
fn the_json_schema_is_current() {
    expect_file("agentwicket.schema.json", |_| format!("{:#}\n", config_schema()));
}

#[test]
fn the_config_reference_is_current() {
    let (schema, mut page) = (config_schema(), String::new());
    let mapping = |name: &str| {
        let definition = if name == "Config" { &schema } else { schema["definitions"].get(name)? };
        forms(&schema, definition).into_iter().find(|form| form.get("properties").is_some())
    };
    let listed: BTreeSet<_> = SECTIONS.map(|(name, _)| name).into_iter().chain(PUBLISHED).chain(["Auth"]).collect();
    for name in schema["definitions"].as_object().unwrap().keys() {
        assert!(mapping(name).is_none() || listed.contains(name.as_str()), "{name} has no section");
    }
    for (name, place) in SECTIONS {
        let mapping = mapping(name).unwrap();
        let heading = if name == "Config" { place.into() } else { format!("`{place}`") };
        write!(page, "\n## {heading}\n\n| Setting | Type | Default | Meaning |\n|---|---|---|---|\n").unwrap();
        for (field, about) in mapping["properties"].as_object().unwrap() {
            let default = match &about["default"] {
                _ if mapping["required"].as_array().is_some_and(|it| it.contains(&json!(field))) => "required".into(),
                value if [json!(null), json!([]), json!({})].contains(value) => String::new(),
                value => format!("`{}`", value.to_string().replace('"', "")),
            };
            let (kind, meaning) = (type_in_words(&schema, about), description(about));
            assert!(!meaning.is_empty(), "{name}::{field} has no doc comment");
            writeln!(page, "| `{field}` | {kind} | {default} | {meaning} |").unwrap();
        }
    }
    expect_page("config.md", &page);
}

#[test]
fn the_reason_codes_are_current() {
    let schema = schemars::schema_for!(Reason).to_value();
    let mut page = String::from("\n| Reason | Status | Code | Cause |\n|---|--:|--:|---|\n");
    for (reason, about) in Reason::ALL.iter().zip(forms(&schema, &schema)) {
        assert_eq!(about["const"], reason.as_str());
        writeln!(page, "| `{reason}` | {} | {} | {} |", reason.status(), reason.code(), description(about)).unwrap();
    }
    expect_page("reasons.md", &page);
}
