//! `agentwicket demo`

pub mod agent;

use std::sync::Arc;

use agentwicket_core::Caller;
use agentwicket_runtime::Settings;
use serde_json::json;
use tokio::net::TcpListener;

use crate::gateway::Blueprint;
use crate::shutdown;

const TENANT: &str = "demo";

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Where clients reach the gateway [default: the listen address]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// The address of the console and the admin API
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    admin_listen: String,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let stop = shutdown::signal()?;
    let mut upstreams = Vec::new();
    // Sends are spread by a hash of the replica's and the caller's names too, so the tour goes the same way each time.
    for name in ["a", "b"] {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", socket.local_addr()?);
        tokio::spawn(axum::serve(socket, agent::router(name, &url, Default::default())).into_future());
        upstreams.push(json!({"name": name, "url": url}));
    }
    let token = format!("{:032x}", rand::random::<u128>());
    let settings = Settings::from_value(json!({
        "listen": arguments.listen,
        "public_url": arguments.public_url,
        "auth": {"api_keys": [{"key": token, "tenant": TENANT, "principal": "operator", "roles": ["admin"]}]},
        "admin": {
            "listen": arguments.admin_listen,
            "gateways": [{"id": "main", "tenant": TENANT}],
            "allow_upstream_networks": ["127.0.0.1/32"],
        },
        "state": "memory",
        "shutdown_grace_seconds": 2,
        "resources": [{"name": "demo", "upstreams": upstreams}],
    }));
    let mut blueprint = Blueprint::new(settings)?;
    blueprint.guest = Some(Arc::new(Caller::new("api-key", TENANT, "anonymous")));
    let server = blueprint.bind().await?;
    let url = arguments.public_url.unwrap_or_else(|| server.url());
    print!("listening on {}\n\n{}", server.url(), agent::TOUR.replace("{url}", url.trim_end_matches('/')));
    println!("\nConsole: {}/console/\nToken:   {token}", server.admin_url().unwrap_or_default());
    let replica = upstreams[0]["url"].as_str().unwrap_or_default();
    println!("Sign in to watch these calls, or publish the replica at {replica} as an agent of its own.");
    server.run(stop).await;
    Ok(())
}
