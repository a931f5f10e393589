//! The async runtime. Its first use starts it, so a compile that needs no server has none.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Fault, Result};

/// Also chooses TLS's cryptography, which must be done before a client is made.
pub fn get() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();
    let start = || {
        #[allow(deprecated, reason = "the other provider is a large C library to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Builder::new_multi_thread();
        // tokio panics where the system refuses it a thread.
        let build = || builder.worker_threads(1).thread_name("remote").enable_all().build().ok();
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(build)).ok().flatten()
    };
    let runtime = RUNTIME.get_or_init(start).as_ref();
    runtime.ok_or_else(|| Error::new(Fault::Other, "cannot start a thread for the network"))
}

/// Any number of threads may be in here at once.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    get()?.block_on(future)
}

pub async fn within<T>(limit: Duration, future: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, future).await.unwrap_or_else(|_| Err(Error::timeout(limit)))
}
