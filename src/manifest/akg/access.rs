//! Finds how a PTX entry uses each tensor, since a static mapping file does not record atomics.

use std::collections::{BTreeSet, HashMap};

use crate::model::ptx::Lexer;

/// Atomic operations whose identity is zero.
const ACCUMULATING_OPERATIONS: [&str; 5] = ["add", "inc", "dec", "or", "xor"];
/// The origin of a value that was loaded from memory, in place of a tensor's index.
const LOADED: usize = usize::MAX;

/// What a kernel expects in a tensor when it starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InitialValue {
    Unused,
    /// It accumulates with atomics.
    Zero,
    /// It reduces with an atomic such as `min`, whose identity is not zero.
    OtherIdentity,
    /// It loads the tensor before it writes it.
    Input,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Load,
    Store,
    Accumulate,
    CompareAndSwap,
    OtherAtomic,
}

struct Instruction<'a> {
    /// The opcode and its modifiers.
    opcode: Vec<&'a str>,
    operands: &'a [&'a str],
}

/// `tensor_of_parameter` has a tensor's index for each of the entry's pointer parameters. The result
/// omits the tensors that the entry does not access, and all of them if the entry is missing.
pub fn find_initial_values(
    ptx: &str,
    entry: &str,
    tensor_of_parameter: &[Option<usize>],
) -> HashMap<usize, InitialValue> {
    let ptx = ptx.replace("::", ".");
    let tokens: Vec<&str> = Lexer(&ptx).collect();
    let definitions = list_definitions(&tokens);
    let is_entry = |header: &[&str]| header.starts_with(&[".entry", entry]);
    let Some((header, body)) = definitions.iter().find(|(header, _)| is_entry(header)) else {
        return HashMap::new();
    };
    let names = header[2..].iter().filter(|token| is_identifier(token));
    let pointers = names.zip(tensor_of_parameter).filter_map(|(&name, &it)| Some((name, it?)));
    let origins = propagate_origins(body, pointers.collect());
    let functions = definitions.iter().filter(|(header, _)| header[0] == ".func");
    let mut callee_accesses = functions.flat_map(|(_, body)| body).filter_map(classify_access);
    let callee_atomic = callee_accesses.find(|it| !matches!(it, Access::Load | Access::Store));

    let mut accesses: HashMap<usize, Vec<Access>> = HashMap::new();
    for instruction in body {
        let (access, address) = if instruction.opcode[0] == "call" {
            (callee_atomic, instruction.operands)
        } else {
            let address = instruction.operands.split(|&it| it == "[" || it == "]").nth(1);
            (classify_access(instruction), address.unwrap_or_default())
        };
        let Some(access) = access else { continue };
        let mut tensors: BTreeSet<usize> =
            address.iter().filter_map(|name| origins.get(name)).flatten().copied().collect();
        if tensors.remove(&LOADED) && tensors.is_empty() {
            tensors.extend(tensor_of_parameter.iter().flatten());
        }
        // An ambiguous address may only cause a tensor to be cleared, and never prevent that.
        if tensors.len() == 1 || !matches!(access, Access::Load | Access::Store) {
            tensors.iter().for_each(|&tensor| accesses.entry(tensor).or_default().push(access));
        }
    }
    accesses.into_iter().map(|(tensor, all)| (tensor, infer_initial_value(&all))).collect()
}

/// `accesses` are in the order of the text.
fn infer_initial_value(accesses: &[Access]) -> InitialValue {
    match accesses[0] {
        // A compare-and-swap loop emulates an addition, and starts with a plain load.
        _ if accesses.contains(&Access::CompareAndSwap) => InitialValue::Zero,
        Access::Load => InitialValue::Input,
        Access::OtherAtomic => InitialValue::OtherIdentity,
        _ if accesses.contains(&Access::Accumulate) => InitialValue::Zero,
        _ => InitialValue::Unused,
    }
}

/// `None` unless the instruction can access global memory.
fn classify_access(instruction: &Instruction) -> Option<Access> {
    let has_any = |words: &[&str]| instruction.opcode.iter().any(|word| words.contains(word));
    Some(match instruction.opcode[0] {
        _ if has_any(&["param", "shared", "local", "const"]) => return None,
        "ld" | "ldu" => Access::Load,
        "st" => Access::Store,
        "atom" | "red" if has_any(&["exch"]) => Access::Store,
        "atom" | "red" if has_any(&["cas"]) => Access::CompareAndSwap,
        "atom" | "red" if has_any(&ACCUMULATING_OPERATIONS) => Access::Accumulate,
        "atom" | "red" if has_any(&["max"]) && has_any(&["u32", "u64"]) => Access::Accumulate,
        "atom" | "red" => Access::OtherAtomic,
        _ => return None,
    })
}

/// The tensors from whose pointers each register may be computed, regardless of control flow.
fn propagate_origins<'a>(
    body: &[Instruction<'a>],
    pointers: Vec<(&'a str, usize)>,
) -> HashMap<&'a str, BTreeSet<usize>> {
    let mut worklist = pointers;
    let mut users: HashMap<&str, Vec<&str>> = HashMap::new();
    for Instruction { opcode, operands } in body {
        let destination_end = if operands.first() == Some(&"{") { "}" } else { "," };
        let Some(end) = operands.iter().position(|&it| it == destination_end) else { continue };
        let destinations = operands[..end].iter().copied().filter(|it| is_identifier(it));
        match opcode[0] {
            "ld" | "ldu" | "atom" if !opcode.contains(&"param") => {
                worklist.extend(destinations.map(|name| (name, LOADED)));
            }
            "st" | "red" if !opcode.contains(&"param") => {}
            _ => {
                for source in &operands[end..] {
                    users.entry(source).or_default().extend(destinations.clone());
                }
            }
        }
    }
    let mut origins: HashMap<&str, BTreeSet<usize>> = HashMap::new();
    while let Some((name, tensor)) = worklist.pop() {
        if origins.entry(name).or_default().insert(tensor) {
            worklist.extend(users.get(name).into_iter().flatten().map(|&user| (user, tensor)));
        }
    }
    origins
}

/// The header, from `.entry` or `.func`, and the instructions of each function that has a body.
fn list_definitions<'a>(tokens: &'a [&'a str]) -> Vec<(&'a [&'a str], Vec<Instruction<'a>>)> {
    let functions = tokens.chunk_by(|_, next| !matches!(*next, ".entry" | ".func"));
    let parse_definition = |tokens: &'a [&'a str]| {
        let (header, body) = tokens.split_at(tokens.iter().position(|&it| it == "{" || it == ";")?);
        let is_defined = matches!(header.first(), Some(&".entry" | &".func")) && body[0] == "{";
        let statements = body.split(|&token| token == ";");
        is_defined.then(|| (header, statements.filter_map(parse_instruction).collect()))
    };
    functions.filter_map(parse_definition).collect()
}

/// Skips the braces, labels, guard and `.loc` directives that can precede an opcode.
fn parse_instruction<'a>(statement: &'a [&'a str]) -> Option<Instruction<'a>> {
    let is_opcode = |&index: &usize| {
        let token = statement[index];
        token.starts_with(|c: char| c.is_ascii_lowercase())
            && !matches!(token, "function_name" | "inlined_at")
            && !matches!(statement[..index].last(), Some(&"@" | &"!"))
            && statement.get(index + 1) != Some(&":")
    };
    let index = (0..statement.len()).find(is_opcode)?;
    let opcode = statement[index].split('.').collect();
    Some(Instruction { opcode, operands: &statement[index + 1..] })
}

fn is_identifier(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c))
}
