//! A relocatable ELF file of constant data. Its layout is settled first, and then its contents are
//! read and written one piece at a time, so that memory does not grow with their size.

use std::io::{BufWriter, Write};

use anyhow::Result;
use object::write::elf::{FileHeader, Rel, SectionHeader, SectionIndex, Sym, Writer};
use object::write::{StreamingBuffer, StringId};
use object::{Endianness, elf};

use super::arch::{Arch, Header, Placement, control_flow_note};
use crate::files::Bytes;

#[derive(Clone, Copy)]
pub struct SectionId(usize);

#[derive(Clone, Copy)]
pub struct SymbolId(usize);

#[derive(Clone, Copy)]
pub enum Definition {
    /// A range of a section.
    Data {
        section: SectionId,
        offset: usize,
        size: usize,
    },
    Number(usize),
    Elsewhere,
}

#[derive(Clone, Copy)]
pub enum Visibility {
    Exported,
    Hidden,
}

/// What the linker writes into a 64-bit field.
#[derive(Clone, Copy)]
pub enum Reference {
    /// The distance from the field to this offset in a section.
    DistanceTo(SectionId, usize),
    AddressOf(SymbolId),
}

type Source<'a> = Box<dyn Fn() -> Result<Bytes> + 'a>;

struct Section<'a> {
    placement: Placement,
    label: String,
    align: usize,
    size: usize,
    /// By offset. The gaps are zeros.
    pieces: Vec<(usize, Source<'a>)>,
    references: Vec<(usize, Reference)>,
}

/// Where a section and its relocations lie in the file.
struct Reserved<'h> {
    header: &'h Header,
    name: StringId,
    index: SectionIndex,
    offset: usize,
    relocations: Option<(StringId, usize)>,
}

pub struct Object<'a> {
    arch: Arch,
    sections: Vec<Section<'a>>,
    symbols: Vec<(String, Visibility, Definition)>,
}

impl<'a> Object<'a> {
    pub fn new(arch: Arch) -> Self {
        let mut object = Self { arch, sections: Vec::new(), symbols: Vec::new() };
        // Without this, GNU ld makes the program's stack executable.
        object.add_section(Placement::Marker, "GNU-stack");
        // Without this, linkers turn off the program's control-flow protection.
        let note = object.add_section(Placement::Note, "gnu.property");
        object.append_bytes(note, 8, control_flow_note(arch));
        object
    }

    /// Linkers keep or drop each section as a whole.
    pub fn add_section(&mut self, placement: Placement, label: &str) -> SectionId {
        let (label, pieces, references) = (label.to_owned(), Vec::new(), Vec::new());
        self.sections.push(Section { placement, label, align: 1, size: 0, pieces, references });
        SectionId(self.sections.len() - 1)
    }

    /// Makes room for `size` bytes and returns their offset. `source` gives at most that many.
    pub fn append(
        &mut self,
        section: SectionId,
        align: usize,
        size: usize,
        source: impl Fn() -> Result<Bytes> + 'a,
    ) -> usize {
        let section = &mut self.sections[section.0];
        let offset = section.size.next_multiple_of(align);
        section.align = section.align.max(align);
        section.size = offset + size;
        section.pieces.push((offset, Box::new(source)));
        offset
    }

    pub fn append_bytes(&mut self, section: SectionId, align: usize, bytes: Vec<u8>) -> usize {
        let bytes = std::sync::Arc::new(bytes);
        self.append(section, align, bytes.len(), move || Ok(Bytes::Memory(bytes.clone())))
    }

    pub fn add_symbol(&mut self, name: String, seen: Visibility, is: Definition) -> SymbolId {
        self.symbols.push((name, seen, is));
        SymbolId(self.symbols.len() - 1)
    }

