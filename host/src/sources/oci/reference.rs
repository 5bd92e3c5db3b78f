//! `oci://REGISTRY/REPOSITORY[:TAG][@DIGEST]`

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use http::uri::Authority;
use podferry_engine::client::bare_host;

pub const SCHEME: &str = "oci://";

#[derive(Clone, Debug)]
pub struct Reference {
    pub(super) registry: Authority,
    pub(super) repository: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<String>,
}

impl Reference {
    /// What to ask the registry for. A digest wins over a tag.
    pub(super) fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }

    pub(super) fn pinned(&self, digest: String) -> Self {
        Self { tag: None, digest: Some(digest), ..self.clone() }
    }

    /// As with Docker, a registry on this machine is spoken to without TLS.
    pub(super) fn is_local(&self) -> bool {
        let host = bare_host(self.registry.host());
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

impl FromStr for Reference {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let form = "write oci://REGISTRY/NAME:TAG or oci://REGISTRY/NAME@sha256:DIGEST";
        let (registry, rest) = text.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/')).context(form)?;
        let (rest, digest) = split(rest, '@');
        let (repository, tag) = split(rest, ':');
        let is_word = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        ensure!(!registry.contains('@'), "credentials come from docker login, and not from the name");
        ensure!(repository.split('/').chain(tag.as_deref()).all(is_word), form);
        ensure!(!repository.contains(|c: char| c.is_ascii_uppercase()), "a repository's name must be in lower case");
        ensure!(digest.as_deref().is_none_or(is_digest), "a digest is sha256: and 64 hexadecimal digits");
        Ok(Self { registry: registry.parse().ok().context(form)?, repository: repository.to_owned(), tag, digest })
    }
}

fn split(text: &str, separator: char) -> (&str, Option<String>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail.to_owned())))
}

pub(super) fn is_digest(text: &str) -> bool {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    text.strip_prefix("sha256:").is_some_and(|digits| digits.len() == 64 && digits.bytes().all(is_digit))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_wins_over_a_tag_and_only_loopback_is_local() {
        let digest = format!("sha256:{}", "a".repeat(64));
        let text = format!("oci://localhost.example:5000/a/b:1.0@{digest}");
        let reference: Reference = text.parse().unwrap();
        assert_eq!((reference.version(), reference.to_string(), reference.is_local()), (&*digest, text, false));
        assert!("oci://[::1]:5000/a".parse::<Reference>().unwrap().is_local());
    }

    #[test]
    fn what_could_leave_its_url_path_is_no_reference() {
        for text in ["a/b", "oci://a", "oci:///b", "oci://a/../b", "oci://a/b?c", "oci://a/b:", "oci://a/b@sha256:0"] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }
}
