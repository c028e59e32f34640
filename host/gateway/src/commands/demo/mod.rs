//! `agentwicket demo`

pub mod agent;

use agentwicket_runtime::Settings;
use serde_json::json;
use tokio::net::TcpListener;

use crate::gateway::Blueprint;
use crate::shutdown;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Where clients reach the gateway [default: the listen address]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let stop = shutdown::signal()?;
    let mut upstreams = Vec::new();
    // Sends are spread by a hash of the replica's name too, so with fixed names the tour goes the same way each time.
    for name in ["a", "b"] {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", socket.local_addr()?);
        tokio::spawn(axum::serve(socket, agent::router(name, &url, Default::default())).into_future());
        upstreams.push(json!({"name": name, "url": url}));
    }
    let settings = Settings::from_value(json!({
        "listen": arguments.listen,
        "public_url": arguments.public_url,
        "auth": "none",
        "state": "memory",
        "shutdown_grace_seconds": 2,
        "resources": [{"name": "demo", "upstreams": upstreams}],
    }));
    let server = Blueprint::new(settings)?.bind().await?;
    let url = arguments.public_url.unwrap_or_else(|| server.url());
    print!("listening on {}\n\n{}", server.url(), agent::TOUR.replace("{url}", url.trim_end_matches('/')));
    server.run(stop).await;
    Ok(())
}
