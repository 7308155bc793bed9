//! Reads a C function's parameter types from an object's debug information.

use anyhow::{Context as _, Result};
use gimli::{AttributeValue, DwAt, Reader as _, UnitOffset};
use object::{Object, ObjectSection};

use crate::compile::cfamily::signature::{Declared, Element};
use crate::model::Scalar;

type Reader<'a> =
    gimli::RelocateReader<gimli::EndianSlice<'a, gimli::LittleEndian>, &'a Relocations>;
type Die<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

pub struct FunctionType {
    pub has_prototype: bool,
    /// `None` if there is neither a prototype nor a definition.
    pub parameters: Option<Vec<Declared>>,
}

/// For each pair of a global function pointer and a function name, the type that the pointer
/// points to, or `None` if that is not a function.
pub fn read_function_types(
    object: &[u8],
    names: &[(String, &str)],
) -> Result<Vec<Option<FunctionType>>> {
    let file = object::File::parse(object)?;
    let sections = gimli::DwarfSections::load(|id| {
        anyhow::Ok(match file.section_by_name(id.name()) {
            Some(section) => (section.data()?, read_relocations(&file, &section)),
            None => Default::default(),
        })
    })?;
    let dwarf = sections.borrow(|(data, relocations)| {
        Reader::new(gimli::EndianSlice::new(data, gimli::LittleEndian), relocations)
    });
    let unit = dwarf.unit(dwarf.units().next()?.context("it has no debug information")?)?;
    let unit = CompilationUnit(unit.unit_ref(&dwarf));
    let globals = unit.list_children(None)?;
    let read_type = |(pointer_name, function_name): &(String, &str)| {
        let find_global = |name: &str, tag| {
            globals.iter().find(|die| die.tag() == tag && unit.has_name(die, name))
        };
        let variable = find_global(pointer_name, gimli::DW_TAG_variable);
        let pointer = unit.resolve_type(variable.context("a variable is missing")?)?;
        let function = unit.resolve_type(&pointer.context("a variable has no type")?)?;
        let Some(function) = function.filter(|die| die.tag() == gimli::DW_TAG_subroutine_type)
        else {
            return Ok(None);
        };
        let has_prototype = function.has_attr(gimli::DW_AT_prototyped);
        let definition = find_global(function_name, gimli::DW_TAG_subprogram)
            .filter(|die| !die.has_attr(gimli::DW_AT_declaration));
        let owner = if has_prototype { Some(&function) } else { definition };
        let parameters = owner.map(|die| unit.read_parameters(die)).transpose()?;
        Ok(Some(FunctionType { has_prototype, parameters }))
    };
    names.iter().map(read_type).collect()
}

struct CompilationUnit<'a, 'data>(gimli::UnitRef<'a, Reader<'data>>);

impl<'data> CompilationUnit<'_, 'data> {
    /// `parent` defaults to the unit itself.
    fn list_children(&self, parent: Option<UnitOffset>) -> Result<Vec<Die<'data>>> {
        let mut tree = self.0.entries_tree(parent)?;
        let (mut nodes, mut children) = (tree.root()?.children(), Vec::new());
        while let Some(node) = nodes.next()? {
            children.push(node.entry().clone());
        }
        Ok(children)
    }

    fn has_name(&self, die: &Die<'data>, expected: &str) -> bool {
        let name = die.attr_value(gimli::DW_AT_name).and_then(|it| self.0.attr_string(it).ok());
        name.is_some_and(|name| name.to_string().is_ok_and(|name| name == expected))
    }

    /// The type of `die`, without typedefs and qualifiers. `None` is `void`.
    fn resolve_type(&self, die: &Die<'data>) -> Result<Option<Die<'data>>> {
        let Some(AttributeValue::UnitRef(offset)) = die.attr_value(gimli::DW_AT_type) else {
            return Ok(None);
        };
        let ty = self.0.entry(offset)?;
        match ty.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => self.resolve_type(&ty),
            _ => Ok(Some(ty)),
        }
    }

    fn read_parameters(&self, function: &Die<'data>) -> Result<Vec<Declared>> {
        let mut parameters = Vec::new();
        for child in self.list_children(Some(function.offset()))? {
            if let gimli::DW_TAG_formal_parameter | gimli::DW_TAG_unspecified_parameters =
                child.tag()
            {
                let ty = self.resolve_type(&child)?;
                let pointer = ty.as_ref().filter(|ty| ty.tag() == gimli::DW_TAG_pointer_type);
                let is_pointer = pointer.is_some();
                let ty = pointer.map_or(Ok(ty.clone()), |pointer| self.resolve_type(pointer))?;
                let element = ty.map_or(Element::Other, |ty| self.classify_type(&ty, is_pointer));
                parameters.push(Declared { element, pointer: is_pointer });
            }
        }
        Ok(parameters)
    }

    /// Only `void` is [`Element::Other`]: any type that a manifest cannot name counts as a struct.
    fn classify_type(&self, ty: &Die<'data>, is_pointee: bool) -> Element {
        use Scalar::*;
        let get_number = |name: DwAt| ty.attr(name).and_then(|it| it.udata_value());
        let size = get_number(gimli::DW_AT_byte_size).and_then(|size| size.try_into().ok());
        let size: u32 = size.unwrap_or_default();
        if ty.tag() == gimli::DW_TAG_enumeration_type {
            return Element::Enum(size);
        }
        let candidates: &[Scalar] = match ty.attr_value(gimli::DW_AT_encoding) {
            _ if is_pointee && self.has_name(ty, "char") => return Element::Signless(1),
            _ if self.has_name(ty, "kiln_bf16") || self.has_name(ty, "__bf16") => &[Bf16],
            _ if self.has_name(ty, "kiln_fp8e4nv") => &[Fp8E4Nv],
            _ if self.has_name(ty, "kiln_fp8e5") => &[Fp8E5],
            Some(AttributeValue::Encoding(encoding)) => match encoding {
                gimli::DW_ATE_boolean => &[Bool],
                gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => &[I8, I16, I32, I64],
                gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char => &[U8, U16, U32, U64],
                gimli::DW_ATE_float => &[Fp16, Fp32, Fp64],
                _ => &[],
            },
            _ => &[],
        };
        // `long double` and `__int128` hold every value of their 64-bit counterparts.
        let size = if is_pointee { size } else { size.min(8) };
        let scalar = candidates.iter().find(|scalar| scalar.size() == size);
        scalar.map_or(Element::Struct, |&scalar| Element::Scalar(scalar))
    }
}

#[derive(Debug, Default)]
struct Relocations(object::read::RelocationMap);

fn read_relocations(file: &object::File, section: &object::Section) -> Relocations {
    let mut map = object::read::RelocationMap::default();
    for (offset, relocation) in section.relocations() {
        // It rejects those that locate thread-local variables, which no type depends on.
        _ = map.add(file, offset, relocation);
    }
    Relocations(map)
}

impl gimli::Relocate for &Relocations {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(self.0.relocate(offset as u64, value))
    }

    fn relocate_offset(&self, offset: usize, value: usize) -> gimli::Result<usize> {
        gimli::ReaderOffset::from_u64(self.0.relocate(offset as u64, value as u64))
    }
}
