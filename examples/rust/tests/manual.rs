use std::process::Command;

#[test]
fn the_manual_shows_the_example_and_what_it_prints() {
    let output = Command::new(env!("CARGO_BIN_EXE_agentwicket-example-rust")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let (source, printed) = (include_str!("../src/main.rs"), String::from_utf8(output.stdout).unwrap());
    let shown = format!("```rust\n{source}```\n\n```text\n{printed}```");
    assert!(include_str!("../../../docs/rust.md").contains(&shown), "docs/rust.md should show:\n{shown}");
}
