//! SHA-256 digests of content, and keys made from several parts.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::str::FromStr;

use serde::Serialize;
use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn of_stream(stream: impl Read) -> io::Result<Self> {
        let (mut stream, mut hasher) = (BufReader::with_capacity(128 << 10, stream), Sha256::new());
        while let piece @ [_, ..] = stream.fill_buf()? {
            hasher.update(piece);
            let length = piece.len();
            stream.consume(length);
        }
        Ok(Self(hasher.finalize().into()))
    }

    /// The first 16 hex digits, for symbol names and messages.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..8])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| format!("`{text}` is no SHA-256"))?;
        Ok(Self(bytes))
    }
}

/// Stores a type as the text that its `Display` and `FromStr` agree on.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(from)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}

serde_as_text!(Digest);

/// Builds a digest from parts, which stay distinct however they are split.
#[derive(Clone)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn new(purpose: &str) -> Self {
        Self(Sha256::new()).bytes(purpose)
    }

    #[must_use]
    pub fn bytes(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.update((part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    #[must_use]
    pub fn value(self, part: &(impl Serialize + ?Sized)) -> Self {
        self.bytes(rmp_serde::to_vec_named(part).expect("key parts are plain data"))
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}
