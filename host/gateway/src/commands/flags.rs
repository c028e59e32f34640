//! The flags that fill in or override a config file.

use std::path::Path;

use agentwicket_runtime::Settings;
use anyhow::{Context, ensure};
use serde_json::{Map, Value, json};

#[derive(Debug, Default, clap::Args)]
pub struct Flags {
    /// A replica of one A2A agent; repeat it for each
    #[arg(long, value_name = "URL")]
    a2a: Vec<String>,
    /// A replica of one MCP server, served at /mcp with every name allowed; repeat it for each
    #[arg(long, value_name = "URL")]
    mcp: Vec<String>,
    /// The address to listen on [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where clients reach the gateway [default: the listen address]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Where routes and owners are kept: sqlite:FILE, memory or redis://… [default: sqlite:agentwicket.db]
    #[arg(long, value_name = "STORE")]
    state: Option<String>,
    /// Serve without identifying callers; tokens and keys are set in a config file
    #[arg(long, value_parser = ["none"])]
    auth: Option<String>,
}

impl Flags {
    pub fn only_state(state: Option<String>) -> Self {
        Self { state, ..Self::default() }
    }

    pub fn apply(&self, file: Option<&Path>) -> anyhow::Result<Settings> {
        let mut settings = file.map_or_else(|| Ok(Settings::from_value(json!({}))), Settings::load)?;
        for section in settings.lower()? {
            eprintln!("left out of the config: {}", section.escape_debug());
        }
        // Whatever is wrong with the file itself is reported as that.
        settings.config()?;
        let document = settings.document.as_object_mut().context("the config must be a mapping of settings")?;
        // A path in a flag starts at the working directory, not at the config file's folder.
        let database = self.state.as_ref().and_then(|state| std::path::absolute(state.strip_prefix("sqlite:")?).ok());
        let state = database.map(|path| format!("sqlite:{}", path.display())).or(self.state.clone());
        for (key, value) in
            [("listen", &self.listen), ("public_url", &self.public_url), ("state", &state), ("auth", &self.auth)]
        {
            document.extend(value.clone().map(|value| (key.to_owned(), value.into())));
        }
        set_upstreams(document, "--a2a", json!({"kind": "a2a_agent"}), &self.a2a)?;
        let mcp = json!({
            "name": "mcp", "kind": "mcp_upstream", "path": "/mcp",
            "tool_allowlist": ["*"], "resource_allowlist": ["*"], "prompt_allowlist": ["*"],
        });
        set_upstreams(document, "--mcp", mcp, &self.mcp)?;
        Ok(settings)
    }
}

/// Gives `urls` to the file's one resource of the template's kind, or adds the template.
fn set_upstreams(
    document: &mut Map<String, Value>,
    flag: &str,
    mut template: Value,
    urls: &[String],
) -> anyhow::Result<()> {
    if urls.is_empty() {
        return Ok(());
    }
    let resources =
        document.entry("resources").or_insert(json!([])).as_array_mut().context("resources must be a list")?;
    let kind = template["kind"].clone();
    let mut of_kind = resources.iter_mut().filter(|resource| kind == resource["kind"].as_str().unwrap_or("a2a_agent"));
    if let Some(resource) = of_kind.next() {
        ensure!(
            of_kind.next().is_none(),
            "{flag} could be meant for several resources; list their upstreams in the config"
        );
        resource["upstreams"] = urls.into();
    } else {
        template["upstreams"] = urls.into();
        resources.push(template);
    }
    Ok(())
}
