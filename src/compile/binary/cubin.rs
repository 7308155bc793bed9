//! NVIDIA's ELF files, which describe kernels in lists of attributes.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, elf};

use super::{Class, Elf, Entry, Module, Slot, parse_elf};
use crate::model::{CudaFeatures, ImageKind, Resources, Target};

const EM_CUDA: u16 = 190;
const STO_CUDA_ENTRY: u8 = 0x10;
const STT_CUDA_OBJECT: u8 = 13;
const EIFMT_SVAL: u8 = 4;

const EIATTR_MAX_THREADS: u8 = 0x05;
const EIATTR_REQNTID: u8 = 0x10;
const EIATTR_MIN_STACK_SIZE: u8 = 0x12;
const EIATTR_KPARAM_INFO: u8 = 0x17;
const EIATTR_CBANK_PARAM_SIZE: u8 = 0x19;
const EIATTR_REGCOUNT: u8 = 0x2f;
const EIATTR_CUDA_API_VERSION: u8 = 0x37;
const EIATTR_CTA_PER_CLUSTER: u8 = 0x3d;
const EIATTR_EXPLICIT_CLUSTER: u8 = 0x3e;
const EIATTR_MAX_CLUSTER_RANK: u8 = 0x3f;
const EIATTR_KPARAM_INFO_V2: u8 = 0x45;
const EIATTR_BLOCKS_ARE_CLUSTERS: u8 = 0x5b;
const EICOMPAT_ACCELERATOR_TARGET: u8 = 0x09;

/// From sm_90, a kernel's shared section starts with this much for the driver.
const RESERVED_SHARED: u32 = 1024;

type Sections<'a, 'file> =
    HashMap<&'a str, object::read::elf::ElfSection64<'a, 'file, LittleEndian>>;

pub fn read(bytes: &[u8]) -> Result<Module> {
    let file = parse_elf(bytes, EM_CUDA)?;
    ensure!(
        file.elf_header().e_type.get(LittleEndian) == elf::ET_EXEC,
        "it is relocatable device code; link it with nvlink first"
    );
    let sections = index_sections(&file);
    let (capability, features) = architecture(&file, &sections)?;
    let by_symbol: HashMap<(u8, usize), u32> = attributes(&sections, ".nv.info")?
        .into_iter()
        .filter_map(|(id, value)| words(value).map(|[symbol, n]| ((id, symbol as usize), n)))
        .collect();
    let (mut entries, mut variables) = (Vec::new(), BTreeMap::new());
    for symbol in file.symbols().filter(|symbol| !symbol.is_undefined()) {
        let (name, raw) = (symbol.name()?, symbol.elf_symbol());
        if raw.st_type() == elf::STT_FUNC && raw.st_other & STO_CUDA_ENTRY != 0 {
            let of_symbol = |id| by_symbol.get(&(id, symbol.index().0)).copied().unwrap_or(0);
            let shared = sections.get(&*format!(".nv.shared.{name}")).map_or(0, |it| it.size());
            let shared = u32::try_from(shared)?;
            let reserved = if capability >= 90 { RESERVED_SHARED } else { 0 };
            let resources = Resources {
                registers: of_symbol(EIATTR_REGCOUNT),
                // All ones stands for recursion, whose depth is unknown.
                spilled: Some(of_symbol(EIATTR_MIN_STACK_SIZE)).filter(|&n| n != !0).unwrap_or(0),
                static_shared: shared.checked_sub(reserved).unwrap_or(shared),
                ..Resources::default()
            };
            let entry = entry(&sections, name).with_context(|| format!("in kernel `{name}`"))?;
            entries.push(Entry { resources, ..entry });
        } else if [elf::STT_OBJECT, STT_CUDA_OBJECT].contains(&raw.st_type()) {
            variables.insert(name.to_owned(), symbol.size());
        }
    }
    let target = Target::Cuda { capability, features };
    Ok(Module { kind: ImageKind::Cubin, target, entries, variables })
}

/// A cubin loads under every driver of its toolkit's major version.
pub fn read_minimum_driver(bytes: &[u8]) -> Result<u32> {
    let file = parse_elf(bytes, EM_CUDA)?;
    let sections = index_sections(&file);
    let mut minimum = 0;
    for name in sections.keys().filter(|name| name.starts_with(".nv.info")) {
        for (id, value) in attributes(&sections, name)? {
            minimum = minimum.max(match (id, words(value)) {
                // 128 stands for CUDA 12.8.
                (EIATTR_CUDA_API_VERSION, Some([version])) => (version / 10).saturating_mul(1000),
                // Parameters of over 4 KiB came with CUDA 12.1.
                (EIATTR_KPARAM_INFO_V2, _) => 12010,
                _ => 0,
            });
        }
    }
    Ok(minimum)
}