    pub fn add_reference(&mut self, section: SectionId, field: usize, to: Reference) {
        self.sections[section.0].references.push((field, to));
    }

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let total_size = self.sections.iter().map(|section| section.size).sum();
        let describe =
            |section: &Section| section.placement.header(&section.label, self.arch, total_size);
        let headers: Vec<Header> = self.sections.iter().map(describe).collect();
        let mut buffer = StreamingBuffer::new(BufWriter::with_capacity(super::WRITE_BUFFER, out));
        let mut writer = Writer::new(Endianness::Little, true, &mut buffer);
        let (sections, symbol_names) = self.reserve(&mut writer, &headers);
        writer.write_file_header(&FileHeader {
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            e_type: elf::ET_REL,
            e_machine: self.arch.machine(),
            e_entry: 0,
            e_flags: 0,
        })?;
        for (section, reserved) in self.sections.iter().zip(&sections) {
            for (offset, source) in &section.pieces {
                writer.pad_until(reserved.offset + offset);
                writer.write(&source()?);
            }
            writer.pad_until(reserved.offset + section.size);
            self.write_relocations(&mut writer, section)?;
        }
        self.write_symbols(&mut writer, &sections, &symbol_names);
        writer.write_shstrtab();
        self.write_section_headers(&mut writer, &sections)?;
        Ok(buffer.flush()?)
    }

    fn reserve<'w>(
        &'w self,
        writer: &mut Writer<'w>,
        headers: &'w [Header],
    ) -> (Vec<Reserved<'w>>, Vec<StringId>) {
        writer.reserve_file_header();
        let reserve_section = |(section, header): (&Section, &'w Header)| Reserved {
            header,
            name: writer.add_section_name(header.name.as_bytes()),
            index: writer.reserve_section_index(),
            offset: writer.reserve(section.size, section.align),
            relocations: (!section.references.is_empty()).then(|| {
                writer.reserve_section_index();
                let name = writer.add_section_name(header.relocations_name.as_bytes());
                (name, writer.reserve_relocations(section.references.len(), true))
            }),
        };
        let sections: Vec<_> = self.sections.iter().zip(headers).map(reserve_section).collect();

        // A local symbol for each section comes first, then ours, all global.
        writer.reserve_null_symbol_index();
        for section in &sections {
            writer.reserve_symbol_index(Some(section.index));
        }
        let reserve_symbol = |(name, ..): &'w (String, _, _)| {
            writer.reserve_symbol_index(None);
            writer.add_string(name.as_bytes())
        };
        let symbol_names = self.symbols.iter().map(reserve_symbol).collect();

        writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        if writer.symtab_shndx_needed() {
            writer.reserve_symtab_shndx_section_index();
        }
        writer.reserve_symtab_shndx();
        writer.reserve_strtab_section_index();
        writer.reserve_strtab();
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab();
        writer.reserve_section_headers();
        (sections, symbol_names)
    }

    fn write_relocations(&self, writer: &mut Writer, section: &Section) -> Result<()> {
        for &(field, to) in &section.references {
            let (r_type, symbol, addend) = match to {
                Reference::DistanceTo(section, offset) => {
                    (self.arch.choose(elf::R_X86_64_PC64, elf::R_AARCH64_PREL64), section.0, offset)
                }
                Reference::AddressOf(symbol) => {
                    let r_type = self.arch.choose(elf::R_X86_64_64, elf::R_AARCH64_ABS64);
                    (r_type, self.sections.len() + symbol.0, 0)
                }
            };
            let (r_sym, r_addend) = ((1 + symbol).try_into()?, addend.try_into()?);
            writer.write_align_relocation();
            writer.write_relocation(true, &Rel { r_offset: field as u64, r_sym, r_type, r_addend });
        }
        Ok(())
    }

    fn write_symbols(&self, writer: &mut Writer, sections: &[Reserved], names: &[StringId]) {
        let blank = Sym {
            name: None,
            section: None,
            st_info: elf::STB_GLOBAL << 4,
            st_other: elf::STV_DEFAULT,
            st_shndx: elf::SHN_UNDEF,
            st_value: 0,
            st_size: 0,
        };
        writer.write_null_symbol();
        for section in sections {
            let section = Some(section.index);
            writer.write_symbol(&Sym { section, st_info: elf::STT_SECTION, ..blank });
        }
        for (&(_, visibility, definition), &name) in self.symbols.iter().zip(names) {
            let st_other = match visibility {
                Visibility::Exported => elf::STV_DEFAULT,
                Visibility::Hidden => elf::STV_HIDDEN,
            };
            let named = Sym { name: Some(name), st_other, ..blank };
            writer.write_symbol(&match definition {
                Definition::Data { section, offset, size } => Sym {
                    section: Some(sections[section.0].index),
                    st_info: named.st_info | elf::STT_OBJECT,
                    st_value: offset as u64,
                    st_size: size as u64,
                    ..named
                },
                Definition::Number(value) => {
                    Sym { st_shndx: elf::SHN_ABS, st_value: value as u64, ..named }
                }
                Definition::Elsewhere => named,
            });
        }
        writer.write_symtab_shndx();
        writer.write_strtab();
    }

    fn write_section_headers(&self, writer: &mut Writer, sections: &[Reserved]) -> Result<()> {
        writer.write_null_section_header();
        let symbols = writer.symtab_index();
        for (section, reserved) in self.sections.iter().zip(sections) {
            writer.write_section_header(&SectionHeader {
                name: Some(reserved.name),
                sh_type: reserved.header.kind,
                sh_flags: reserved.header.flags.into(),
                sh_addr: 0,
                sh_offset: reserved.offset as u64,
                sh_size: section.size as u64,
                sh_link: 0,
                sh_info: 0,
                sh_addralign: section.align as u64,
                sh_entsize: 0,
            });
            if let Some((name, offset)) = reserved.relocations {
                let (of, count) = (reserved.index, section.references.len());
                writer.write_relocation_section_header(name, of, symbols, offset, count, true);
            }
        }
        writer.write_symtab_section_header((1 + sections.len()).try_into()?);
        writer.write_symtab_shndx_section_header();
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        Ok(())
    }
}
