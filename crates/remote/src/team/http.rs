//! One HTTP request, with limits on its answer's size and time.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use http::header::LOCATION;
use http::{Method, Request, Response};
use reqwest::{Certificate, Client, Url};

use super::store::too_large;
use crate::endpoint::Endpoint;
use crate::error::{Error, Fault, Result};
use crate::runtime;

const MOST_REDIRECTS: usize = 3;
/// Of an answer that is not the object: a refusal, or credentials.
pub const LONGEST_TEXT: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Http(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    endpoint: Endpoint,
    /// A file of the only authorities to trust.
    authorities: Option<String>,
    /// By whether they speak TLS, for which they read the system's roots, and may use a proxy.
    clients: [[OnceLock<Result<Client>>; 2]; 2],
}

impl Http {
    pub fn new(endpoint: &Endpoint, authorities: Option<&str>) -> Self {
        let (endpoint, authorities) = (endpoint.clone(), authorities.map(String::from));
        Self(Arc::new(Shared { endpoint, authorities, clients: Default::default() }))
    }

    fn client(&self, url: &Url) -> Result<Client> {
        let (is_secure, is_near) = (url.scheme() == "https", is_near(url));
        let build = || {
            let agent = concat!("warpcc/", env!("CARGO_PKG_VERSION"));
            let mut builder =
                Client::builder().user_agent(agent).redirect(reqwest::redirect::Policy::none());
            if !is_secure {
                builder = builder.tls_certs_only([]);
            } else if let Some(path) = &self.0.authorities {
                let unread = |why| Error::new(Fault::Other, format!("cannot read {path}: {why}"));
                let text = std::fs::read(path).map_err(unread)?;
                builder = builder.tls_certs_only(Certificate::from_pem_bundle(&text)?);
            }
            Ok(if is_near { builder.no_proxy() } else { builder }.build()?)
        };
        self.0.clients[usize::from(is_secure)][usize::from(is_near)].get_or_init(build).clone()
    }

    /// A `GET` follows redirections, and takes its headers to no other server.
    pub async fn send(&self, request: Request<Bytes>, limit: u64) -> Result<Response<Bytes>> {
        let mut request = reqwest::Request::try_from(request)?;
        let mut redirects = if request.method() == Method::GET { MOST_REDIRECTS } else { 0 };
        loop {
            let next = request.try_clone().filter(|_| redirects > 0);
            let answer = self.send_once(request, limit).await?;
            let place = answer.headers().get(LOCATION).filter(|_| answer.status().is_redirection());
            let place = next.as_ref().and_then(|next| next.url().join(place?.to_str().ok()?).ok());
            let (Some(mut next), Some(place)) = (next, place) else { return Ok(answer) };
            if place.origin() != next.url().origin() {
                next.headers_mut().clear();
            }
            // What began with TLS goes on with it.
            if next.url().scheme() == "https" && place.scheme() != "https" {
                return Ok(answer);
            }
            *next.url_mut() = place;
            (request, redirects) = (next, redirects - 1);
        }
    }

    async fn send_once(&self, request: reqwest::Request, limit: u64) -> Result<Response<Bytes>> {
        let (endpoint, client) = (&self.0.endpoint, self.client(request.url())?);
        let sent = request.body().and_then(|body| body.as_bytes()).map_or(0, <[u8]>::len);
        let start = Instant::now();
        let begin = async { Ok(client.execute(request).await?) };
        let mut answer = runtime::within(endpoint.time_for(sent as u64), begin).await?;
        let is_object = answer.status().is_success();
        let mut body = Vec::new();
        loop {
            let allowed = endpoint.time_for((sent + body.len()) as u64);
            let chunk = tokio::time::timeout_at((start + allowed).into(), answer.chunk()).await;
            let stalled = |_| Error::new(Fault::Slow, "a download is too slow, or has stalled");
            let Some(chunk) = chunk.map_err(stalled)?? else { break };
            body.extend_from_slice(&chunk);
            if is_object && body.len() as u64 > limit {
                return Err(too_large());
            } else if !is_object && body.len() as u64 > LONGEST_TEXT {
                break;
            }
        }
        let mut whole = Response::new(Bytes::from(body));
        *whole.status_mut() = answer.status();
        *whole.headers_mut() = std::mem::take(answer.headers_mut());
        Ok(whole)
    }
}

/// No proxy could reach this machine, or its metadata service.
fn is_near(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_link_local(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || host.starts_with("fd00:ec2:"),
        Err(_) => ["localhost", "metadata.google.internal"].contains(&host),
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let fault = if error.is_builder() { Fault::Other } else { Fault::Unreachable };
        // A URL may hold a signature.
        Self::caused(fault, &error.without_url())
    }
}
