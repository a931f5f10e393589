//! MinIO, for S3.

use std::process::Command;

use super::process::Server;
use crate::tools;

const KEY: &str = "tester";

pub struct Minio(pub Server);

impl Minio {
    pub const SECRET: &str = "minio-secret-key";
    pub const BUCKET: &str = "private";
    /// Anyone may read its objects.
    pub const PUBLIC_BUCKET: &str = "public";

    pub fn start() -> Self {
        let mut server = Server::start(&tools::minio(), |minio, _, port| {
            minio.args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}"), "data"]);
            minio.env("MINIO_ROOT_USER", KEY).env("MINIO_ROOT_PASSWORD", Self::SECRET);
            let off = ["MINIO_BROWSER", "MINIO_CALLHOME_ENABLE", "MINIO_UPDATE"];
            minio.envs(off.map(|name| (name, "off")));
        });
        let port = server.port;
        let put = |path: &str, body: &str| {
            let mut curl = Command::new("curl");
            curl.env_clear().args(["-q", "--fail", "--request", "PUT", "--data-binary", body]);
            curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user"]);
            curl.arg(format!("{KEY}:{}", Self::SECRET));
            curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
            let ran = curl.arg(format!("http://127.0.0.1:{port}/{path}")).output();
            ran.expect("curl is missing: run `cargo xtask setup`").status.success()
        };
        let public = Self::PUBLIC_BUCKET;
        let policy = format!(
            r#"{{"Version": "2012-10-17", "Statement": [{{"Effect": "Allow", "Principal": "*",
            "Action": "s3:GetObject", "Resource": "arn:aws:s3:::{public}/*"}}]}}"#
        );
        // It listens before it is ready.
        let is_ready = server.wait_until(|| put(Self::BUCKET, ""))
            && put(public, "")
            && put(&format!("{public}?policy="), &policy);
        assert!(is_ready, "MinIO made no bucket:\n{}", server.log());
        Self(server)
    }

    /// What a client needs, for the server's own port or a proxy's. The keys come last.
    pub fn variables(port: u16) -> [(&'static str, String); 5] {
        [
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET.into()),
        ]
    }
}
