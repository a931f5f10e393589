//! nginx, for plain GET and PUT.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use super::process::Server;
use crate::tools;

const TLS: &str = "ssl_certificate cert.pem; ssl_certificate_key key.pem;";

/// The first folder of a URL chooses how it answers, and all have the same files:
/// `open`, `guarded` by a token, `full`, `moved` to `open`, and `unlisted`, which has 403 for 404.
pub struct Nginx(pub Server);

impl Nginx {
    /// As a bearer token, or in the header `x-api-key`.
    pub const TOKEN: &str = "nginx-write-token";
    pub const READ_TOKEN: &str = "nginx-read-token";

    pub fn start() -> Self {
        Self::with("", "")
    }

    /// Speaks TLS as `localhost`, with a certificate that is its own authority: `cert.pem`.
    pub fn start_with_tls() -> Self {
        Self::with("ssl", TLS)
    }

    /// Stands before a gRPC server as a hosted service would, and wants TLS and the token.
    pub fn start_before_grpc(port: u16) -> Self {
        let guard = "if ($verdict = 401) { return 401; }";
        Self::with(
            "ssl http2",
            &format!("{TLS} location / {{ {guard} grpc_pass 127.0.0.1:{port}; }}"),
        )
    }

    fn with(listen: &str, tls: &str) -> Self {
        let (token, read_token) = (Self::TOKEN, Self::READ_TOKEN);
        Self(Server::start(&tools::nginx(), |nginx, dir, port| {
            if !tls.is_empty() {
                let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                    -subj /CN=localhost -addext subjectAltName=DNS:localhost -config /dev/null \
                    -keyout key.pem -out cert.pem";
                let mut openssl = Command::new(tools::program("openssl"));
                let made = openssl.args(request.split_whitespace()).current_dir(dir).output();
                assert!(made.as_ref().unwrap().status.success(), "{made:?}");
            }
            let temporaries = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"]
                .map(|module| format!("{module}_temp_path incoming;"))
                .concat();
            let data = dir.join("data");
            fs::create_dir(&data).unwrap();
            let data = data.display();
            let configuration = format!(
                r#"daemon off; master_process off; pid pid; error_log stderr; events {{}}
                http {{
                  {temporaries}
                  log_format brief "$request_method $uri $status";
                  access_log requests brief;
                  map "$request_method $http_authorization$http_x_api_key" $verdict {{
                    "~^\w+ (Bearer )?{token}$" 200;
                    "GET Bearer {read_token}" 200;
                    "PUT Bearer {read_token}" 403;
                    default 401;
                  }}
                  server {{
                    listen 127.0.0.1:{port} {listen}; {tls}
                    dav_methods PUT; create_full_put_path on; client_max_body_size 0;
                    log_not_found off;
                    location /open/ {{ alias "{data}/"; }}
                    location /guarded/ {{
                      alias "{data}/";
                      if ($verdict = 401) {{ return 401 "no such token: $http_authorization"; }}
                      if ($verdict = 403) {{ return 403; }}
                    }}
                    location /full/ {{ alias "{data}/"; if ($request_method = PUT) {{ return 507; }} }}
                    location /unlisted/ {{ alias "{data}/"; error_page 404 = @forbidden; }}
                    location @forbidden {{ return 403; }}
                    location /unlogged {{ access_log off; return 204; }}
                    location /moved/ {{ rewrite ^/moved/(.*) /open/$1 redirect; }}
                  }}
                }}"#
            );
            fs::write(dir.join("nginx.conf"), configuration).unwrap();
            nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir);
        }))
    }

    pub fn url(&self, folder: &str) -> String {
        format!("http://127.0.0.1:{}/{folder}", self.0.port)
    }

    /// The files that it has been given, less those in further folders.
    pub fn files(&self) -> Vec<PathBuf> {
        let paths = self.0.path("data").read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.is_file()).collect()
    }

    /// The requests since the last call: `GET /open/NAME 404`.
    pub fn take_requests(&self) -> Vec<String> {
        // It logs a request after its answer, but before it takes up the next.
        let mut next = TcpStream::connect((Ipv4Addr::LOCALHOST, self.0.port)).unwrap();
        next.write_all(b"GET /unlogged HTTP/1.0\r\n\r\n").unwrap();
        next.read_to_end(&mut Vec::new()).unwrap();
        let log = fs::read_to_string(self.0.path("requests")).unwrap();
        fs::write(self.0.path("requests"), "").unwrap();
        log.lines().map(String::from).collect()
    }
}
