//! Wraps a module that wit-bindgen has annotated as a component.

use std::{env, fs};

use anyhow::{Context, Result, bail};
use wit_component::ComponentEncoder;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [input, output] = &arguments[..] else { bail!("usage: agentwicket-wrap MODULE COMPONENT") };
    let module = fs::read(input).with_context(|| format!("cannot read {input}"))?;
    let component = ComponentEncoder::default().validate(true).module(&module)?.encode()?;
    fs::write(output, component).with_context(|| format!("cannot write {output}"))
}
