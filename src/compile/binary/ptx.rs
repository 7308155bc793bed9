//! The declarations of a PTX file. Its instructions are left to the driver.

use std::collections::BTreeMap;
use std::iter::Peekable;

use anyhow::{Context, Result, bail, ensure};

use super::{Class, Entry, Module, Slot};
use crate::model::ptx::{Lexer, is_word};
use crate::model::{Backend, ImageKind, Target};

type Tokens<'a> = Peekable<Lexer<'a>>;

pub fn read(bytes: &[u8]) -> Result<Module> {
    let text = String::from_utf8_lossy(bytes);
    ensure!(!text.trim_end_matches('\0').contains('\0'), "it is not text");
    let tokens = &mut Lexer(text.trim_end_matches('\0')).peekable();
    let (mut target, mut entries, mut variables) = (None, Vec::new(), BTreeMap::new());
    while let Some(token) = tokens.next() {
        match token {
            ".target" => target = tokens.next().and_then(|name| name.parse::<Target>().ok()),
            ".address_size" => ensure!(tokens.next() == Some("64"), "its addresses are not 64-bit"),
            ".entry" => entries.extend(entry(tokens)?),
            ".const" | ".global" => {
                if let Ok(variable) = declaration(tokens) {
                    variables.insert(variable.name.to_owned(), variable.size);
                }
            }
            "{" => _ = body(tokens)?,
            _ => {}
        }
    }
    let target = target.filter(|target| target.backend() == Backend::Cuda);
    let target = target.context("it has no `.target sm_…` line")?;
    Ok(Module { kind: ImageKind::Ptx, target, entries, variables })
}

/// The driver compiles PTX, so it must be as new as the toolkit that introduced its `.version`.
pub fn read_minimum_driver(bytes: &[u8]) -> Result<u32> {
    let text = String::from_utf8_lossy(bytes);
    let version = Lexer(&text).skip_while(|&token| token != ".version").nth(1);
    let (major, minor) = version.and_then(|it| it.split_once('.')).context("no `.version`")?;
    let (major, minor) = (u32::from(major.parse::<u8>()?), u32::from(minor.parse::<u8>()?));
    // PTX 8.0 came with CUDA 12.0, and 9.0 with 13.0. CUDA 12.6 added no version.
    let skipped = u32::from(major == 8 && minor >= 6);
    Ok((major + 4) * 1000 + (minor + skipped) * 10)
}

/// `None` for an entry that is only declared.
fn entry(tokens: &mut Tokens) -> Result<Option<Entry>> {
    let name = tokens.next().context("it ends at `.entry`")?;
    let mut entry = Entry { name: name.to_owned(), warp_size: 32, ..Entry::default() };
    let mut end = 0_u64;
    loop {
        match tokens.next().with_context(|| format!("it ends inside `{name}`"))? {
            ".param" => {
                let param = declaration(tokens).with_context(|| format!("in `{name}`"))?;
                let (offset, size) = (end.next_multiple_of(param.align.into()), param.size);
                entry.slots.push(Slot {
                    offset: offset.try_into()?,
                    size: size.try_into()?,
                    class: param.class,
                });
                end = offset + size;
            }
            ".maxntid" => {
                entry.bounds.max_threads =
                    Some(sizes(tokens)?.into_iter().fold(1, u32::saturating_mul));
            }
            ".reqntid" => entry.bounds.block = Some(sizes(tokens)?),
            ".reqnctapercluster" => entry.bounds.cluster = Some(sizes(tokens)?),
            ".explicitcluster" => entry.bounds.requires_cluster = true,
            ".maxclusterrank" => entry.bounds.max_cluster_size = Some(number(tokens)?),
            ".blocksareclusters" => entry.bounds.blocks_are_clusters = true,
            ".pragma" => _ = tokens.find(|&token| token == ";"),
            ";" => return Ok(None),
            "{" => break,
            _ => {}
        }
    }
    entry.resources.static_shared = body(tokens)?.try_into()?;
    Ok(Some(entry))
}

/// Skips to the closing brace, and returns the size of the shared variables on the way.
fn body(tokens: &mut Tokens) -> Result<u64> {
    let (mut depth, mut shared) = (1_usize, 0_u64);
    while depth > 0 {
        match tokens.next().context("it ends inside a pair of braces")? {
            "{" => depth += 1,
            "}" => depth -= 1,
            ".shared" => {
                shared = shared.saturating_add(declaration(tokens).map_or(0, |it| it.size))
            }
            _ => {}
        }
    }
    Ok(shared)
}

struct Declaration<'a> {
    name: &'a str,
    size: u64,
    align: u32,
    class: Class,
}

/// Reads the likes of `.align 8 .b8 name[32]` and `.u64 .ptr.global.align 16 name`.
fn declaration<'a>(tokens: &mut Tokens<'a>) -> Result<Declaration<'a>> {
    let (mut element, mut lanes, mut align, mut class) = (None, 1, None, Class::Unknown);
    while let Some(token) = tokens.next_if(|token| token.starts_with('.')) {
        for word in token.split('.').skip(1) {
            let (letter, bits) = word.split_at_checked(1).unwrap_or_default();
            match (word, letter, bits.parse::<u8>()) {
                ("ptr", ..) => class = Class::Pointer,
                // After `.ptr`, this is the alignment of what it points to.
                ("align", ..) if class == Class::Pointer => _ = number(tokens)?,
                ("align", ..) => align = Some(number(tokens)?),
                (_, "v", Ok(count)) => lanes = u32::from(count),
                (_, "b" | "s" | "u" | "f", Ok(bits)) => {
                    element = Some(u32::from(bits).div_ceil(8));
                    class = match letter {
                        "b" => Class::Unknown,
                        "f" => Class::Float,
                        _ => Class::IntegerOrPointer,
                    };
                }
                _ => {}
            }
        }
    }
    let name = tokens.next_if(|token| token.starts_with(is_word)).context("a name is missing")?;
    let element = element.with_context(|| format!("`{name}` has an unsupported type"))? * lanes;
    let align = align.unwrap_or(element);
    ensure!(align.is_power_of_two(), "`{name}` has a wrong alignment");
    let mut size = u64::from(element);
    while tokens.next_if_eq(&"[").is_some() {
        size = size.checked_mul(number(tokens)?.into()).context("an array is too large")?;
        class = Class::Unknown;
        ensure!(tokens.next() == Some("]"), "`{name}` lacks a closing bracket");
    }
    Ok(Declaration { name, size, align, class })
}

fn sizes(tokens: &mut Tokens) -> Result<[u32; 3]> {
    let mut sizes = [number(tokens)?, 1, 1];
    for size in &mut sizes[1..] {
        if tokens.next_if_eq(&",").is_some() {
            *size = number(tokens)?;
        }
    }
    Ok(sizes)
}

fn number(tokens: &mut Tokens) -> Result<u32> {
    let Some(token) = tokens.next_if(|token| token.starts_with(|c: char| c.is_ascii_digit()))
    else {
        bail!("a number is missing");
    };
    let (digits, radix) = token.strip_prefix("0x").map_or((token, 10), |digits| (digits, 16));
    u32::from_str_radix(digits.trim_end_matches('U'), radix)
        .with_context(|| format!("`{token}` is no 32-bit number"))
}
