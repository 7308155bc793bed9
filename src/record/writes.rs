//! Finds the parameters that a kernel's code may write through, so that the others can be `const`.

use std::collections::{BTreeSet, HashMap};

use super::events::{Function, Functions};
use super::syntax::Syntax;

const MAX_DEPTH: usize = 8;
/// What they give is data or a description, and points nowhere.
const DEREFERENCES: [&str; 2] = ["load", "gather"];
const DESCRIPTIONS: [&str; 4] = ["dtype", "type", "shape", "block_shape"];
const HARMLESS_METHODS: [&str; 4] = ["to", "cast", "advance", "reshape"];

type Parameters<'a> = BTreeSet<&'a str>;

/// Whatever it cannot follow counts as a write.
pub fn may_write(kernel: &Function, parameter: &str, functions: &Functions) -> bool {
    written(kernel, functions, 0).is_none_or(|written| written.contains(parameter))
}

fn written<'a>(
    function: &'a Function,
    functions: &'a Functions,
    depth: usize,
) -> Option<Parameters<'a>> {
    let syntax = function.syntax().filter(|_| depth < MAX_DEPTH)?;
    let nodes: Vec<Syntax> = syntax.body().into_iter().flat_map(Syntax::walk).collect();
    let own = syntax.parameters().into_iter().map(|name| (name, Parameters::from([name])));
    let mut flow = Flow { function, functions, depth, origins: own.collect() };
    while flow.spread(&nodes) {}
    let calls = nodes.iter().filter(|node| node.kind() == "Call");
    let targets = calls.flat_map(|call| flow.written_operands(*call));
    Some(targets.flat_map(|operand| flow.origins_of(operand)).collect())
}

struct Flow<'a> {
    function: &'a Function,
    functions: &'a Functions,
    depth: usize,
    /// The parameters that each variable may have been computed from.
    origins: HashMap<&'a str, Parameters<'a>>,
}

impl<'a> Flow<'a> {
    /// Passes origins through every assignment once, and says whether any variable gained one.
    fn spread(&mut self, nodes: &[Syntax<'a>]) -> bool {
        let mut grew = false;
        for node in nodes {
            let source = node.get(if node.0["iter"].is_object() { "iter" } else { "value" });
            let targets = [node.list("targets"), vec![node.get("target")]].concat();
            for name in targets.into_iter().flat_map(Syntax::assigned_names) {
                let found = self.origins_of(source);
                let known = self.origins.entry(name).or_default();
                grew |= !found.is_subset(known);
                known.extend(found);
            }
        }
        grew
    }

    fn origins_of(&self, node: Syntax<'a>) -> Parameters<'a> {
        match node.kind() {
            "Name" => self.origins.get(node.text("id")).cloned().unwrap_or_default(),
            "Attribute" if DESCRIPTIONS.contains(&node.text("attr")) => Parameters::new(),
            "Call" if DEREFERENCES.contains(&node.get("func").text("attr")) => Parameters::new(),
            _ => node.children().into_iter().flat_map(|child| self.origins_of(child)).collect(),
        }
    }

    fn written_operands(&self, call: Syntax<'a>) -> Vec<Syntax<'a>> {
        let stores =
            |name: &str| ["store", "atomic", "scatter"].iter().any(|word| name.contains(word));
        let (given, named) = (call.list("args"), call.list("keywords"));
        let id = call.get("func").dotted().and_then(|name| self.function.callees.get(&name));
        let Some(callee) = id.and_then(|id| self.functions.get(id)) else {
            let method = call.get("func").text("attr");
            let is_harmless = DEREFERENCES.contains(&method) || HARMLESS_METHODS.contains(&method);
            return match (is_harmless, stores(method)) {
                (true, _) => Vec::new(),
                (_, true) => vec![call.get("func")],
                _ => vec![call],
            };
        };
        if callee.module == "builtins" || callee.module.starts_with("triton.language") {
            return match given.first() {
                Some(&pointer) if stores(&callee.name) => vec![pointer],
                _ if stores(&callee.name) || callee.name.contains("asm") => vec![call],
                _ => Vec::new(),
            };
        }
        let is_plain = given.iter().all(|operand| operand.kind() != "Starred");
        let (Some(written), Some(syntax), true) =
            (written(callee, self.functions, self.depth + 1), callee.syntax(), is_plain)
        else {
            return vec![call];
        };
        let mut names = syntax.positional_parameters().into_iter();
        let by_position =
            given.into_iter().filter(|_| names.next().is_none_or(|name| written.contains(name)));
        by_position
            .chain(named.into_iter().filter(|keyword| written.contains(keyword.text("arg"))))
            .collect()
    }
}
