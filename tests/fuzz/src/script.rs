//! Reads a fuzzer's bytes as calls. Records end in the byte 0x1e, and their first byte says what they are.
//!
//! | Record | Meaning |
//! |---|---|
//! | `C`, caller, chunk size, `METHOD target` | starts a call |
//! | `h`, `name:value`; `H`, `name:value` | a header of its request; of its response |
//! | `b`, bytes; `B`, bytes | the body of its request; of its response |
//! | `S`, digits | the response's status |
//! | `!`, step, event | a fault |

use agentwicket_core::{Event, Header};

use crate::Call;

const FAULTS: [Event<'static>; 12] = [
    Event::ClientLeft,
    Event::LedgerFailed,
    Event::Unreachable,
    Event::UpstreamFailed,
    Event::TimedOut,
    Event::Draining,
    Event::Overloaded,
    Event::Busy,
    Event::Admitted,
    Event::RequestEnd,
    Event::ResponseEnd,
    Event::Sent,
];

pub fn read_calls(input: &[u8]) -> Vec<Call<'_>> {
    let mut calls: Vec<Call<'_>> = Vec::new();
    for record in input.split(|&byte| byte == 0x1e) {
        match (record, calls.last_mut()) {
            (&[b'C', caller, chunk_size, ref line @ ..], _) => {
                let (method, target) = text(line).and_then(|line| line.split_once(' ')).unwrap_or(("POST", "/"));
                calls.push(Call { caller: caller % 3, chunk_size, method, target, status: 200, ..Call::default() });
            }
            ([b'h', line @ ..], Some(call)) => call.headers.extend(header(line)),
            ([b'H', line @ ..], Some(call)) => call.response_headers.extend(header(line)),
            ([b'b', body @ ..], Some(call)) => call.body = body,
            ([b'B', body @ ..], Some(call)) => call.response = body,
            ([b'S', digits @ ..], Some(call)) => {
                call.status = text(digits).and_then(|it| it.parse().ok()).unwrap_or(200)
            }
            (&[b'!', step, event], Some(call)) => {
                call.faults.push((usize::from(step % 32), FAULTS[usize::from(event) % FAULTS.len()].clone()));
            }
            _ => {}
        }
    }
    calls
}

/// No HTTP parser lets a control character into a head.
fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control))
}

fn header(line: &[u8]) -> Option<Header<'_>> {
    text(line)?.split_once(':').map(|(name, value)| (name, value.as_bytes()))
}
