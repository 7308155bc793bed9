//! Embeds a bundle's images, and the tables that [`crate::bundle::linkage`] describes.

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;

use super::arch::Placement;
use super::elf::{Definition, Object, Reference, SectionId, Visibility};
use super::{Arch, DEFAULT_ALIGN, Options, frames};
use crate::bundle::linkage::{IMAGE_ENTRY_SIZE, Linkage};
use crate::bundle::{Bundle, Index, Kernel};
use crate::files::Bytes;
use crate::model::{Image, ImageKind, Target};
use crate::process::Jobs;

/// Images that the same kernels use. They share a section, which stays as long as one of those does.
struct Group<'a> {
    section: SectionId,
    /// Sorted by target, since a program loads those of one.
    images: Vec<(&'a Target, Image)>,
}

/// Where an image is, as its table entry says it.
struct Stored {
    frame: Reference,
    size: usize,
    unpacked_size: u64,
    offset_in_frame: u64,
}

pub fn embed_bundle(bundle: &Bundle, options: &Options, out: &mut impl Write) -> Result<()> {
    let linkage = Linkage::of(&bundle.index);
    let mut object = Object::new(options.arch);
    let groups = group(&bundle.index, &mut object);
    let mut images = groups.iter().flat_map(|group| &group.images);
    images.try_for_each(|&(_, image)| check_size(bundle, image))?;
    let store = if options.compress { store_compressed } else { store_as_they_are };
    let stored = store(bundle, options, &groups, &mut object)?;
    for kernel in bundle.index.kernels() {
        add_table(&mut object, linkage.image_table(&kernel), &kernel, &stored);
    }
    let unpacker = add_hidden(&mut object, Placement::Relocated, linkage.unpacker(), vec![0; 8]);
    if options.compress {
        let name = "ZSTD_decompress".to_owned();
        let function = object.add_symbol(name, Visibility::Exported, Definition::Elsewhere);
        object.add_reference(unpacker, 0, Reference::AddressOf(function));
    }
    object.write(out)
}

fn group<'a>(index: &'a Index, object: &mut Object) -> Vec<Group<'a>> {
    let mut users: IndexMap<Image, (&Target, Vec<&str>)> = IndexMap::new();
    for function in &index.functions {
        for variant in &function.variants {
            let (_, kernels) = users.entry(variant.image).or_insert((&variant.target, Vec::new()));
            if kernels.last() != Some(&function.kernel.as_str()) {
                kernels.push(&function.kernel);
            }
        }
    }
    let mut groups: IndexMap<&[&str], Group> = IndexMap::new();
    for (image, (target, kernels)) in &users {
        let new = || {
            let label = format!("kiln.{}.{}", index.name, kernels[0]);
            Group { section: object.add_section(Placement::Far, &label), images: Vec::new() }
        };
        groups.entry(kernels).or_insert_with(new).images.push((target, *image));
    }
    groups.values_mut().for_each(|group| group.images.sort_by_key(|&(target, _)| target));
    groups.into_values().collect()
}

fn store_as_they_are<'a>(
    bundle: &'a Bundle,
    options: &Options,
    groups: &[Group],
    object: &mut Object<'a>,
) -> Result<HashMap<Image, Stored>> {
    let (arch, align) = (options.arch, options.align.max(DEFAULT_ALIGN));
    let mut stored = HashMap::new();
    for group in groups {
        for &(_, image) in &group.images {
            let size = usize::try_from(image.size)? + 1;
            let offset =
                object.append(group.section, align, size, move || read(bundle, image, arch));
            let frame = Reference::DistanceTo(group.section, offset);
            stored.insert(image, Stored { frame, size, unpacked_size: 0, offset_in_frame: 0 });
        }
    }
    Ok(stored)
}

fn store_compressed<'a>(
    bundle: &'a Bundle,
    options: &Options,
    groups: &[Group],
    object: &mut Object<'a>,
) -> Result<HashMap<Image, Stored>> {
    let mut frames = Vec::new();
    for group in groups {
        for related in group.images.chunk_by(|a, b| a.0 == b.0) {
            let cut = frames::cut(related.iter().map(|&(_, image)| image));
            frames.extend(cut.into_iter().map(|frame| (group.section, frame)));
        }
    }
    let packed = Jobs::new(options.jobs)?
        .map(&frames, |(_, frame)| frame.compress(|image| read(bundle, image, options.arch)))?;
    let mut stored = HashMap::new();
    for ((section, frame), packed) in frames.into_iter().zip(packed) {
        let (size, unpacked_size) = (packed.len(), frame.unpacked_size);
        let start = Reference::DistanceTo(section, object.append_bytes(section, 1, packed));
        for (image, offset_in_frame) in frame.images {
            stored.insert(image, Stored { frame: start, size, unpacked_size, offset_in_frame });
        }
    }
    Ok(stored)
}

fn read(bundle: &Bundle, image: Image, arch: Arch) -> Result<Bytes> {
    let bytes = bundle.read(image.sha256)?;
    if image.kind == ImageKind::So {
        let found = Arch::of_object(&bytes)?;
        ensure!(
            found == arch,
            "the CPU kernels of `{}` are compiled for {found}, not {arch}; give --arch {found}, or \
             compile them with a toolchain whose `cc` is for {arch}",
            bundle.index.name
        );
    }
    Ok(bytes)
}

/// The layout rests on the sizes in the index.
fn check_size(bundle: &Bundle, image: Image) -> Result<()> {
    let size = bundle.blobs.get(&image.sha256).and_then(|blob| blob.size().ok());
    if size != Some(image.size) {
        bundle.read(image.sha256)?;
        bail!("the index has the wrong size for {}; compile the bundle again", image.sha256);
    }
    Ok(())
}

/// The table stays near the code, however far its images are.
fn add_table(object: &mut Object, name: String, kernel: &Kernel, stored: &HashMap<Image, Stored>) {
    let images = kernel.images();
    let entry = |image: &Image| {
        let place = &stored[image];
        [0, place.size as u64, place.unpacked_size, place.offset_in_frame, image.size]
    };
    let table = images.iter().flat_map(entry).flat_map(u64::to_le_bytes).collect();
    let section = add_hidden(object, Placement::Near, name, table);
    for (number, image) in images.iter().enumerate() {
        object.add_reference(section, number * IMAGE_ENTRY_SIZE, stored[image].frame);
    }
}

fn add_hidden(
    object: &mut Object,
    placement: Placement,
    name: String,
    bytes: Vec<u8>,
) -> SectionId {
    let (section, size) = (object.add_section(placement, &name), bytes.len());
    let offset = object.append_bytes(section, 8, bytes);
    object.add_symbol(name, Visibility::Hidden, Definition::Data { section, offset, size });
    section
}
