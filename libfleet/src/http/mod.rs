//! Requests to a server, over HTTP or HTTPS.

mod access;
mod address;

use std::io::{Read, Write};
use std::time::Duration;

pub use access::Access;
use access::Credentials;
pub use address::Address;
pub(crate) use address::is_name;
use flate2::Compression;
use flate2::write::GzEncoder;
use ureq::Agent;

use crate::Error;

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// Shorter than any server keeps an idle connection, so that none is closed under a request.
const LONGEST_IDLE: Duration = Duration::from_secs(2);
const LONGEST_REPLY_MIB: u64 = 512;
const LONGEST_COMPLAINT: u64 = 64 << 10;
const SHOWN_CHARACTERS: usize = 500;

/// A URL that takes requests. It follows no redirect and uses no proxy, so credentials go nowhere else.
#[derive(Debug)]
pub struct Endpoint {
    pub(crate) address: Address,
    agent: Agent,
    credentials: Option<Credentials>,
}

impl Endpoint {
    /// Nothing is sent yet.
    pub fn new(address: &Address, access: &Access) -> Self {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .tls_config(access.tls.clone())
            .user_agent(concat!("oprofile-rs/", env!("CARGO_PKG_VERSION")))
            .max_idle_age(LONGEST_IDLE)
            .timeout_connect(Some(CONNECT_PATIENCE.min(access.patience)))
            .timeout_per_read(Some(access.patience))
            .timeout_per_write(Some(access.patience));
        let (address, credentials) = (address.clone(), access.credentials.clone());
        Self { address, agent: config.build().into(), credentials }
    }

    /// Sends `body` with gzip, whose end tells a whole body from one that was cut. Gives the reply.
    pub fn post_compressed(
        &self,
        parameters: &[(&str, &str)],
        content_type: &str,
        body: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let compressed = encoder.write_all(body).and_then(|()| encoder.finish());
        let headers = [("Content-Type", content_type), ("Content-Encoding", "gzip")];
        self.post(parameters, &headers, &compressed.map_err(|cause| self.failure(cause.into()))?)
    }

    pub(crate) fn post(
        &self,
        parameters: &[(&str, &str)],
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let authorization = self.credentials.iter().map(|it| ("Authorization", &*it.header));
        let request = self.agent.post(&self.address.url).query_pairs(parameters.iter().copied());
        let headers = headers.iter().copied().chain(authorization);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let mut response = request.send(body).map_err(|cause| self.failure(cause))?;
        let status = response.status();
        if status.is_success() {
            let reply = response.body_mut().with_config().limit(LONGEST_REPLY_MIB << 20);
            return reply.read_to_vec().map_err(|cause| self.failure(cause));
        }
        let mut complaint = Vec::new();
        // The status says enough where its text is cut off.
        let _ = response.body_mut().as_reader().take(LONGEST_COMPLAINT).read_to_end(&mut complaint);
        let (url, mut message) = (self.url(), self.shown(&String::from_utf8_lossy(&complaint)));
        if message.is_empty() {
            message = status.canonical_reason().unwrap_or("no reason").into();
        }
        Err(match status.as_u16() {
            401 => Error::Unauthorized { url, message },
            status => Error::Refused { url, status, message },
        })
    }

    /// As messages show it.
    pub fn url(&self) -> String {
        self.address.to_string()
    }

    /// What the server said, as one short line without credentials.
    pub fn shown(&self, text: &str) -> String {
        let text = self.credentials.as_ref().map_or(text.into(), |it| it.hide_in(text));
        let line = Vec::from_iter(text.split_whitespace()).join(" ");
        libop::printable(&String::from_iter(line.chars().take(SHOWN_CHARACTERS))).into()
    }

    fn failure(&self, error: ureq::Error) -> Error {
        let url = self.url();
        match error {
            ureq::Error::BodyExceedsLimit(_) => Error::TooLong { url, limit: LONGEST_REPLY_MIB },
            ureq::Error::Rustls(cause) => tls_failure(url, &cause),
            ureq::Error::Io(cause) => match cause.get_ref().and_then(|it| it.downcast_ref()) {
                Some(cause) => tls_failure(url, cause),
                None => Error::Unreachable { url, cause: cause.to_string() },
            },
            other => Error::Unreachable { url, cause: self.shown(&other.to_string()) },
        }
    }
}

fn tls_failure(url: String, error: &rustls::Error) -> Error {
    let remedy = match error {
        rustls::Error::InvalidMessage(_) => "is that a port for http://?",
        _ => {
            "for a private CA, name its certificate in OPROFILE_FLEET_CA, or as ca-file in fleet.toml"
        }
    };
    Error::Tls { url, cause: error.to_string(), remedy }
}
