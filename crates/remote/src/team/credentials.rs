//! Finds a cloud's credentials where its own tools do, and signs requests. None is written anywhere.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, HttpSend, ProvideCredential, SignRequest, Signer,
    SigningCredential, StaticEnv,
};
use reqsign_file_read_tokio::TokioFileRead;

use super::http::{Http, LONGEST_TEXT};
use super::settings::TeamSettings;
use crate::error::{Error, Fault, Result};
use crate::runtime;

/// Outside a cloud, nothing answers at the metadata service's address.
const METADATA_TIME: Duration = Duration::from_secs(1);
const METADATA_REST: Duration = Duration::from_secs(600);
/// For a program or a token service that makes credentials.
const SEARCH_FACTOR: u32 = 2;

pub enum Credentials {
    Aws(Signer<reqsign_aws_v4::Credential>),
    Google(Signer<reqsign_google::Credential>),
    Azure(Signer<reqsign_azure_storage::Credential>),
}

pub struct Search<'a> {
    pub context: Context,
    settings: &'a TeamSettings,
    /// A file whose time is when the metadata service last gave nothing.
    no_metadata: Option<PathBuf>,
}

impl Credentials {
    pub async fn sign(&self, request: &mut http::request::Parts) -> Result<()> {
        Ok(match self {
            Self::Aws(signer) => signer.sign(request, None).await,
            Self::Google(signer) => signer.sign(request, None).await,
            Self::Azure(signer) => signer.sign(request, None).await,
        }?)
    }
}

impl<'a> Search<'a> {
    pub fn new(settings: &'a TeamSettings, http: &Http, state: Option<&Path>) -> Self {
        let mut envs = settings.env.clone();
        if !settings.asks_metadata {
            envs.insert("AWS_EC2_METADATA_DISABLED".into(), "true".into());
        }
        let context = Context::new()
            .with_env(StaticEnv { home_dir: settings.var("HOME").map(PathBuf::from), envs })
            .with_file_read(TokioFileRead)
            .with_http_send(http.clone())
            .with_command_execute(Programs);
        let name = format!("no-metadata-{}", settings.endpoint.url.scheme());
        Self { context, settings, no_metadata: state.map(|folder| folder.join(name)) }
    }

    pub async fn aws(&self, region: &str) -> Result<Option<Credentials>> {
        use reqsign_aws_v4::{DefaultCredentialProvider, IMDSv2CredentialProvider, RequestSigner};
        let usual = DefaultCredentialProvider::builder().no_imds();
        let usual = if self.settings.asks_metadata { usual } else { usual.no_ecs() }.build();
        let off = self.settings.var("AWS_EC2_METADATA_DISABLED");
        let is_off = off.is_some_and(|off| off.eq_ignore_ascii_case("true"));
        let metadata = (!is_off).then(IMDSv2CredentialProvider::default);
        Ok(self
            .find(usual, metadata, RequestSigner::new("s3", region))
            .await?
            .map(Credentials::Aws))
    }

    pub async fn google(&self) -> Result<Option<Credentials>> {
        use reqsign_google::{
            DefaultCredentialProvider, RequestSigner, VmMetadataCredentialProvider,
        };
        let usual = DefaultCredentialProvider::builder().no_vm_metadata().build();
        let metadata = Some(VmMetadataCredentialProvider::new());
        Ok(self
            .find(usual, metadata, RequestSigner::new("storage"))
            .await?
            .map(Credentials::Google))
    }

    pub async fn azure(&self) -> Result<Option<Credentials>> {
        use reqsign_azure_storage::{
            DefaultCredentialProvider, ImdsCredentialProvider, RequestSigner,
        };
        let usual = DefaultCredentialProvider::builder().no_imds().build();
        let metadata = Some(ImdsCredentialProvider::new());
        Ok(self.find(usual, metadata, RequestSigner::new()).await?.map(Credentials::Azure))
    }

    async fn find<K: SigningCredential>(
        &self,
        usual: impl ProvideCredential<Credential = K>,
        metadata: Option<impl ProvideCredential<Credential = K>>,
        signer: impl SignRequest<Credential = K>,
    ) -> Result<Option<Signer<K>>> {
        let context = self.context.clone();
        let limit = self.settings.endpoint.timeout * SEARCH_FACTOR;
        let found = runtime::within(limit, async { Ok(usual.provide_credential(&context).await?) });
        let found = found.await.map_err(|error| {
            Error::new(error.fault, format!("cannot get credentials: {}", error.message))
        })?;
        if found.is_some() {
            return Ok(Some(Signer::new(context, Found(found.into(), usual), signer)));
        }
        let Some(metadata) = metadata.filter(|_| self.may_ask_metadata()) else { return Ok(None) };
        let found = tokio::time::timeout(METADATA_TIME, metadata.provide_credential(&context));
        let found = found.await.ok().and_then(|found| found.ok()?);
        if found.is_none() {
            self.no_metadata.iter().for_each(|path| _ = File::create(path));
            return Ok(None);
        }
        Ok(Some(Signer::new(context, Found(found.into(), metadata), signer)))
    }

    fn may_ask_metadata(&self) -> bool {
        let age = |path: &PathBuf| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let age = self.no_metadata.as_ref().and_then(age);
        self.settings.asks_metadata && age.is_none_or(|age| age > METADATA_REST)
    }
}

/// Gives what the search has found, and asks again once that has expired.
#[derive(Debug)]
struct Found<P: ProvideCredential>(Mutex<Option<P::Credential>>, P);

impl<P: ProvideCredential<Credential: SigningCredential>> ProvideCredential for Found<P> {
    type Credential = P::Credential;

    async fn provide_credential(
        &self,
        context: &Context,
    ) -> reqsign_core::Result<Option<P::Credential>> {
        let found = self.0.lock().unwrap().take();
        if found.is_some() { Ok(found) } else { self.1.provide_credential(context).await }
    }
}

impl HttpSend for Http {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let answer = self.send(request, LONGEST_TEXT).await;
        answer.map_err(|error| reqsign_core::Error::unexpected(error.message))
    }
}

/// Runs a profile's `credential_process`, or Azure's command line.
#[derive(Debug)]
struct Programs;

impl CommandExecute for Programs {
    async fn command_execute(
        &self,
        program: &str,
        args: &[&str],
    ) -> reqsign_core::Result<CommandOutput> {
        let mut command = Command::new(program);
        command.args(args).stdin(Stdio::null());
        let ran = tokio::task::spawn_blocking(move || command.output()).await;
        let ran = ran.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            reqsign_core::Error::unexpected(format!("cannot run {program}: {error}"))
        })?;
        let status = ran.status.code().unwrap_or(-1);
        Ok(CommandOutput { status, stdout: ran.stdout, stderr: ran.stderr })
    }
}

impl From<reqsign_core::Error> for Error {
    fn from(error: reqsign_core::Error) -> Self {
        Self::new(Fault::Forbidden, error.to_string())
    }
}
