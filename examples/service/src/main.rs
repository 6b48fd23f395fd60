//! Serves a catalogue on loopback: `cargo run --release -p service -- INDEX [PORT]`.

use std::net::Ipv4Addr;

use anyhow::Context;
use vlm::index::Index;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let index = Index::create(arguments.next().context("give the index's folder, and perhaps a port")?)?;
    let port = arguments.next().map_or(Ok(3000), |port| port.parse()).context("the port is not a number")?;
    index.warm_up()?;

    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, service::routes(index)).await?)
}
