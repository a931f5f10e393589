//! Each kind of server, and how it is told who is asking.

use warpcc_testkit::servers::{BuildBox, Minio, Nginx};

use crate::team::Team;

#[track_caller]
fn works(team: &Team) {
    team.warpcc("doctor").ok().stdout_has("reading works").stdout_has("writing works");
    team.shares();
    assert!(team.stat("hits") > 0.0 && team.stat("seconds_saved") > 0.0);
    assert!(team.stat("bytes_downloaded") > 0.0);
    assert_eq!(["misses", "errors", "bytes_uploaded"].map(|name| team.stat(name)), [0.0; 3]);
    team.make_large();
    team.shares();
}

#[test]
fn a_folder() {
    let team = Team::new("../the share, été");
    works(&team);
    assert!(team.exists("../the share, été/warpcc-team-cache"));
    team.warpcc("cache stats").ok().stdout_has("the share, été").stdout_has("Remote hits");
}

#[test]
fn the_remote_execution_apis_cache() {
    let server = BuildBox::start();
    let team = Team::new(&server.url());
    works(&team);
    server.evict_blobs();
    team.shares();
}

#[test]
fn grpc_with_tls_and_a_token() {
    let buildbox = BuildBox::start();
    let server = Nginx::start_before_grpc(buildbox.0.port);
    let mut team = Team::new(&format!("grpcs://localhost:{}", server.0.port));
    team.set_env("SSL_CERT_FILE", server.0.path("cert.pem"));
    team.warpcc("doctor").fails().stdout_has("401");
    team.set_env("WARPCC_REMOTE_TOKEN", Nginx::TOKEN);
    team.shares();
}

