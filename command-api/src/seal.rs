//! Sealing secrets with a key that is kept outside the log.

use base64::{Engine, engine::general_purpose::STANDARD};
use berth_domain::{Hash, Refusal, access::Variable, spec::Variables};
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};

use crate::random_bytes;

const NONCE_BYTES: usize = 24;

pub(crate) struct SealKey {
    cipher: XChaCha20Poly1305,
    digest_key: [u8; 32],
}

impl SealKey {
    pub(crate) fn new(secret: &str) -> Self {
        let cipher = XChaCha20Poly1305::new(&blake3::derive_key("berth seal 1", secret.as_bytes()).into());
        Self { cipher, digest_key: blake3::derive_key("berth digest 1", secret.as_bytes()) }
    }

    /// What is sealed for one `purpose` cannot be opened for another.
    pub(crate) fn seal(&self, purpose: &str, plain: &[u8]) -> String {
        let nonce = random_bytes::<NONCE_BYTES>();
        let sealed = self.cipher.encrypt(&nonce.into(), Payload { msg: plain, aad: purpose.as_bytes() });
        STANDARD.encode([&nonce[..], &sealed.expect("a body is far below the cipher's limit")].concat())
    }

    pub(crate) fn open(&self, purpose: &str, sealed: &str) -> Result<Vec<u8>, Refusal> {
        let opened = STANDARD.decode(sealed).ok().and_then(|bytes| {
            let (nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>()?;
            self.cipher.decrypt(&(*nonce).into(), Payload { msg: sealed, aad: purpose.as_bytes() }).ok()
        });
        opened.ok_or_else(|| {
            let detail =
                format!("{purpose} was sealed with another key; give this server that one with --seal-key-file");
            Refusal::conflict("wrong_seal_key", detail)
        })
    }

    pub(crate) fn seal_items(&self, name: &str, items: &Variables) -> String {
        self.seal(&format!("variable {name}"), &serde_json::to_vec(items).expect("a map of strings is JSON"))
    }

    pub(crate) fn open_items(&self, variable: &Variable) -> Result<Variables, Refusal> {
        let plain = self.open(&format!("variable {}", variable.name), &variable.sealed)?;
        Ok(serde_json::from_slice(&plain).expect("only a map of strings is sealed as a variable"))
    }

    /// Without the key, a guess at the bytes cannot be checked against it.
    pub(crate) fn digest(&self, bytes: &[u8]) -> Hash {
        Hash(blake3::keyed_hash(&self.digest_key, bytes).into())
    }
}
