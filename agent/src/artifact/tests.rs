use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::PathBuf};

use berth_domain::spec::{Artifact, ArtifactMode};
use flate2::{Compression, write::GzEncoder};
use tar::EntryType;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

const SHA256_OF_HELLO: &str = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";

/// The folders `allocation/task` and `outside`.
struct Node(TempDir);

impl Node {
    fn new() -> Self {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let node = Self(TempDir::new().unwrap());
        fs::create_dir_all(node.task("")).unwrap();
        fs::create_dir(node.outside()).unwrap();
        node
    }

    fn task(&self, path: &str) -> PathBuf {
        self.0.path().join("allocation/task").join(path)
    }

    fn outside(&self) -> PathBuf {
        self.0.path().join("outside")
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.task(path)).unwrap()
    }

    async fn fetch(&self, name: &str, body: &[u8], artifact: Artifact) -> Result<(), String> {
        let head = format!("200 OK\r\nContent-Length: {}", body.len());
        self.fetch_answer(name, &head, body, artifact).await
    }

    async fn fetch_answer(&self, name: &str, head: &str, body: &[u8], artifact: Artifact) -> Result<(), String> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let source = format!("http://user:hunter2@{}/{name}", listener.local_addr().unwrap());
        let answer = [format!("HTTP/1.1 {head}\r\n\r\n").as_bytes(), body].concat();
        tokio::spawn(async move {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            while !lines.next_line().await.unwrap().unwrap().is_empty() {}
            lines.get_mut().write_all(&answer).await.unwrap();
        });
        let outcome =
            super::fetch(&Artifact { source, ..artifact }, &self.task(""), &self.0.path().join("allocation")).await;
        assert_eq!(fs::read_dir(self.outside()).unwrap().count(), 0);
        outcome
    }
}

/// Each entry is a name, a kind, and its content or where it leads.
fn tar(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, kind, text) in entries {
        let (mut header, content) = (tar::Header::new_gnu(), if kind.is_file() { text } else { "" });
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(if kind.is_file() { "" } else { text }).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(0o4750);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn zip(name: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"zipped").unwrap();
    archive.finish().unwrap().into_inner()
}

#[tokio::test]
async fn a_file_lands_under_its_own_name_or_the_one_given() {
    let node = Node::new();
    node.fetch("my%20tool?v=1", b"one", Artifact::default()).await.unwrap();
    let named = Artifact { mode: ArtifactMode::File, destination: "../alloc/b".into(), ..Artifact::default() };
    node.fetch("a.gz", &gzip(b"two"), named).await.unwrap();
    node.fetch("c.zip", b"three", Artifact { archive: Some("false".into()), ..Artifact::default() }).await.unwrap();
    assert_eq!(["local/my tool", "../alloc/b", "local/c.zip"].map(|path| node.read(path)), ["one", "two", "three"]);
}

#[tokio::test]
async fn a_wrong_checksum_leaves_nothing() {
    let node = Node::new();
    let artifact = Artifact { checksum: Some(format!("sha256:{SHA256_OF_HELLO}")), ..Artifact::default() };
    let error = node.fetch("a", b"jello", artifact.clone()).await.unwrap_err();
    assert!(error.contains(&format!("not {SHA256_OF_HELLO}")) && !node.task("local").exists(), "{error}");
    node.fetch("a", b"hello", artifact).await.unwrap();
}

#[tokio::test]
async fn a_failed_download_names_the_cause_and_no_secret() {
    let node = Node::new();
    let error = node.fetch_answer("a?key=hunter2", "404 Not Found", b"", Artifact::default()).await.unwrap_err();
    assert!(error.contains("404") && !error.contains("hunter2"), "{error}");
    node.fetch_answer("a", "200 OK\r\nContent-Length: 9", b"cut", Artifact::default()).await.unwrap_err();
    let huge = "200 OK\r\nContent-Length: 999000000000";
    assert!(node.fetch_answer("a", huge, b"", Artifact::default()).await.unwrap_err().contains("limit"));
    assert!(!node.task("local").exists());
}

#[tokio::test]
async fn archives_are_unpacked_with_their_links_and_without_setuid() {
    let node = Node::new();
    let archive = gzip(&tar(&[
        ("./", EntryType::Directory, ""),
        ("./lib/tool", EntryType::Regular, "program"),
        ("bin/soft", EntryType::Symlink, "../lib/tool"),
        ("bin/hard", EntryType::Link, "lib/tool"),
    ]));
    for _ in 0..2 {
        node.fetch("a.tar.gz", &archive, Artifact::default()).await.unwrap();
    }
    node.fetch("a.zip", &zip("doc/a"), Artifact::default()).await.unwrap();
    let paths = ["local/bin/soft", "local/bin/hard", "local/doc/a"];
    assert_eq!(paths.map(|path| node.read(path)), ["program", "program", "zipped"]);
    assert_eq!(node.task("local/lib/tool").metadata().unwrap().permissions().mode() & 0o7777, 0o750);
    node.fetch("cut.tgz", &archive[..archive.len() - 4], Artifact::default()).await.unwrap_err();
}

#[tokio::test]
async fn no_entry_leads_out_of_the_destination() {
    let node = Node::new();
    let outside = node.outside().to_string_lossy().into_owned();
    let absolute = format!("{outside}/a");
    for entries in [
        &[("../../../outside/a", EntryType::Regular, "x")][..],
        &[(&absolute, EntryType::Regular, "x")],
        &[("link", EntryType::Symlink, &outside), ("link/a", EntryType::Regular, "x")],
        &[("here", EntryType::Symlink, "."), ("up", EntryType::Symlink, "here/..")],
        &[("hard", EntryType::Link, "../secrets/key")],
    ] {
        let error = node.fetch("a.tar", &tar(entries), Artifact::default()).await.unwrap_err();
        assert!(error.contains("leads out"), "{error}");
    }
    let error = node.fetch("a.zip", &zip("../../../outside/a"), Artifact::default()).await.unwrap_err();
    assert!(error.contains("leads out"), "{error}");
}

#[tokio::test]
async fn a_link_that_a_task_left_is_not_followed() {
    let node = Node::new();
    std::os::unix::fs::symlink(node.outside(), node.task("local")).unwrap();
    assert!(node.fetch("a", b"x", Artifact::default()).await.unwrap_err().contains("a link"));
    std::os::unix::fs::symlink(node.outside().join("a"), node.task("a")).unwrap();
    node.fetch("a", b"x", Artifact { destination: "/".into(), ..Artifact::default() }).await.unwrap();
    let climbing = Artifact { destination: "../../outside".into(), ..Artifact::default() };
    assert!(node.fetch("a", b"x", climbing).await.unwrap_err().contains("leads out"));
}
