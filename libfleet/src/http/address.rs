//! The URL of a server.

use std::fmt;
use std::str::FromStr;

use ureq::http::Uri;

use crate::Error;

const DEFAULT_DATABASE: &str = "oprofile";
const LONGEST_URL: usize = 2000;
const LONGEST_NAME: usize = 100;

/// An HTTP or HTTPS URL without credentials, which is therefore safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// Without its query.
    pub(crate) url: String,
    pub(crate) database: String,
}

impl Address {
    /// Reads a comma list.
    pub fn list(text: &str) -> Result<Vec<Self>, Error> {
        // A password may have commas of its own, and no part of it must be quoted.
        refuse_credentials(text)?;
        let urls = text.split(',').map(str::trim).filter(|url| !url.is_empty());
        let addresses = urls.map(str::parse).collect::<Result<Vec<Self>, _>>()?;
        match &addresses[..] {
            [] => Err(refusal("is empty")),
            [first, others @ ..] if others.iter().any(|it| it.database != first.database) => {
                Err(refusal("list names different databases; put ?database=NAME after each URL"))
            }
            _ => Ok(addresses),
        }
    }

    /// The same with this path, unless it has one.
    pub fn or_with_path(mut self, path: &str) -> Self {
        if self.url.matches('/').count() == 2 {
            self.url += path;
        }
        self
    }
}

impl FromStr for Address {
    type Err = Error;

    /// A URL that is refused may hold a secret, so no error repeats it.
    fn from_str(text: &str) -> Result<Self, Error> {
        refuse_credentials(text)?;
        let uri =
            Some(text).filter(|text| text.len() <= LONGEST_URL && !text.contains(['\'', '#']));
        let uri = uri.and_then(|text| text.parse::<Uri>().ok());
        let parts = uri.as_ref().and_then(|uri| {
            let scheme = uri.scheme_str().filter(|it| matches!(*it, "http" | "https"))?;
            let authority = uri.authority().filter(|it| !it.host().is_empty())?;
            let has_sound_port = authority.port_u16().is_some() || authority == authority.host();
            has_sound_port.then_some((scheme, authority, uri.path(), uri.query()))
        });
        let (scheme, authority, path, query) =
            parts.ok_or_else(|| refusal("is not like http://HOST:8123 or https://HOST:8443"))?;
        let database = match query.filter(|query| !query.is_empty()) {
            None => DEFAULT_DATABASE,
            Some(query) => query
                .strip_prefix("database=")
                .filter(|name| is_name(name, "_"))
                .ok_or_else(|| {
                    refusal("takes only ?database=NAME after its path, of letters, digits and _")
                })?,
        };
        let url = format!("{scheme}://{authority}{}", path.trim_end_matches('/'));
        Ok(Self { url, database: database.into() })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.database {
            DEFAULT_DATABASE => f.write_str(&self.url),
            database => write!(f, "{}/?database={database}", self.url),
        }
    }
}

/// Whether `text` can stand in SQL between quotes: letters, digits and these `others`.
pub(crate) fn is_name(text: &str, others: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
}

fn refuse_credentials(text: &str) -> Result<(), Error> {
    if text.contains('@') || text.to_ascii_lowercase().contains("password=") {
        return Err(refusal(
            "holds credentials, which other users can read in a list of processes; give them in \
             OPROFILE_FLEET_USER and OPROFILE_FLEET_PASSWORD",
        ));
    }
    Ok(())
}

fn refusal(fault: &str) -> Error {
    Error::Usage(format!("the server's URL {fault}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_reads_back_as_it_is_shown() {
        for (typed, shown) in [
            ("http://db:8123/", "http://db:8123"),
            ("https://[::1]:8443/proxy/?database=p_1", "https://[::1]:8443/proxy/?database=p_1"),
            ("HTTP://db?database=oprofile", "http://db"),
        ] {
            let address: Address = typed.parse().unwrap();
            assert_eq!(address.to_string(), shown);
            assert_eq!(shown.parse::<Address>().unwrap(), address);
        }
    }

    #[test]
    fn a_refusal_repeats_nothing() {
        for url in [
            "http://me:secret@db",
            "http://me:secret,2@db",
            "http://db/?password=secret",
            "http://db/?token=secret",
            "http://db/?database=secret`;DROP",
            "http://me:secret",
            "ftp://secret",
            "secret:8123",
            "http://a,http://b?database=secret",
        ] {
            let refusal = Address::list(url).unwrap_err().to_string();
            assert!(!refusal.contains("secret"), "{refusal}");
        }
    }
}
