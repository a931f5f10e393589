//! Objects under a URL, by `GET` and `PUT`. Names are flat, so a server need not make folders.

use std::sync::{Once, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::{HeaderMap, Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;

use super::credentials::Credentials;
use super::http::{Http, LONGEST_TEXT};
use super::store::{MARKER, MARKER_TEXT, Store};
use crate::error::{Error, Fault, Result};
use crate::runtime;

const PAUSE: Duration = Duration::from_millis(50);
/// More would each be slower, and seem to have stalled.
const UPLOADS_AT_ONCE: usize = 8;

pub struct Web {
    http: Http,
    base: String,
    headers: HeaderMap,
    bucket: Option<Bucket>,
    uploads: Semaphore,
}

/// S3 answers 403 for a missing object, unless the reader may list the bucket. So writers leave a
/// marker, and a reader who can get that takes a 403 for a miss.
struct Bucket {
    credentials: Option<Credentials>,
    may_write: bool,
    marked: Once,
    is_readable: OnceLock<bool>,
}

impl Web {
    pub fn new(http: Http, base: &str, headers: HeaderMap) -> Self {
        let (base, uploads) = (base.trim_end_matches('/').into(), Semaphore::new(UPLOADS_AT_ONCE));
        Self { http, base, headers, bucket: None, uploads }
    }

    pub fn in_bucket(self, credentials: Option<Credentials>, may_write: bool) -> Self {
        let (marked, is_readable) = (Once::new(), OnceLock::new());
        Self { bucket: Some(Bucket { credentials, may_write, marked, is_readable }), ..self }
    }

    /// Tries twice, since a server may close a connection just as it is used again.
    fn send(&self, name: &str, body: Option<Bytes>, limit: u64) -> Result<Option<Bytes>> {
        runtime::block_on(async {
            let _turn = if body.is_some() { self.uploads.acquire().await.ok() } else { None };
            match self.send_once(name, body.clone(), limit).await {
                Err(error) if error.fault == Fault::Unreachable => {
                    tokio::time::sleep(PAUSE).await;
                    self.send_once(name, body, limit).await
                }
                result => result,
            }
        })
    }

    async fn send_once(
        &self,
        name: &str,
        body: Option<Bytes>,
        limit: u64,
    ) -> Result<Option<Bytes>> {
        let (mut head, ()) = Request::new(()).into_parts();
        let uri = format!("{}/{name}", self.base).parse();
        head.uri = uri.map_err(|error| Error::caused(Fault::Other, &error))?;
        head.headers = self.headers.clone();
        if let Some(body) = &body {
            head.method = Method::PUT;
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        if let Some(credentials) = self.bucket.as_ref().and_then(|it| it.credentials.as_ref()) {
            credentials.sign(&mut head).await?;
        }
        let is_get = body.is_none();
        let answer =
            self.http.send(Request::from_parts(head, body.unwrap_or_default()), limit).await?;
        let is_missing = [StatusCode::NOT_FOUND, StatusCode::GONE].contains(&answer.status())
            && !matches!(code(&answer), Some("NoSuchBucket" | "ContainerNotFound"));
        match answer.status().is_success() {
            true => Ok(Some(answer.into_body())),
            false if is_get && is_missing => Ok(None),
            false => Err(self.refusal(&answer)),
        }
    }

    /// Of the server's own text, it quotes only a code: the rest may repeat the request's secrets.
    fn refusal(&self, answer: &Response<Bytes>) -> Error {
        let fault = match answer.status().as_u16() {
            401 | 403 | 405 => Fault::Forbidden,
            413 | 507 => Fault::Full,
            408 | 429 | 500 | 502..=504 => Fault::Unreachable,
            _ => Fault::Other,
        };
        let mut message = format!("HTTP {}", answer.status());
        message.extend(code(answer).map(|code| format!(" ({code})")));
        let region = answer.headers().get("x-amz-bucket-region").and_then(|it| it.to_str().ok());
        if fault == Fault::Forbidden && self.is_anonymous() {
            message += ", and no credentials were found";
        } else if let Some(region) = region.filter(|_| fault == Fault::Other) {
            message += &format!("; the bucket needs AWS_REGION={region}");
        }
        Error::new(fault, message)
    }

    fn mark(&self, bucket: &Bucket) {
        bucket.marked.call_once(|| _ = self.send(MARKER, Some(MARKER_TEXT.into()), LONGEST_TEXT));
    }

    fn hides_absence(&self) -> bool {
        let Some(bucket) = &self.bucket else { return false };
        let has_marker = || matches!(self.send(MARKER, None, LONGEST_TEXT), Ok(Some(_)));
        *bucket.is_readable.get_or_init(|| {
            has_marker() || {
                (bucket.may_write && !self.is_anonymous()).then(|| self.mark(bucket)).is_some()
                    && has_marker()
            }
        })
    }
}

/// What the clouds' XML calls an error.
fn code(answer: &Response<Bytes>) -> Option<&str> {
    let (_, rest) = str::from_utf8(answer.body()).ok()?.split_once("<Code>")?;
    let (code, _) = rest.split_once('<')?;
    Some(code).filter(|code| code.len() < 64 && code.bytes().all(|it| it.is_ascii_alphanumeric()))
}

impl Store for Web {
    fn get(&self, name: &str, limit: u64) -> Result<Option<Bytes>> {
        match self.send(name, None, limit) {
            Err(error) if error.fault == Fault::Forbidden && self.hides_absence() => Ok(None),
            result => result,
        }
    }

    fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.send(name, Some(bytes), LONGEST_TEXT)?;
        // Anew with each compile, so that it outlasts the bucket's expiry rule.
        self.bucket.iter().filter(|it| !it.marked.is_completed()).for_each(|it| self.mark(it));
        Ok(())
    }

    fn is_anonymous(&self) -> bool {
        self.bucket.as_ref().is_some_and(|bucket| bucket.credentials.is_none())
            && !self.headers.contains_key(AUTHORIZATION)
    }
}
