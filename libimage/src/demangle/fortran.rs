//! The procedures of Fortran modules, shown as `module::procedure`. Compilers fold Fortran's names
//! to lower case, so the capitals that part them cannot be mistaken.

fn is_name(text: &str) -> bool {
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    text.starts_with(|c: char| c.is_ascii_lowercase()) && text.bytes().all(is_plain)
}

/// Parts a name from the suffix of a compiler's copy, such as `.constprop.0`.
fn without_suffix(symbol: &str) -> (&str, &str) {
    symbol.split_at(symbol.find('.').unwrap_or(symbol.len()))
}

/// `__module_MOD_procedure`, or `__module.submodule_MOD_procedure`.
pub(super) fn gnu(symbol: &str) -> Option<String> {
    let (modules, procedure) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    // What the compiler generates for a type begins with underscores, and has the type's capital.
    let is_procedure = is_name(without_suffix(procedure).0) || procedure.starts_with("__");
    (modules.split('.').all(is_name) && is_procedure)
        .then(|| format!("{}::{procedure}", modules.replace('.', "::")))
}

/// `_Q`, and then each of module, submodules, host procedures and procedure after its letter.
pub(super) fn flang(symbol: &str) -> Option<String> {
    let (name, suffix) = without_suffix(symbol.strip_prefix("_Q")?);
    let (scopes, procedure) = name.split_once('P')?;
    let mut parts = scopes.split(['M', 'S', 'F']);
    parts.next().filter(|before| before.is_empty())?;
    // The main program is a host without a name.
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).chain([procedure]).collect();
    parts.iter().all(|part| is_name(part)).then(|| parts.join("::") + suffix)
}

/// `module_mp_procedure_`. A C function may look just so, so the module must be known to be one.
pub(super) fn intel(symbol: &str, is_module: impl Fn(&str) -> bool) -> Option<String> {
    let (name, suffix) = without_suffix(symbol);
    let name = name.strip_suffix('_').filter(|name| is_name(name))?;
    let (at, mark) = name.match_indices("_mp_").find(|&(at, _)| is_module(&name[..at]))?;
    Some(format!("{}::{}{suffix}", &name[..at], &name[at + mark.len()..]))
}
