//! Compresses related images together, in frames small enough to unpack on first use.

use anyhow::Result;
use zstd::bulk::Compressor;

use crate::model::Image;

/// A launch unpacks one whole frame, so this bounds its delay. A larger image has a frame to itself.
const MAX_FRAME_SIZE: u64 = 256 << 10;
/// On cubins, higher levels take up to three times as long to save under 2%.
const LEVEL: i32 = 15;
const IMAGE_ALIGN: u64 = 16;

#[derive(Default)]
pub struct Frame {
    /// Each with its offset.
    pub images: Vec<(Image, u64)>,
    pub unpacked_size: u64,
}

/// Cuts a run of related images into frames, keeping neighbours together.
pub fn cut(images: impl IntoIterator<Item = Image>) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut frame = Frame::default();
    for image in images {
        if !frame.images.is_empty() && frame.unpacked_size + image.size >= MAX_FRAME_SIZE {
            frames.push(std::mem::take(&mut frame));
        }
        frame.images.push((image, frame.unpacked_size));
        frame.unpacked_size += (image.size + 1).next_multiple_of(IMAGE_ALIGN);
    }
    frames.push(frame);
    frames
}

impl Frame {
    pub fn compress<B: std::ops::Deref<Target = [u8]>>(
        &self,
        read: impl Fn(Image) -> Result<B>,
    ) -> Result<Vec<u8>> {
        let mut unpacked = Vec::new();
        for &(image, offset) in &self.images {
            unpacked.resize(offset.try_into()?, 0);
            unpacked.extend_from_slice(&read(image)?);
        }
        unpacked.resize(self.unpacked_size.try_into()?, 0);
        let mut packed = Compressor::new(LEVEL)?.compress(&unpacked)?;
        packed.shrink_to_fit();
        Ok(packed)
    }
}
