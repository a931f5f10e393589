//! The environment variables that users set. The reference is made from this list.

/// Name, value and meaning.
#[rustfmt::skip]
pub const VARIABLES: &[(&str, &str, &str)] = &[
    ("WARPCC_FLAGS", "FLAGS", "Added to the end of every command line, split as a shell would"),
    ("WARPCC_ARCHS", "native|GPU,GPU", "Build only the code that these GPUs would run; not for shipping"),
    ("WARPCC_TOOLKIT", "VERSION|PATH", "As --toolkit, unless the command line names a toolkit"),
    ("WARPCC_TOOLKIT_PLACES", "DIR:DIR", "Searched for toolkits instead of the usual places"),
    ("WARPCC_RULES", "FILE", "As --rules"),
    ("WARPCC_JOBS", "N", "The most jobs that one compile runs at once; by default, the number of cores"),
    ("WARPCC_MEMORY", "SIZE", "The memory that all of your jobs may take together, such as 16G"),
    ("WARPCC_BUDGET_DIR", "DIR", "Where warpcc processes meet to share cores and memory"),
    ("WARPCC_CACHE", "on|off", "Whether the cache is used; it is on by default"),
    ("WARPCC_CACHE_DIR", "DIR", "The cache's folder; by default, warpcc in your cache folder"),
    ("WARPCC_CACHE_SIZE", "SIZE", "The cache's limit; by default, 10G"),
    ("WARPCC_REMOTE_CACHE", "URL|DIR", "The team cache: s3://, gs://, az://, http(s)://, grpc(s):// or a shared folder"),
    ("WARPCC_REMOTE_CACHE_MODE", "read-write|read-only", "By default it is written too, unless it is a bucket and there are no credentials"),
    ("WARPCC_REMOTE_TOKEN", "TOKEN", "A bearer token for every server but S3"),
    ("WARPCC_REMOTE_HEADERS", "NAME=VALUE,NAME=VALUE", "Further headers for every request to a server"),
    ("WARPCC_REMOTE_TIMEOUT", "SECONDS", "How long a server may take to begin an answer; by default, 3"),
    ("WARPCC_REMOTE_METADATA", "on|off", "Whether a cloud's metadata service may be asked for credentials; it is on by default"),
    ("WARPCC_REMOTE_EXECUTOR", "grpc[s]://HOST:PORT/INSTANCE", "A cluster to run the heavy steps on; source code is sent to it"),
    ("WARPCC_REMOTE_PLATFORM", "NAME=VALUE,NAME=VALUE", "The platform properties by which the cluster chooses workers"),
    ("WARPCC_REMOTE_MODE", "hybrid|prefer-remote", "Whether idle cores and short steps keep work here, as they do by default"),
    ("WARPCC_REMOTE_PATIENCE", "SECONDS", "How long a step may be queued or run on the cluster before an idle core starts on it too; by default, 60"),
    ("WARPCC_TRACE", "FILE", "As --trace, for a whole build"),
    ("CUDA_HOME, CUDA_PATH", "PATH", "The toolkit, where the compiler has none of its own"),
    ("NVCC_PREPEND_FLAGS, NVCC_APPEND_FLAGS", "FLAGS", "As for nvcc; they may hold warpcc's own flags"),
    ("NO_COLOR", "1", "No colour on a terminal"),
];
