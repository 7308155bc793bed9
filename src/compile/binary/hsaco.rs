//! AMD's code objects, which describe kernels in a MessagePack note.

use anyhow::{Context, Result, anyhow, ensure};
use object::read::elf::SectionHeader;
use object::{LittleEndian, Object, ObjectSymbol, elf};
use serde::Deserialize;

use super::{Class, Elf, Entry, LaunchBounds, Module, Slot, parse_elf};
use crate::model::{ImageKind, Requirements, Resources};

const NT_AMDGPU_METADATA: u32 = 32;
const MAX_NESTING: usize = 32;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.target")]
    target: Option<String>,
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".args", default)]
    args: Vec<Argument>,
    #[serde(rename = ".vgpr_count")]
    registers: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    private: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    shared: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_threads: Option<u32>,
    #[serde(rename = ".reqd_workgroup_size")]
    block: Option<[u32; 3]>,
    #[serde(rename = ".cluster_dims")]
    cluster: Option<[u32; 3]>,
    #[serde(rename = ".wavefront_size")]
    warp_size: u32,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
}

pub fn read(bytes: &[u8]) -> Result<Module> {
    ensure!(
        !bytes.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") && !bytes.starts_with(b"CCOB"),
        "it is an offload bundle; compile it with --no-gpu-bundle-output"
    );
    let file = parse_elf(bytes, elf::EM_AMDGPU)?;
    ensure!(
        file.elf_header().e_type.get(LittleEndian) == elf::ET_DYN,
        "it is not linked; link it with `ld.lld -shared` first"
    );
    let mut decoder = rmp_serde::Deserializer::from_read_ref(note(&file)?);
    decoder.set_max_depth(MAX_NESTING);
    let metadata = Metadata::deserialize(&mut decoder).context("its metadata is damaged")?;
    let triple = metadata.target.context("its code object version is older than 4")?;
    // Such as `amdgcn-amd-amdhsa--gfx90a:xnack-`. What precedes the processor varies.
    let processor = &triple[triple.rfind("gfx").unwrap_or(0)..];
    let target = processor.split(':').next().unwrap_or_default().parse();
    let variables = file
        .dynamic_symbols()
        .filter(|symbol| symbol.is_definition() && symbol.elf_symbol().st_type() == elf::STT_OBJECT)
        .filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), symbol.size())))
        .filter(|(name, _)| !name.ends_with(".kd") && !name.starts_with("__hip_cuid"));
    Ok(Module {
        kind: ImageKind::Hsaco,
        target: target.map_err(|cause: String| anyhow!(cause))?,
        entries: metadata.kernels.into_iter().map(entry).collect::<Result<_>>()?,
        variables: variables.collect(),
    })
}

/// Each feature has two bits of `e_flags`: unsupported, any, off or on.
pub fn read_target_features(bytes: &[u8]) -> Result<Requirements> {
    let flags = parse_elf(bytes, elf::EM_AMDGPU)?.elf_header().e_flags.get(LittleEndian);
    let get_setting = |shift: u32| (flags >> shift & 2 != 0).then_some(flags >> shift & 1 != 0);
    Ok(Requirements { xnack: get_setting(8), sramecc: get_setting(10), cuda_driver: 0 })
}

fn note<'a>(file: &Elf<'a>) -> Result<&'a [u8]> {
    for section in file.elf_section_table().iter() {
        for note in section.notes(LittleEndian, file.data())?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
                return Ok(note.desc());
            }
        }
    }
    Err(anyhow!("it has no kernel metadata"))
}

fn entry(kernel: Kernel) -> Result<Entry> {
    let (mut slots, mut end) = (Vec::new(), 0);
    for Argument { offset, size, kind } in kernel.args {
        ensure!(u64::from(offset) >= end, "the parameters of `{}` overlap", kernel.name);
        end = u64::from(offset) + u64::from(size);
        let class = match &*kind {
            "global_buffer" => Class::Pointer,
            "by_value" => Class::NoPointer,
            hidden if hidden.starts_with("hidden_") => continue,
            _ => Class::Unknown,
        };
        slots.push(Slot { offset, size, class });
    }
    Ok(Entry {
        name: kernel.name,
        slots,
        resources: Resources {
            registers: kernel.registers,
            spilled: kernel.private,
            static_shared: kernel.shared,
            ..Resources::default()
        },
        bounds: LaunchBounds {
            max_threads: kernel.max_threads,
            block: kernel.block,
            cluster: kernel.cluster,
            ..LaunchBounds::default()
        },
        warp_size: kernel.warp_size,
    })
}
