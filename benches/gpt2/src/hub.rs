//! Files from the Hugging Face hub, in the cache that its other clients use.
// The hub's own Rust client needs either an asynchronous runtime, or headers that some mirrors leave out.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tempfile::NamedTempFile;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};
use url::Url;

/// Whether a name can be part of a URL, and of a path in the cache.
pub(crate) fn is_plain(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|own| own.trim().to_owned()).filter(|own| !own.is_empty())
}

fn home() -> Option<PathBuf> {
    let caches = || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches()?.join("huggingface")))
}

fn token() -> Option<String> {
    let saved = || {
        fs::read_to_string(variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(home()?.join("token")))?).ok()
    };
    variable("HF_TOKEN").or_else(saved).map(|own| own.trim().to_owned()).filter(|own| !own.is_empty())
}

/// How long the hub may be silent.
fn patience() -> Duration {
    let given = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|own| Duration::try_from_secs_f32(own.parse().ok()?).ok());
    given.unwrap_or(Duration::from_secs(30)).min(Duration::from_secs(86_400))
}

/// A model on the hub.
pub struct Repository {
    pub(crate) name: String,
    /// It holds a folder of files for each commit, and the name of the latest.
    folder: PathBuf,
}

impl Repository {
    /// The parts of the name are plain.
    pub(crate) fn new(name: &str) -> Result<Self> {
        let cache = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")));
        let cache = cache.context("this user has no home folder to download a model into; set `HF_HOME`")?;
        Ok(Self { name: name.to_owned(), folder: cache.join(format!("models--{}", name.replace('/', "--"))) })
    }

    /// Where the files of the latest known commit are.
    pub(crate) fn snapshot(&self) -> PathBuf {
        let commit = fs::read_to_string(self.folder.join("refs/main")).ok().filter(|own| is_plain(own.trim()));
        self.folder.join("snapshots").join(commit.as_deref().unwrap_or("main").trim())
    }

    /// Saves a file, unless the hub has none of that name. It appears only once it is whole.
    pub(crate) fn download(&self, file: &str) -> Result<Option<PathBuf>> {
        let save = || -> Result<_> {
            let Some((body, commit)) = self.request(file)? else { return Ok(None) };
            let folder = commit.as_ref().map_or(self.snapshot(), |own| self.folder.join("snapshots").join(own));
            fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
            receive(body, file, &folder)?;
            if let Some(commit) = commit {
                fs::create_dir_all(self.folder.join("refs"))?;
                fs::write(self.folder.join("refs/main"), commit)?;
            }
            Ok(Some(folder.join(file)))
        };
        save().with_context(|| {
            format!("there is no folder `{}`, and `{file}` cannot be downloaded from the hub", self.name)
        })
    }

    /// A file's contents, and its commit if the hub says.
    fn request(&self, file: &str) -> Result<Option<(Body, Option<String>)>> {
        if variable("HF_HUB_OFFLINE")
            .is_some_and(|own| ["1", "on", "yes", "true"].contains(&own.to_lowercase().as_str()))
        {
            bail!("`HF_HUB_OFFLINE` is set");
        }
        // This fails only if an earlier download has done it.
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, which these files do not need")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // The commit comes with the first reply, so redirections are followed here.
        let config = Agent::config_builder().max_redirects(0).http_status_as_error(false);
        let agent =
            config.tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build()).build().new_agent();

        let hub = Url::parse(&format!(
            "{}/",
            variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()).trim_end_matches('/')
        ));
        let hub = hub.context("`HF_ENDPOINT` is not a URL")?;
        let (mut url, mut commit) = (hub.join(&format!("{}/resolve/main/{file}", self.name))?, None);
        for _ in 0..10 {
            let mut request = agent.get(url.as_str());
            if let Some(token) = token().filter(|_| url.origin() == hub.origin()) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let reply = patiently(std::iter::once_with(|| request.call())).next().expect("there is one");
            let reply = reply?.with_context(|| url.to_string())?;
            let header = |name| reply.headers().get(name).and_then(|own| own.to_str().ok());
            commit = commit.or(header("x-repo-commit").filter(|own| is_plain(own)).map(str::to_owned));
            match (reply.status().as_u16(), header("location")) {
                (200, _) => return Ok(Some((reply.into_body(), commit))),
                (300..=399, Some(location)) => url = url.join(location)?,
                (404, _) => return Ok(None),
                (401 | 403, _) => {
                    bail!("{url}: {}; check the name, and for a gated model, set `HF_TOKEN`", reply.status())
                }
                _ => bail!("{url}: {}", reply.status()),
            }
        }
        bail!("the hub redirects too often")
    }
}

/// Some items, each of which is an error if it is slow to come. The HTTP client can only limit a whole download's time.
fn patiently<T: Send + 'static>(
    mut items: impl Iterator<Item = T> + Send + 'static,
) -> impl Iterator<Item = Result<T>> {
    let ((sender, receiver), limit) = (mpsc::sync_channel(4), patience());
    thread::spawn(move || items.try_for_each(|item| sender.send(item)));
    std::iter::from_fn(move || match receiver.recv_timeout(limit) {
        Err(mpsc::RecvTimeoutError::Timeout) => {
            Some(Err(anyhow::anyhow!("timed out: the hub sent nothing for {limit:?}")))
        }
        item => item.ok().map(Ok),
    })
}

fn receive(body: Body, file: &str, folder: &Path) -> Result<()> {
    let style = ProgressStyle::with_template("{msg:18} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta}")?;
    let progress = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let progress = progress.with_style(style).with_message(file.to_owned()).with_finish(ProgressFinish::Abandon);
    let (mut reader, mut partial, mut shown) = (body.into_reader(), NamedTempFile::new_in(folder)?, None);
    let chunks = std::iter::from_fn(move || {
        let mut chunk = vec![0; 1 << 16];
        reader.read(&mut chunk).map(|len| (len > 0).then(|| chunk[..len].to_vec())).transpose()
    });
    for chunk in patiently(chunks) {
        let chunk = chunk??;
        partial.write_all(&chunk)?;
        progress.inc(chunk.len() as u64);
        // A log gets a line for each quarter.
        let quarters = 4 * progress.position() / progress.length().unwrap_or(u64::MAX).max(1);
        if progress.is_hidden() && shown.replace(quarters) != Some(quarters) {
            eprintln!("downloading {file}: {}%", 25 * quarters);
        }
    }
    partial.as_file().sync_all()?;
    partial.persist(folder.join(file))?;
    Ok(())
}
