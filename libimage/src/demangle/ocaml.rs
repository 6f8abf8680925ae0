//! OCaml: `camlStdlib__List__map_123` before version 5.1, and `camlStdlib__List.map_123` since.
//!
//! The number stays. It alone tells a module's many `fun` and `loop` apart.

pub(super) fn demangle(symbol: &str) -> Option<String> {
    let starts_module = |text: &str| text.starts_with(|c: char| c.is_ascii_uppercase());
    let path = symbol.strip_prefix("caml").filter(|path| starts_module(path))?;
    let (unit, value) = path.split_once('.').or_else(|| {
        // A value's name may hold `__` too, so the unit ends with the last capitalized part.
        let mut separators = path.match_indices("__").map(|(at, _)| at);
        let mut end = separators.next()?;
        for at in separators {
            if starts_module(&path[end + 2..]) || path[end..].starts_with("__exe__") {
                end = at;
            }
        }
        Some((&path[..end], &path[end + 2..]))
    })?;
    let is_numbered = value.rsplit_once('_').is_some_and(|(name, number)| {
        !name.is_empty() && !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
    });
    let is_function = is_numbered && !value.contains('.') || value == "entry";
    is_function
        .then(|| Some(format!("{}.{}", unescape(&unit.replace("__", "."))?, unescape(value)?)))?
}

/// `$2b` is `+`.
fn unescape(name: &str) -> Option<String> {
    let mut parts = name.split('$');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}
