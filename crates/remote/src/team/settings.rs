//! Which team cache to use, and how.

use std::collections::HashMap;
use std::path::Path;

use reqwest::Url;

use crate::endpoint::{Endpoint, Env, Invalid, var};

const CACHE: &str = "WARPCC_REMOTE_CACHE";
const MODE: &str = "WARPCC_REMOTE_CACHE_MODE";
const METADATA: &str = "WARPCC_REMOTE_METADATA";
const SCHEMES: &[&str] = &["s3", "gs", "az", "http", "https", "grpc", "grpcs", "file"];
const FORMS: &str = "give s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX, \
    http(s)://HOST/PATH, grpc(s)://HOST/INSTANCE or a folder";
#[rustfmt::skip]
const CLOUD_SECRETS: &[&str] = &[
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_CLIENT_SECRET",
    "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_BEARER_TOKEN",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// Writes, unless it is to a bucket and there are no credentials.
    Unset,
    ReadWrite,
    ReadOnly,
}

pub struct TeamSettings {
    pub endpoint: Endpoint,
    pub(super) mode: Mode,
    /// Whether a cloud machine's metadata service may be asked for credentials.
    pub(super) asks_metadata: bool,
    /// For a bucket, whose credentials may come from any of many variables.
    pub(super) env: HashMap<String, String>,
}

impl TeamSettings {
    /// `None` if no team cache is set. It opens nothing.
    pub fn of(env: &Env, cwd: &Path) -> Result<Option<Self>, Invalid> {
        let Some(text) = var(env, CACHE)?.filter(|&text| text != "off") else { return Ok(None) };
        // With a colon, it is more likely a URL gone wrong than a folder.
        let is_folder = text.starts_with(['/', '.']) || !text.contains(':');
        let endpoint = match Url::from_file_path(cwd.join(text)).ok().filter(|_| is_folder) {
            Some(folder) => Some(Endpoint::at(folder, env)?),
            None => Endpoint::of(env, CACHE, SCHEMES, FORMS)?,
        };
        let Some(mut endpoint) = endpoint else { return Ok(None) };
        let modes = [("read-write", Mode::ReadWrite), ("read-only", Mode::ReadOnly)];
        let mode = choice(env, MODE, modes)?.unwrap_or(Mode::Unset);
        let asks_metadata = choice(env, METADATA, [("on", true), ("off", false)])?.unwrap_or(true);
        let is_bucket = ["s3", "gs", "az"].contains(&endpoint.url.scheme());
        let env: HashMap<String, String> = (env.iter().filter(|_| is_bucket))
            .filter_map(|(name, value)| Some((name.to_str()?.into(), value.to_str()?.to_owned())))
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let secrets = CLOUD_SECRETS.iter().filter_map(|&name| env.get(name));
        secrets.for_each(|secret| endpoint.keep_secret(secret));
        Ok(Some(Self { endpoint, mode, asks_metadata, env }))
    }

    pub fn is_read_only(&self) -> bool {
        self.mode == Mode::ReadOnly
    }

    pub(super) fn var(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str)
    }
}

fn choice<T: Copy>(env: &Env, name: &str, values: [(&str, T); 2]) -> Result<Option<T>, Invalid> {
    let Some(text) = var(env, name)? else { return Ok(None) };
    // sccache spells its modes READ_ONLY and READ_WRITE.
    let word = text.to_ascii_lowercase().replace('_', "-");
    let value = values.iter().find(|(known, _)| *known == word).map(|&(_, value)| Some(value));
    let [(one, _), (other, _)] = values;
    value.ok_or_else(|| {
        let message = format!("{name} is '{text}', which is not '{one}' or '{other}'");
        Invalid::new(message, "give one of those, or unset it")
    })
}
