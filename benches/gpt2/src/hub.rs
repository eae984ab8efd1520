//! Downloading a file from the Hugging Face hub.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// Whether a model can have this name. It becomes part of a URL and of a path in the cache, and a mistyped
/// folder should not reach the network.
pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split('/').count() <= 2 && name.split('/').all(is_part)
}

/// Saves one of a model's files in `folder`, where it appears only once it is whole.
// The hub's own client needs either an asynchronous runtime, or headers that some mirrors leave out.
pub fn download(name: &str, file: &str, folder: &Path) -> Result<()> {
    let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    let url = format!("{}/{name}/resolve/main/{file}", endpoint.trim_end_matches('/'));
    // This fails only if an earlier download has done it.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, which public files do not need")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let config = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(Duration::from_secs(30)));
    let body = config.build().new_agent().get(&url).call().context(url)?.into_body();

    let style = ProgressStyle::with_template("{msg:18} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta}")?;
    let progress = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let progress = progress.with_style(style).with_message(file.to_owned()).with_finish(ProgressFinish::Abandon);
    if progress.is_hidden() {
        eprintln!("downloading {file}");
    }

    fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let mut partial = NamedTempFile::new_in(folder)?;
    io::copy(&mut progress.wrap_read(body.into_reader()), &mut partial)?;
    partial.as_file().sync_all()?;
    partial.persist(folder.join(file))?;
    Ok(())
}
