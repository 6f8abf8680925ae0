//! Who we are to a server, and whom we trust to be it.

use std::env;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use libcontrol::settings::FleetSettings;
use libop::{InputError, content_lines, read_text};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::{Address, Error};

const LONGEST_CREDENTIALS: u64 = 16 << 10;
const LONGEST_CERTIFICATES: u64 = 4 << 20;
const SHORT_PASSWORD: usize = 4;
/// ClickHouse's own, for a password that comes alone.
const DEFAULT_USER: &str = "default";

/// Credentials, trusted certificates and patience.
#[derive(Clone, Debug)]
pub struct Access {
    pub(super) credentials: Option<Credentials>,
    pub(super) tls: TlsConfig,
    /// For how long a server may send or take nothing.
    pub(super) patience: Duration,
}

#[derive(Clone)]
pub(super) struct Credentials {
    /// The value of the header `Authorization`.
    pub(super) header: String,
    secret: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

impl Access {
    /// What the environment gives for the servers at `addresses`, or else the files that the
    /// `settings` name. Their credentials go to no other servers than their own.
    pub fn new(
        addresses: &[Address],
        settings: &FleetSettings,
        patience: Duration,
    ) -> Result<Self, Error> {
        let own = [&settings.to, &settings.otlp].into_iter().flatten();
        let own = Vec::from_iter(own.filter_map(|list| Address::list(list).ok()).flatten());
        let is_own = |address: &Address| own.iter().any(|it| it.url == address.url);
        let are_own = own.is_empty() || addresses.iter().all(is_own);
        let credentials_file = settings.credentials_file.as_deref().filter(|_| are_own);
        let file = |variable, otherwise: Option<&Path>| {
            let named = env::var_os(variable).filter(|path| !path.is_empty());
            named.map(PathBuf::from).or(otherwise.map(Into::into))
        };
        let credentials = match Credentials::in_environment()? {
            None => file("OPROFILE_FLEET_CREDENTIALS", credentials_file)
                .map(|path| Credentials::in_file(&path))
                .transpose()?,
            given => given,
        };
        let roots =
            file("OPROFILE_FLEET_CA", settings.ca_file.as_deref()).map(|path| certificates(&path));
        #[allow(deprecated, reason = "the other provider is a far larger build of C and assembly")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(roots.transpose()?.unwrap_or(RootCerts::PlatformVerifier))
            .unversioned_rustls_crypto_provider(provider);
        Ok(Self { credentials, tls: tls.build(), patience })
    }
}

impl Credentials {
    fn of_user(user: &str, password: &str) -> Self {
        let header = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
        Self { header, secret: password.into() }
    }

    fn of_token(token: &str) -> Option<Self> {
        let is_sound = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        is_sound.then(|| Self { header: format!("Bearer {token}"), secret: token.into() })
    }

    fn in_environment() -> Result<Option<Self>, Error> {
        let [user, password, token] = ["USER", "PASSWORD", "TOKEN"].map(|name| {
            env::var(format!("OPROFILE_FLEET_{name}")).ok().filter(|it| !it.is_empty())
        });
        if let Some(token) = token {
            let refusal = || Error::Usage("OPROFILE_FLEET_TOKEN must be one word of ASCII".into());
            return Self::of_token(token.trim()).map(Some).ok_or_else(refusal);
        }
        Ok((user.is_some() || password.is_some()).then(|| {
            Self::of_user(user.as_deref().unwrap_or(DEFAULT_USER), &password.unwrap_or_default())
        }))
    }

    fn in_file(path: &Path) -> Result<Self, InputError> {
        let text = read_text(path, LONGEST_CREDENTIALS)?;
        let lines = Vec::from_iter(content_lines(&text).map(|(_, line)| line));
        let credentials = match lines[..] {
            [line] => match line.strip_prefix("Bearer ") {
                Some(token) => Self::of_token(token.trim()),
                None => line.split_once(':').map(|(user, password)| Self::of_user(user, password)),
            },
            _ => None,
        };
        credentials.ok_or_else(|| {
            InputError::invalid(path, "it must hold one line, USER:PASSWORD or Bearer TOKEN")
        })
    }

    /// A server, or a proxy before it, may quote the request that it refuses.
    pub(super) fn hide_in(&self, text: &str) -> String {
        let encoded = self.header.rsplit(' ').next().unwrap_or_default();
        let secrets = [encoded, &self.secret].into_iter().filter(|secret| !secret.is_empty());
        secrets.fold(text.into(), |text: String, secret| without_word(&text, secret))
    }
}

/// Hiding a short password within other words would spell it out.
fn without_word(text: &str, word: &str) -> String {
    let (mut shown, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(word) {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        let is_within =
            before.ends_with(char::is_alphabetic) || after.starts_with(char::is_alphabetic);
        if word.len() > SHORT_PASSWORD || !is_within {
            shown.extend([&text[copied..at], "(hidden)"]);
            copied = at + word.len();
        }
    }
    shown + &text[copied..]
}

fn certificates(path: &Path) -> Result<RootCerts, InputError> {
    let text = read_text(path, LONGEST_CERTIFICATES)?;
    let mut certificates = Vec::new();
    for item in parse_pem(text.as_bytes()) {
        if let PemItem::Certificate(it) = item.map_err(|cause| InputError::invalid(path, cause))? {
            certificates.push(it);
        }
    }
    if certificates.is_empty() {
        return Err(InputError::invalid(path, "it holds no certificate in PEM form"));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_password_is_hidden_only_where_it_stands_alone() {
        let hidden = |password, text| Credentials::of_user("me", password).hide_in(text);
        assert_eq!(hidden("x", "Exception: 'x' is wrong"), "Exception: '(hidden)' is wrong");
        assert_eq!(hidden("s3cret", "mys3crets"), "my(hidden)s");
    }
}
