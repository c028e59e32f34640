//! Bodies, headers and times as JavaScript hands them over.

#![allow(unsafe_code, reason = "napi's conversion traits take raw handles")]

use std::fmt;

use agentwicket_bindings::HeaderLines;
use agentwicket_bindings::core::Bytes;
use napi::bindgen_prelude::{Buffer, FromNapiValue, ToNapiValue};
use napi::{JsString, Result, sys};

/// Bytes in a step or an event.
#[derive(Clone, Debug, PartialEq)]
pub struct Body(Bytes);

/// A buffer that is read in place, for the length of one call.
struct Lent(Buffer);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

/// The engine keeps these bytes after the call, when JavaScript may refill or transfer their buffer.
impl From<Body> for Bytes {
    fn from(body: Body) -> Self {
        Self::copy_from_slice(&body.0)
    }
}

impl FromNapiValue for Body {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> Result<Self> {
        // SAFETY: the handles are the caller's, passed on under the same contract.
        let buffer = unsafe { Buffer::from_napi_value(env, value) }?;
        Ok(Self(Bytes::from_owner(Lent(buffer))))
    }
}

impl ToNapiValue for Body {
    unsafe fn to_napi_value(env: sys::napi_env, body: Self) -> Result<sys::napi_value> {
        let (data, mut buffer) = (body.0.as_ptr().cast(), std::ptr::null_mut());
        // SAFETY: `env` is live, and Node copies `len` bytes from `data` before it returns.
        let status =
            unsafe { sys::napi_create_buffer_copy(env, body.0.len(), data, std::ptr::null_mut(), &mut buffer) };
        napi::check_status!(status).map(|()| buffer)
    }
}

/// Headers as `packHeaders` writes them: one Latin-1 string, with a line feed after each name and each value.
#[derive(Clone, PartialEq)]
pub struct HeaderList(pub HeaderLines);

impl fmt::Debug for HeaderList {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl FromNapiValue for HeaderList {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> Result<Self> {
        // SAFETY: the handles are the caller's, passed on under the same contract.
        let packed = unsafe { JsString::from_napi_value(env, value) }?.into_latin1()?;
        let (mut parts, mut lines) = (packed.as_slice().split(|&byte| byte == b'\n'), HeaderLines::default());
        while let Some((name, value)) = parts.next().zip(parts.next()) {
            lines.push(&String::from_utf8_lossy(name), value);
        }
        Ok(Self(lines))
    }
}

/// napi asks for both ways, but events only come in.
impl ToNapiValue for HeaderList {
    unsafe fn to_napi_value(_: sys::napi_env, _: Self) -> Result<sys::napi_value> {
        Err(napi::Error::from_reason("headers are only read"))
    }
}

pub fn time(now_ms: Option<i64>) -> Result<Option<u64>> {
    let negative = |_| napi::Error::new(napi::Status::InvalidArg, "nowMs must not be negative");
    now_ms.map(u64::try_from).transpose().map_err(negative)
}
