//! Reads a function's parameter types from LLVM IR text.

use crate::compile::cfamily::signature::{Declared, Element};
use crate::model::Scalar;

/// A `;` in a string ends its line too, which no `define` line has before its parameters.
pub fn strip_comments(text: &str) -> String {
    text.lines().flat_map(|line| [line.split(';').next().unwrap_or_default(), "\n"]).collect()
}

/// Each function that the text defines, and what follows its opening parenthesis.
pub fn definitions(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| {
        line.split_whitespace().next().filter(|&word| word == "define")?;
        let from_line = &text[line.as_ptr().addr() - text.as_ptr().addr()..];
        let (name, rest) = from_line.split_once('@')?.1.split_once('(')?;
        Some((name.trim().trim_matches('"'), rest))
    })
}

/// `None` if the list does not end, which is for the compiler to report.
pub fn parameters(list: &str) -> Option<Vec<Declared>> {
    let (mut parameters, mut depth, mut start) = (Vec::new(), 0_usize, 0);
    for (at, mark) in list.char_indices() {
        match mark {
            '(' | '{' | '<' | '[' => depth += 1,
            ',' | ')' if depth == 0 => {
                parameters.extend(parse_parameter(&list[start..at]));
                start = at + 1;
                if mark == ')' {
                    return Some(parameters);
                }
            }
            ')' | '}' | '>' | ']' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

fn parse_parameter(parameter: &str) -> Option<Declared> {
    let mut words = parameter.split_whitespace();
    let ty = words.next()?;
    // The callee expects such a pointer's data on the stack.
    if words.any(|attribute| attribute.starts_with("byval")) {
        return Some(Declared { element: Element::Other, pointer: false });
    }
    let pointer = ty == "ptr" || ty.ends_with('*');
    let element = match ty {
        "i1" => Element::Scalar(Scalar::Bool),
        "i8" => Element::Signless(1),
        "i16" => Element::Signless(2),
        "i32" => Element::Signless(4),
        "i64" => Element::Signless(8),
        "half" => Element::Scalar(Scalar::Fp16),
        "bfloat" => Element::Scalar(Scalar::Bf16),
        "float" => Element::Scalar(Scalar::Fp32),
        "double" => Element::Scalar(Scalar::Fp64),
        _ => Element::Other,
    };
    Some(Declared { element, pointer })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_parameters_past_their_attributes() {
        let text = "declare void @no(i8)\ndefine dso_local void @\"k.1\"(ptr captures(address, read) %0,\n\
                    i32 range(i32 0, 9) %n, float) #0 {\n}\ndefine void @none() {}";
        let described: Vec<(&str, Vec<String>)> = definitions(text)
            .map(|(name, list)| {
                (name, parameters(list).unwrap().iter().map(<_>::to_string).collect())
            })
            .collect();
        assert_eq!(described[0].0, "k.1");
        assert_eq!(described[0].1, ["a pointer", "an integer of 32 bits", "fp32"]);
        assert_eq!(described[1], ("none", vec![]));
        assert!(parameters("i32 >, (").is_none());
    }
}
