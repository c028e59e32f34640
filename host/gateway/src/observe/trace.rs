//! The IDs that tie a record to other systems' logs. Their headers go on to the upstream as they came.

use agentwicket_core::Header;

const MAX_REQUEST_ID_BYTES: usize = 128;

/// Copies, since a stream outlives its request's head.
#[derive(Debug, Default)]
pub struct Trace {
    trace_id: Option<[u8; 32]>,
    request_id: Option<Box<str>>,
}

impl Trace {
    pub fn of(headers: &[Header<'_>]) -> Self {
        let mut trace = Self::default();
        for (name, value) in headers {
            match *name {
                "traceparent" => trace.trace_id = trace_id(value),
                "x-request-id" if (1..=MAX_REQUEST_ID_BYTES).contains(&value.len()) => {
                    trace.request_id = str::from_utf8(value).ok().map(Box::from);
                }
                _ => {}
            }
        }
        trace
    }

    pub fn trace_id(&self) -> Option<&str> {
        str::from_utf8(self.trace_id.as_ref()?).ok()
    }

    pub fn request_id(&self) -> Option<&str> {
        self.request_id.as_deref()
    }
}

/// W3C Trace Context, section 3.2. A later version may add fields at the end.
fn trace_id(traceparent: &[u8]) -> Option<[u8; 32]> {
    let mut fields = traceparent.split(|byte| *byte == b'-');
    let mut hex = |length| {
        let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        fields.next().filter(|field| field.len() == length && field.iter().all(is_digit))
    };
    let (version, trace, parent, _flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let is_set = |id: &[u8]| id.iter().any(|digit| *digit != b'0');
    let is_valid = version != b"ff" && is_set(trace) && is_set(parent) && (version != b"00" || fields.next().is_none());
    trace.try_into().ok().filter(|_| is_valid)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef";

    fn read(traceparent: &str) -> Option<String> {
        Trace::of(&[("traceparent", traceparent.replace("ID", ID).as_bytes())]).trace_id().map(String::from)
    }

    #[test]
    fn only_a_valid_traceparent_gives_a_trace_id() {
        for valid in ["00-ID-00000000000000a1-01", "01-ID-00000000000000a1-00-more"] {
            assert_eq!(read(valid).as_deref(), Some(ID), "{valid}");
        }
        for invalid in [
            "",
            "00-ID-00000000000000a1",
            "00-ID-00000000000000a1-01-more",
            "ff-ID-00000000000000a1-01",
            "00-ID-0000000000000000-01",
            "00-ID-00000000000000A1-01",
            "00-ID0-00000000000000a1-01",
            "00-00000000000000000000000000000000-00000000000000a1-01",
        ] {
            assert_eq!(read(invalid), None, "{invalid}");
        }
    }
}
