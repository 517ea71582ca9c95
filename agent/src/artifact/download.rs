//! One HTTP download, and its checksum.

use std::{fs::File, io, time::Duration};

use berth_domain::spec::Artifact;
use reqwest::{Client, Url};
use sha2::digest::DynDigest;
use tokio::io::AsyncWriteExt;

use crate::linux::first_cause;

const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(30 * 60);

pub(super) async fn download(url: &Url, artifact: &Artifact, file: File, mut room: u64) -> io::Result<File> {
    let mut checksum = artifact.checksum.as_deref().map(Checksum::parse).transpose()?;
    let client = Client::builder()
        .user_agent(concat!("berth/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .connect_timeout(LONGEST_SILENCE)
        .read_timeout(LONGEST_SILENCE)
        .timeout(LONGEST_DOWNLOAD)
        .build()
        .map_err(explain)?;
    let request =
        artifact.headers.iter().fold(client.get(url.clone()), |request, (name, value)| request.header(name, value));
    let mut response = request.send().await.map_err(explain)?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("the server answered {}", response.status())));
    } else if response.content_length().is_some_and(|length| length > room) {
        return Err(super::folder::no_room());
    }
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = response.chunk().await.map_err(explain)? {
        room = room.checked_sub(chunk.len() as u64).ok_or_else(super::folder::no_room)?;
        checksum.iter_mut().for_each(|checksum| checksum.hasher.update(&chunk));
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    checksum.map_or(Ok(()), Checksum::verify)?;
    Ok(file.into_std().await)
}

/// The first cause says the most, and unlike the others it does not quote the URL.
fn explain(error: reqwest::Error) -> io::Error {
    io::Error::other(first_cause(&error.without_url()))
}

struct Checksum {
    expected: String,
    hasher: Box<dyn DynDigest + Send>,
}

impl Checksum {
    fn parse(text: &str) -> io::Result<Self> {
        let (kind, digits) = text.split_once(':').unwrap_or(("", text));
        let hasher: Box<dyn DynDigest + Send> = match (kind, digits.len()) {
            ("md5" | "", 32) => Box::new(md5::Md5::default()),
            ("sha1" | "", 40) => Box::new(sha1::Sha1::default()),
            ("sha256" | "", 64) => Box::new(sha2::Sha256::default()),
            ("sha512" | "", 128) => Box::new(sha2::Sha512::default()),
            _ => return Err(io::Error::other("its checksum is not md5:, sha1:, sha256: or sha512: and its digits")),
        };
        Ok(Self { expected: digits.to_ascii_lowercase(), hasher })
    }

    fn verify(self) -> io::Result<()> {
        match hex::encode(self.hasher.finalize()) {
            found if found == self.expected => Ok(()),
            found => Err(io::Error::other(format!("its checksum is {found}, not {}", self.expected))),
        }
    }
}
