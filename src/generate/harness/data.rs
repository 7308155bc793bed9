//! The contents of test buffers, each kept once.

use std::collections::HashMap;
use std::sync::Arc;

use crate::cases::{self, Cases, Check, element};
use crate::digest::{Digest, Hasher};
use crate::files::{Blob, Tree};
use crate::model::Scalar;

/// Random data repeats after this many elements, so that a large input costs no disk. It is a
/// prime: no plausible indexing fault lands a whole number of periods away.
const PERIOD: usize = 1_048_573;

#[derive(Default)]
pub struct Data {
    contents: HashMap<Digest, Arc<Vec<u8>>>,
    random: HashMap<(u64, Scalar, usize), Digest>,
}

impl Data {
    pub fn add(&mut self, bytes: impl Into<Arc<Vec<u8>>>) -> Digest {
        let bytes = bytes.into();
        let digest = Digest::of(&*bytes);
        self.contents.insert(digest, bytes);
        digest
    }

    /// Content that [`Self::add`] took.
    pub fn get(&self, digest: Digest) -> &[u8] {
        &self.contents[&digest]
    }

    pub fn blob(&self, digest: Digest) -> Blob {
        Blob::Memory(self.contents[&digest].clone())
    }

    /// Data that depends only on these arguments, and not on any library's generator.
    pub fn add_random(&mut self, name: &str, scalar: Scalar, count: usize) -> Digest {
        let hash = Hasher::new("seed").bytes(name).finish().0;
        let seed = hash[..8].iter().fold(0, |seed, &byte| seed << 8 | u64::from(byte));
        let key = (seed, scalar, count.clamp(1, PERIOD));
        if let Some(&digest) = self.random.get(&key) {
            return digest;
        }
        let digest = self.add(random_elements(seed, scalar, key.2));
        self.random.insert(key, digest);
        digest
    }

    pub fn used_by(&self, cases: &Cases) -> Tree {
        let mut tree = Tree::default();
        for (_, buffer) in cases.cases.iter().flat_map(|case| case.buffers()) {
            let expected = match buffer.check {
                Check::Expected { data, .. } => [Some(data), None],
                Check::Filled { data, mask, .. } => [Some(data), mask],
                _ => [None, None],
            };
            for digest in expected.into_iter().flatten().chain([buffer.initial]) {
                tree.add(cases::data_file(digest), self.blob(digest));
            }
        }
        tree
    }
}

fn random_elements(seed: u64, scalar: Scalar, count: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(count * element::size(scalar));
    let words = (1..=count as u64).map(|step| split_mix(seed, step));
    match scalar.range() {
        None => words.for_each(|word| element::push_float(scalar, bell_curve(word), &mut bytes)),
        Some(range) => {
            // Bytes are often packed fields, so they take every value. Wider integers stay small,
            // so that their sums and products do not overflow.
            let limit = if scalar.size() == 1 { 255 } else { 100 };
            let (least, most) = ((*range.start()).max(-limit), (*range.end()).min(limit));
            let values = words.map(|word| least + ((i128::from(word) * (most - least + 1)) >> 64));
            values.for_each(|value| element::push_integer(scalar, value, &mut bytes));
        }
    }
    bytes
}

/// The SplitMix64 generator's output after `step` steps.
fn split_mix(seed: u64, step: u64) -> u64 {
    let state = seed.wrapping_add(step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

/// A sum of three uniform values: mean 0, variance 1, and no call to a platform's `log` or `cos`.
fn bell_curve(word: u64) -> f64 {
    let uniform = |bits: u64| bits as f64 / u64::MAX as f64;
    2.0 * (uniform(word) + uniform(word.rotate_left(21)) + uniform(word.rotate_left(42))) - 3.0
}
