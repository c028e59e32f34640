use agentwicket_wasm::{Component, Limits, WasmEngine};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::env::args_os().nth(1).ok_or("give the path of agentwicket.wasm")?;
    let limits = Limits { memory_bytes: 64 << 20, ..Limits::default() };
    let engine = WasmEngine::new(&Component::load(file)?, "{}", limits)?;

    for params in [r#"{"id": "t1"}"#, r#"{"id": "t1", "ID": "t2"}"#] {
        let body = format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {params}}}"#);
        let decision = engine.inspect(None, body.as_bytes())?;
        match decision.refusal {
            None => println!("method: {:?}, task: {:?}", decision.method, decision.task_id),
            Some(refusal) => println!("refused: {}", refusal.reason),
        }
    }
    Ok(())
}