fn index_sections<'a, 'file>(file: &'file Elf<'a>) -> Sections<'a, 'file> {
    file.sections().filter_map(|section| Some((section.name().ok()?, section))).collect()
}

/// An `f` target reads as its baseline, which runs on the same devices.
fn architecture(file: &Elf, sections: &Sections) -> Result<(u32, CudaFeatures)> {
    let flags = file.elf_header().e_flags.get(LittleEndian);
    let (capability, exact) = match file.elf_header().e_ident.abi_version {
        7 => (flags & 0xff, flags & 0x800 != 0),
        // CUDA 12 marks an `a` target in the flags, and CUDA 13 in a section.
        8 => {
            let marked = |&(id, value): &(u8, &[u8])| {
                id == EICOMPAT_ACCELERATOR_TARGET && value.first() == Some(&1)
            };
            let exact = flags & 8 != 0 || attributes(sections, ".nv.compat")?.iter().any(marked);
            (flags >> 8 & 0xff, exact)
        }
        other => bail!("its ELF ABI version is {other}, and only 7 and 8 are known"),
    };
    Ok((capability, if exact { CudaFeatures::Exact } else { CudaFeatures::Baseline }))
}

fn entry(sections: &Sections, name: &str) -> Result<Entry> {
    let table = format!(".nv.info.{name}");
    ensure!(sections.contains_key(&*table), "it has no attributes");
    let mut entry = Entry { name: name.to_owned(), warp_size: 32, ..Entry::default() };
    let (mut slots, mut total) = (BTreeMap::new(), 0);
    for (id, value) in attributes(sections, &table)? {
        match id {
            EIATTR_KPARAM_INFO | EIATTR_KPARAM_INFO_V2 => {
                let [_, place, packed] = words(value).context("a parameter is cut short")?;
                let size = if id == EIATTR_KPARAM_INFO { packed >> 18 } else { packed & 0xffff };
                let slot = Slot { offset: place >> 16, size, class: Class::Unknown };
                slots.insert(place & 0xffff, slot);
            }
            EIATTR_CBANK_PARAM_SIZE => {
                total = value.first_chunk().map_or(0, |&size| u16::from_le_bytes(size).into());
            }
            EIATTR_MAX_THREADS => {
                let product = |sizes: [u32; 3]| sizes.into_iter().fold(1, u32::saturating_mul);
                entry.bounds.max_threads = words(value).map(product);
            }
            EIATTR_REQNTID => entry.bounds.block = words(value),
            EIATTR_CTA_PER_CLUSTER => entry.bounds.cluster = words(value),
            EIATTR_EXPLICIT_CLUSTER => entry.bounds.requires_cluster = true,
            EIATTR_MAX_CLUSTER_RANK => {
                entry.bounds.max_cluster_size = words(value).map(|[size]| size);
            }
            EIATTR_BLOCKS_ARE_CLUSTERS => entry.bounds.blocks_are_clusters = true,
            _ => {}
        }
    }
    let mut end = 0;
    for (expected, (ordinal, slot)) in (0..).zip(slots) {
        ensure!(ordinal == expected && slot.offset >= end, "parameter {expected} is damaged");
        end = slot.offset + slot.size;
        entry.slots.push(slot);
    }
    ensure!(end == total, "its parameters take {end} bytes, but it declares {total}");
    Ok(entry)
}

/// Each attribute is a format, an id and 16 bits: the value, or the size of the one that follows.
fn attributes<'a>(sections: &Sections<'a, '_>, name: &str) -> Result<Vec<(u8, &'a [u8])>> {
    let mut rest = sections.get(name).map(ObjectSection::data).transpose()?.unwrap_or_default();
    let mut attributes = Vec::new();
    while !rest.is_empty() {
        let cut_short = || format!("section {name} is cut short");
        let (head, tail) = rest.split_first_chunk::<4>().with_context(cut_short)?;
        let (value, tail) = if head[0] == EIFMT_SVAL {
            let size = u16::from_le_bytes([head[2], head[3]]);
            tail.split_at_checked(size.into()).with_context(cut_short)?
        } else {
            (&head[2..], tail)
        };
        attributes.push((head[1], value));
        rest = tail;
    }
    Ok(attributes)
}

fn words<const N: usize>(bytes: &[u8]) -> Option<[u32; N]> {
    Some(bytes.as_chunks().0.first_chunk::<N>()?.map(u32::from_le_bytes))
}
