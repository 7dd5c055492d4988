//! Picks single values out of an event, which is many times faster than parsing it.
//!
//! A key is searched for with its quotes. Inside a JSON string those would be escaped, so no text
//! of a user's can pass for a key.

use memchr::memmem::Finder;

/// What follows the first occurrence of a key.
pub(super) fn after<'a>(json: &'a [u8], key: &Finder) -> Option<&'a [u8]> {
    Some(&json[key.find(json)? + key.needle().len()..])
}

/// The plain string or number that follows a key.
pub(super) fn text_after<'a>(json: &'a [u8], key: &Finder) -> Option<&'a str> {
    let rest = after(json, key)?;
    let rest = &rest[rest.iter().position(|byte| !b": \"".contains(byte))?..];
    let end = memchr::memchr3(b'"', b',', b'}', rest).unwrap_or(rest.len());
    str::from_utf8(&rest[..end]).ok()
}

pub(super) fn number_after<N: std::str::FromStr>(json: &[u8], key: &Finder) -> Option<N> {
    text_after(json, key)?.trim_ascii_end().parse().ok()
}
