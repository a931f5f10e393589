//! Where each cloud keeps a bucket. All three take plain `GET` and `PUT`, once those are signed.

use std::path::Path;

use http::HeaderValue;
use http::header::AUTHORIZATION;
use reqsign_aws_v4::SharedConfig;

use super::credentials::Search;
use super::http::Http;
use super::settings::TeamSettings;
use super::web::Web;
use crate::error::{Error, Fault, Result};

pub async fn open(settings: &TeamSettings, state: Option<&Path>) -> Result<Web> {
    let endpoint = &settings.endpoint;
    let (url, mut headers) = (&endpoint.url, endpoint.headers.clone());
    let authorities = settings.var("AWS_CA_BUNDLE").filter(|_| url.scheme() == "s3");
    let http = Http::new(endpoint, authorities);
    let search = Search::new(settings, &http, state);
    let (bucket, has_token) =
        (url.host_str().unwrap_or_default(), headers.contains_key(AUTHORIZATION));
    let (base, credentials) = match url.scheme() {
        "s3" => {
            // S3 takes no token, so it is meant for another server.
            headers.remove(AUTHORIZATION);
            let profile = SharedConfig::new().load(&search.context).await?;
            let base = match settings.var("AWS_ENDPOINT_URL_S3").or(profile.endpoint_url()) {
                Some(server) => within(server, bucket),
                None => at_amazon(bucket, profile.region()),
            };
            (base, search.aws(profile.region().unwrap_or("us-east-1")).await?)
        }
        "gs" => {
            let server = settings.var("STORAGE_EMULATOR_HOST").unwrap_or("storage.googleapis.com");
            (within(server, bucket), if has_token { None } else { search.google().await? })
        }
        _ => {
            headers.insert("x-ms-version", HeaderValue::from_static("2023-11-03"));
            headers.insert("x-ms-blob-type", HeaderValue::from_static("BlockBlob"));
            let base = within(&azure_server(settings)?, bucket);
            (base, if has_token { None } else { search.azure().await? })
        }
    };
    let base = format!("{base}{}", url.path());
    Ok(Web::new(http, &base, headers).in_bucket(credentials, !settings.is_read_only()))
}

fn within(server: &str, bucket: &str) -> String {
    let scheme = if server.contains("://") { "" } else { "https://" };
    format!("{scheme}{}/{bucket}", server.trim_end_matches('/'))
}

fn at_amazon(bucket: &str, region: Option<&str>) -> String {
    let server = match region {
        Some(region) if region.starts_with("cn-") => format!("s3.{region}.amazonaws.com.cn"),
        Some(region) => format!("s3.{region}.amazonaws.com"),
        None => "s3.amazonaws.com".into(),
    };
    // Amazon's certificate covers one more label of a host name, and no more.
    if bucket.contains('.') {
        within(&server, bucket)
    } else {
        format!("https://{bucket}.{server}")
    }
}

fn azure_server(settings: &TeamSettings) -> Result<String> {
    let account = settings.var("AZURE_STORAGE_ACCOUNT_NAME");
    let usual = account.map(|account| format!("{account}.blob.core.windows.net"));
    let server = settings.var("AZURE_STORAGE_ENDPOINT").map(String::from).or(usual);
    server.ok_or_else(|| Error::new(Fault::Other, "AZURE_STORAGE_ACCOUNT_NAME is not set"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_at_amazon_has_an_address_that_its_certificate_covers() {
        assert_eq!(at_amazon("b", None), "https://b.s3.amazonaws.com");
        assert_eq!(at_amazon("b", Some("eu-west-1")), "https://b.s3.eu-west-1.amazonaws.com");
        assert_eq!(
            at_amazon("a.b", Some("cn-north-1")),
            "https://s3.cn-north-1.amazonaws.com.cn/a.b"
        );
    }
}
