//! A server's address, and the secrets that go with each request to it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use reqwest::Url;

const TOKEN: &str = "WARPCC_REMOTE_TOKEN";
const HEADERS: &str = "WARPCC_REMOTE_HEADERS";
const TIMEOUT: &str = "WARPCC_REMOTE_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
/// In bytes a second. A transfer that falls below this counts as stalled.
const SLOWEST_RATE: f64 = 256e3;
/// Hiding anything shorter would garble messages.
const SHORTEST_SECRET: usize = 4;
const LONGEST_MESSAGE: usize = 300;

pub type Env = BTreeMap<OsString, OsString>;

/// A setting that cannot be used. It never quotes a value that may be a secret.
#[derive(Clone, Debug)]
pub struct Invalid {
    pub message: String,
    pub hint: String,
}

impl Invalid {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }
}

/// Shown as its URL, which has no secret.
#[derive(Clone)]
pub struct Endpoint {
    /// Without a user, a password or a query.
    pub url: Url,
    /// For every request. The token, or the URL's user and password, are among them.
    pub headers: HeaderMap,
    /// How long to wait for an answer to begin.
    pub timeout: Duration,
    secrets: Vec<String>,
}

/// A variable's value; empty counts as unset.
pub(crate) fn var<'a>(env: &'a Env, name: &str) -> Result<Option<&'a str>, Invalid> {
    let value = env.get(OsStr::new(name)).map(|value| value.to_str().map(str::trim));
    let invalid = || Invalid::new(format!("{name} is not UTF-8"), "set it again");
    Ok(value.map(|text| text.ok_or_else(invalid)).transpose()?.filter(|text| !text.is_empty()))
}

impl Endpoint {
    /// The server that `variable` names, if it is set. `forms` is the hint for a bad URL.
    pub fn of(
        env: &Env,
        variable: &str,
        schemes: &[&str],
        forms: &str,
    ) -> Result<Option<Self>, Invalid> {
        let Some(text) = var(env, variable)? else { return Ok(None) };
        let invalid = |why: &dyn fmt::Display| Invalid::new(format!("{variable} {why}"), forms);
        let url = Url::parse(text).map_err(|why| invalid(&format_args!("is not a URL: {why}")))?;
        if !url.has_host() && url.scheme() != "file" {
            Err(invalid(&"names no host"))
        } else if !schemes.contains(&url.scheme()) {
            Err(invalid(&format_args!("begins with {}://, which is not supported", url.scheme())))
        } else if url.query().is_some() || url.fragment().is_some() {
            Err(invalid(&"has a '?' or a '#'"))
        } else {
            Self::at(url, env).map(Some)
        }
    }

    pub(crate) fn at(mut url: Url, env: &Env) -> Result<Self, Invalid> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (user, password) = (decode(url.username()), decode(url.password().unwrap_or("")));
        let _ = (url.set_username(""), url.set_password(None));
        let timeout = var(env, TIMEOUT)?.map_or(Ok(DEFAULT_TIMEOUT), seconds)?;
        let mut new = Self { url, headers: HeaderMap::new(), timeout, secrets: Vec::new() };
        if !user.is_empty() || !password.is_empty() {
            let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
            new.set_header(AUTHORIZATION, &format!("Basic {pair}"));
            new.keep_secret(&password);
        }
        if let Some(token) = var(env, TOKEN)? {
            new.set_header(AUTHORIZATION, &format!("Bearer {token}")).ok_or_else(|| {
                let message = format!("{TOKEN} has a character that no header can hold");
                Invalid::new(message, "give the token alone, on one line")
            })?;
        }
        let list = var(env, HEADERS)?.unwrap_or("");
        let items = list.split(if list.contains('\n') { '\n' } else { ',' }).map(str::trim);
        for (index, item) in items.filter(|item| !item.is_empty()).enumerate() {
            let set = |(name, value): (&str, &str)| {
                new.set_header(name.trim().parse().ok()?, value.trim())
            };
            item.split_once(['=', ':']).and_then(set).ok_or_else(|| {
                let message = format!("item {} of {HEADERS} is not a header", index + 1);
                Invalid::new(message, "give NAME=VALUE, with commas or line breaks between them")
            })?;
        }
        Ok(new)
    }

    fn set_header(&mut self, name: HeaderName, text: &str) -> Option<()> {
        let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
        value.set_sensitive(true);
        self.keep_secret(text.split_once(' ').map_or(text, |(_scheme, secret)| secret));
        self.headers.insert(name, value);
        Some(())
    }

    /// Has [`Self::redact`] hide this too.
    pub(crate) fn keep_secret(&mut self, secret: &str) {
        self.secrets.extend((secret.len() >= SHORTEST_SECRET).then(|| secret.to_owned()));
    }

    /// Makes a server's or a client's words fit to be shown: one short line, without secrets.
    pub fn redact(&self, text: &str) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "[hidden]");
        let text = self.secrets.iter().fold(text.to_owned(), hide);
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST_MESSAGE).collect()
    }

    /// How long a request that moves this many bytes may take.
    pub fn time_for(&self, bytes: u64) -> Duration {
        self.timeout + Duration::from_secs_f64(bytes as f64 / SLOWEST_RATE)
    }

    /// Most likely changes with the credentials, and is too short to tell anything of them.
    pub(crate) fn credentials_mark(&self) -> u8 {
        warpcc_action::Digest::of(&self.secrets).0[0]
    }
}

fn seconds(text: &str) -> Result<Duration, Invalid> {
    let seconds = text.trim_end_matches('s').parse().ok().filter(|it| (0.01..=3600.0).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        let message = format!("{TIMEOUT} is '{text}', which is not a number of seconds");
        Invalid::new(message, "give a number from 0.01 to 3600")
    })
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.url.to_file_path().ok().filter(|_| self.url.scheme() == "file") {
            Some(folder) => folder.display().fmt(f),
            None => f.write_str(self.url.as_str().trim_end_matches('/')),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn endpoint(vars: &[(&str, &str)]) -> Result<Endpoint, Invalid> {
        let env = vars.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Endpoint::of(&env, "URL", &["http"], "").map(Option::unwrap)
    }

    #[test]
    fn secrets_go_into_headers_and_nowhere_else() {
        let headers = (HEADERS, "x-key=abcd==, X-Org: the team");
        let server = endpoint(&[("URL", "http://me:p%40ss@host/a/"), headers]).unwrap();
        assert_eq!(format!("{server} {server:?}"), "http://host/a http://host/a");
        assert_eq!(server.headers["authorization"], "Basic bWU6cEBzcw==");
        assert_eq!([&server.headers["x-key"], &server.headers["x-org"]], ["abcd==", "the team"]);
        assert_eq!(server.redact("p@ss\nabcd== bWU6cEBzcw=="), "[hidden] [hidden] [hidden]");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_bad_setting_is_not_quoted(junk in "[ -~\né]{0,12}", at in 0..3usize) {
            let url = format!("http://me:s3cret{junk}@host");
            let other = format!("s3cret{junk}");
            let setting = [("URL", &url), (TOKEN, &other), (HEADERS, &other)][at];
            if let Err(invalid) = endpoint(&[("URL", "http://host"), (setting.0, setting.1)]) {
                prop_assert!(!invalid.message.contains("s3cret"));
            }
        }
    }
}
