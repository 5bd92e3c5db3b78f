//! Where snapshots are kept: on this machine, or in an S3-compatible store.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use jiff::Timestamp;
use jiff::civil::DateTime;
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::path::Path as ObjectPath;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;

const TIME: &str = "%Y%m%dT%H%M%SZ";
const EXTENSION: &str = ".snapshot";

/// One snapshot, or a folder of them.
#[derive(Clone)]
pub enum Location {
    Local(PathBuf),
    /// The path is empty or ends in a slash for a folder.
    S3 {
        bucket: String,
        path: String,
    },
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once("://") {
            None => Ok(Self::Local(text.into())),
            Some(("s3", rest)) => {
                let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
                ensure!(!bucket.is_empty(), "write it as s3://BUCKET/PATH");
                ObjectPath::parse(path)?;
                Ok(Self::S3 { bucket: bucket.to_owned(), path: path.to_owned() })
            }
            Some((scheme, _)) => bail!("{scheme}:// is not known; name a file, a folder or s3://BUCKET/PATH"),
        }
    }

    pub fn is_folder(&self) -> bool {
        match self {
            Self::Local(path) => path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/"),
            Self::S3 { path, .. } => path.is_empty() || path.ends_with('/'),
        }
    }

    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::S3 { bucket, path } => Self::S3 { bucket: bucket.clone(), path: format!("{path}{name}") },
        }
    }

    /// The names in a folder.
    pub async fn list(&self) -> Result<Vec<String>> {
        let names = async {
            anyhow::Ok(match self {
                Self::Local(path) if !path.exists() => Vec::new(),
                Self::Local(path) => fs::read_dir(path)?
                    .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                    .collect::<io::Result<_>>()?,
                Self::S3 { bucket, path } => {
                    let listed = store(bucket)?.list_with_delimiter(Some(&ObjectPath::parse(path)?)).await?;
                    listed.objects.iter().filter_map(|object| object.location.filename()).map(str::to_owned).collect()
                }
            })
        };
        names.await.with_context(|| format!("cannot list {self}"))
    }

    pub async fn read(&self) -> Result<File> {
        let read = async {
            let mut file = tempfile::tempfile()?;
            match self {
                // A copy, as it may be a pipe.
                Self::Local(path) => drop(io::copy(&mut File::open(path)?, &mut file)?),
                Self::S3 { bucket, path } => {
                    let mut parts = store(bucket)?.get(&ObjectPath::parse(path)?).await?.into_stream();
                    while let Some(part) = parts.try_next().await? {
                        file.write_all(&part)?;
                    }
                }
            }
            file.rewind()?;
            anyhow::Ok(file)
        };
        read.await.with_context(|| format!("cannot read {self}"))
    }

    /// It appears whole or not at all, and a file is for its owner alone.
    pub async fn write(&self, mut content: File) -> Result<()> {
        let write = async {
            match self {
                Self::Local(path) => {
                    ensure!(!path.exists() || path.is_file(), "it is not a file");
                    let folder = path.parent().unwrap_or(Path::new(""));
                    fs::create_dir_all(folder)?;
                    let mut file = tempfile::NamedTempFile::new_in(folder)?;
                    io::copy(&mut content, &mut file)?;
                    file.as_file().sync_all()?;
                    file.persist(path)?;
                }
                Self::S3 { bucket, path } => {
                    let mut upload = BufWriter::new(store(bucket)?, ObjectPath::parse(path)?).with_max_concurrency(2);
                    if let Err(error) = tokio::io::copy(&mut tokio::fs::File::from_std(content), &mut upload).await {
                        let _ = upload.abort().await;
                        return Err(error.into());
                    }
                    upload.shutdown().await?;
                }
            }
            anyhow::Ok(())
        };
        write.await.with_context(|| format!("cannot write {self}"))
    }

    pub async fn delete(&self) -> Result<()> {
        let delete = async {
            match self {
                Self::Local(path) => anyhow::Ok(fs::remove_file(path)?),
                Self::S3 { bucket, path } => Ok(store(bucket)?.delete(&ObjectPath::parse(path)?).await?),
            }
        };
        delete.await.with_context(|| format!("cannot delete {self}"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3 { bucket, path } => write!(f, "s3://{bucket}/{path}"),
        }
    }
}

/// The endpoint, the region and the credentials come from the usual `AWS_` variables.
fn store(bucket: &str) -> Result<Arc<dyn ObjectStore>> {
    podferry_engine::serving::install_crypto();
    let retry = RetryConfig { max_retries: 4, ..RetryConfig::default() };
    // An endpoint is plain HTTP only where the admin has written it so.
    Ok(Arc::new(AmazonS3Builder::from_env().with_bucket_name(bucket).with_allow_http(true).with_retry(retry).build()?))
}

/// The names of one tenant's snapshots in a folder, which other tenants and other files may share.
///
/// Each has its cluster too, so that an empty tenant in the place of a lost one pushes out none of that one's.
pub struct Series(String);

impl Series {
    /// Neither name can have an underscore, so no series is the start of another.
    pub fn new(namespace: &str, release: &str) -> Self {
        Self(format!("{namespace}_{release}_"))
    }

    pub fn name(&self, time: Timestamp, cluster: &str) -> String {
        format!("{}{}_{cluster}{EXTENSION}", self.0, time.strftime(TIME))
    }

    /// Those of `names` that are of this series, the newest first, each after its cluster.
    pub fn among(&self, names: Vec<String>) -> Vec<(String, String)> {
        let parts = |name: &str| {
            let (time, cluster) = name.strip_prefix(&self.0)?.strip_suffix(EXTENSION)?.split_once('_')?;
            Some((DateTime::strptime(TIME, time).ok()?, cluster.to_owned()))
        };
        let mut own: Vec<_> = names.into_iter().filter_map(|name| Some((parts(&name)?, name))).collect();
        own.sort();
        own.into_iter().rev().map(|((_, cluster), name)| (cluster, name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_has_only_its_own_tenants_snapshots_and_the_newest_first() {
        let (series, at) = (Series::new("team", "blue"), |seconds| Timestamp::from_second(seconds).unwrap());
        let names = vec![
            series.name(at(5), "a"),
            series.name(at(86_400), "b"),
            Series::new("team", "blue-2").name(at(9), "a"),
            Series::new("other", "blue").name(at(9), "a"),
            "team_blue_before-the-upgrade.snapshot".to_owned(),
            format!("{}.copy", series.name(at(7), "a")),
        ];
        let expected = [("b", "team_blue_19700102T000000Z_b.snapshot"), ("a", "team_blue_19700101T000005Z_a.snapshot")];
        assert_eq!(series.among(names), expected.map(|(cluster, name)| (cluster.to_owned(), name.to_owned())));
    }
}
