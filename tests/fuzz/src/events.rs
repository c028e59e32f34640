//! An event stream read line by line from its whole text, as the HTML standard describes it.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerEvent {
    pub kind: Vec<u8>,
    /// The last ID that the stream has set.
    pub id: Vec<u8>,
    pub data: Vec<u8>,
}

/// The finished events that have data.
pub fn read_events(stream: &[u8]) -> Vec<ServerEvent> {
    let mut rest = stream.strip_prefix("\u{feff}".as_bytes()).unwrap_or(stream);
    let (mut event, mut events) = (ServerEvent::default(), Vec::new());
    while let Some(end) = rest.iter().position(|byte| b"\r\n".contains(byte)) {
        let line = &rest[..end];
        rest = rest[end..].strip_prefix(b"\r\n").unwrap_or(&rest[end + 1..]);
        let mut halves = line.splitn(2, |&byte| byte == b':');
        let (name, value) = (halves.next().unwrap(), halves.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match name {
            _ if line.is_empty() => {
                event.data.pop();
                let next = ServerEvent { id: event.id.clone(), ..ServerEvent::default() };
                events.push(std::mem::replace(&mut event, next));
            }
            b"data" => event.data.extend([value, b"\n"].concat()),
            b"event" => event.kind = value.into(),
            b"id" if !value.contains(&0) => event.id = value.into(),
            _ => {}
        }
    }
    events.retain(|event| !event.data.is_empty());
    events
}
