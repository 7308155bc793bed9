//! The machines that objects are written for, and what their linkers expect of a section.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use object::elf::{self, SHF_ALLOC, SHF_WRITE, SHT_NOTE, SHT_PROGBITS};
use object::{Architecture, Object};

const SHF_X86_64_LARGE: u32 = 0x1000_0000;
const HUGE_OBJECT: usize = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    pub(super) fn choose<T>(self, x86_64: T, aarch64: T) -> T {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }

    pub(super) fn machine(self) -> u16 {
        self.choose(elf::EM_X86_64, elf::EM_AARCH64)
    }

    /// The machine that an ELF file is for.
    pub fn of_object(elf: &[u8]) -> Result<Self> {
        match object::File::parse(elf)?.architecture() {
            Architecture::X86_64 => Ok(Self::X86_64),
            Architecture::Aarch64 => Ok(Self::Aarch64),
            other => bail!("code for {other:?} is not supported; compile for x86_64 or aarch64"),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.choose("x86_64", "aarch64"))
    }
}

impl FromStr for Arch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "x86_64" | "x86-64" | "amd64" => Ok(Self::X86_64),
            "aarch64" | "arm64" => Ok(Self::Aarch64),
            _ => Err("use x86_64 or aarch64"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Placement {
    /// Within reach of the 32-bit references in ordinary code.
    Near,
    /// Out of the way of code and other data, since it may be gigabytes long.
    Far,
    /// Read-only once the loader has filled in an address.
    Relocated,
    Note,
    /// Empty: its name tells the linker something.
    Marker,
}

pub struct Header {
    pub name: String,
    pub relocations_name: String,
    pub kind: u32,
    pub flags: u32,
}

impl Placement {
    pub fn header(self, label: &str, arch: Arch, object_size: usize) -> Header {
        let (prefix, kind, flags) = match (self, arch) {
            // GNU ld goes by the name, and lld by the flag, which can crash gold under `-z now`.
            (Self::Far, Arch::X86_64) => {
                let large = if object_size >= HUGE_OBJECT { SHF_X86_64_LARGE } else { 0 };
                (".lrodata", SHT_PROGBITS, SHF_ALLOC | large)
            }
            // AArch64 has no such section, and GNU ld puts `.rodata` between the code and its unwind
            // tables, which reach only 2 GiB. This is the read-only section that comes after them.
            (Self::Far, Arch::Aarch64) if object_size >= HUGE_OBJECT => {
                (".gcc_except_table", SHT_PROGBITS, SHF_ALLOC)
            }
            (Self::Near | Self::Far, _) => (".rodata", SHT_PROGBITS, SHF_ALLOC),
            (Self::Relocated, _) => (".data.rel.ro", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE),
            (Self::Note, _) => (".note", SHT_NOTE, SHF_ALLOC),
            (Self::Marker, _) => (".note", SHT_PROGBITS, 0),
        };
        let name = format!("{prefix}.{label}");
        Header { relocations_name: format!(".rela{name}"), name, kind, flags }
    }
}

/// Says that the object, having no code, suits every kind of control-flow protection.
pub fn control_flow_note(arch: Arch) -> Vec<u8> {
    const IBT_AND_SHADOW_STACK: u32 = 0b11;
    const BTI_PAC_AND_GCS: u32 = 0b111;
    let (property, features) = arch.choose(
        (elf::GNU_PROPERTY_X86_FEATURE_1_AND, IBT_AND_SHADOW_STACK),
        (elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND, BTI_PAC_AND_GCS),
    );
    let header = [4, 16, elf::NT_GNU_PROPERTY_TYPE_0, u32::from_le_bytes(*b"GNU\0")];
    [header, [property, 4, features, 0]].into_iter().flatten().flat_map(u32::to_le_bytes).collect()
}