#[test]
fn s3_with_keys_from_variables_a_profile_or_a_program() {
    let server = Minio::start();
    let mut team = Team::on_s3(Minio::BUCKET, server.0.port);
    team.set_env("WARPCC_REMOTE_TOKEN", "for-a-cluster");
    works(&team);

    let [_, endpoint, _, key, secret] = Minio::variables(server.0.port).map(|(name, value)| {
        (name != "AWS_EC2_METADATA_DISABLED").then(|| team.set_env(name, ""));
        value
    });
    let answer =
        format!(r#"{{"Version": 1, "AccessKeyId": "{key}", "SecretAccessKey": "{secret}"}}"#);
    let program = team.script("keys", &format!("echo '{answer}'"));
    let profiles = format!(
        "[default]\nendpoint_url = {endpoint}\naws_access_key_id = {key}\n\
         aws_secret_access_key = {secret}\n\
         [profile other]\nendpoint_url = {endpoint}\ncredential_process = {}\n",
        program.display()
    );
    team.write(team.var("HOME").join(".aws/config"), profiles);
    for profile in ["default", "other"] {
        team.warpcc("doctor").env("AWS_PROFILE", profile).ok().stdout_has("writing works");
    }
}

#[test]
fn s3_without_the_right_keys() {
    let server = Minio::start();
    let mut team = Team::on_s3(Minio::PUBLIC_BUCKET, server.0.port);
    team.builds_itself();
    let missing = team.warpcc("doctor").env("WARPCC_REMOTE_CACHE", "s3://absent");
    missing.fails().stdout_has("NoSuchBucket");
    team.set_env("AWS_SECRET_ACCESS_KEY", "a-wrong-secret");
    team.next_machine().survives("SignatureDoesNotMatch");

    team.set_env("AWS_ACCESS_KEY_ID", "").set_env("AWS_SECRET_ACCESS_KEY", "");
    team.next_machine().gets_it_all();
    team.write("second/value.h", "#define VALUE 2\n");
    team.builds_itself();
    team.warpcc("doctor").ok().stdout_has("no credentials").stdout_has("writing is not tried");
    team.set_env("WARPCC_REMOTE_CACHE", format!("s3://{}", Minio::BUCKET));
    team.next_machine().survives("no credentials were found");
}

#[test]
fn a_bucket_that_says_forbidden_for_what_it_lacks() {
    let server = Nginx::start();
    let team = Team::on_s3("unlisted", server.0.port);
    team.shares();
    assert!(server.take_requests().iter().any(|request| request.ends_with(" 403")));
}

#[test]
fn http_with_a_token_or_a_header() {
    let server = Nginx::start();
    let mut team = Team::new(&server.url("guarded"));
    team.set_env("WARPCC_REMOTE_TOKEN", Nginx::TOKEN);
    works(&team);
    team.set_env("WARPCC_REMOTE_TOKEN", "");
    team.set_env("WARPCC_REMOTE_HEADERS", format!("x-other=1,x-api-key={}", Nginx::TOKEN));
    team.next_machine().gets_it_all();
    team.set_env("WARPCC_REMOTE_CACHE", server.url("moved"));
    team.next_machine().gets_it_all();
}

#[test]
fn read_only_mode_writes_nothing() {
    let server = Nginx::start();
    let mut team = Team::new(&server.url("open"));
    team.builds_itself();
    team.set_env("WARPCC_REMOTE_CACHE_MODE", "read-only");
    server.take_requests();
    team.next_machine().gets_it_all();
    team.write("second/value.h", "#define VALUE 2\n");
    team.builds_itself();
    team.warpcc("doctor").ok().stdout_has("reading works");
    assert!(server.take_requests().iter().all(|request| request.starts_with("GET ")));
}

#[test]
fn https_by_host_name_and_only_with_a_trusted_certificate() {
    let server = Nginx::start_with_tls();
    let mut team = Team::new(&format!("https://localhost:{}/open", server.0.port));
    team.warpcc("doctor").fails().stdout_has("certificate");
    team.set_env("SSL_CERT_FILE", server.0.path("cert.pem"));
    team.shares();
}

#[test]
fn plain_http_needs_no_certificates() {
    let server = Nginx::start();
    let mut team = Team::on_s3("open", server.0.port);
    team.set_env("SSL_CERT_FILE", "/dev/null").set_env("SSL_CERT_DIR", "");
    team.warpcc("doctor").ok().stdout_has("writing works");
}

/// nginx takes their requests, and checks no signature.
#[test]
fn google_and_azure_get_their_credentials() {
    let server = Nginx::start();
    let mut team = Team::new("gs://guarded/prefix");
    team.set_env("STORAGE_EMULATOR_HOST", server.url(""));
    team.warpcc("doctor").fails().stdout_has("no credentials were found");
    team.warpcc("doctor").env("WARPCC_REMOTE_TOKEN", Nginx::TOKEN).ok().stdout_has("writing works");

    team.set_env("WARPCC_REMOTE_CACHE", "az://guarded/prefix");
    team.warpcc("doctor").fails().stdout_has("AZURE_STORAGE_ACCOUNT_NAME is not set");
    team.set_env("AZURE_STORAGE_ENDPOINT", server.url(""));
    let doctor = team.warpcc("doctor").env("AZURE_STORAGE_BEARER_TOKEN", Nginx::TOKEN);
    doctor.ok().stdout_has("writing works");
}

#[test]
fn a_bad_setting_is_an_error_that_quotes_no_secret() {
    let team = Team::new("share");
    for (name, value) in [
        ("WARPCC_REMOTE_CACHE", "redis://me:s3cret@localhost"),
        ("WARPCC_REMOTE_CACHE", "localhost:8080"),
        ("WARPCC_REMOTE_CACHE", "s3://"),
        ("WARPCC_REMOTE_CACHE", "http://localhost/?key=s3cret"),
        ("WARPCC_REMOTE_CACHE_MODE", "readable"),
        ("WARPCC_REMOTE_TOKEN", "s3cret\nand more"),
        ("WARPCC_REMOTE_HEADERS", "s3cret"),
        ("WARPCC_REMOTE_TIMEOUT", "-1"),
    ] {
        let ran = team.warpcc(&team.compile).env(name, value).fails();
        ran.stderr_has(name).stderr_has("hint").stderr_lacks("s3cret");
    }
}
