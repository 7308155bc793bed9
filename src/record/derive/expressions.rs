//! Turns Python expressions into terms: integer arithmetic, and the sizes of PyTorch's tensors.

use serde_json::Value as Json;

use super::statements::{ScopeId, Trace};
use super::term::{Op, Term};
use crate::model::expr::{Binary, Unary};
use crate::record::events::Function;
use crate::record::syntax::Syntax;

const OPERATORS: [(&str, Binary); 13] = [
    ("Add", Binary::Add),
    ("Sub", Binary::Subtract),
    ("Mult", Binary::Multiply),
    ("FloorDiv", Binary::Divide),
    ("Mod", Binary::Remainder),
    ("Eq", Binary::Equal),
    ("Is", Binary::Equal),
    ("NotEq", Binary::NotEqual),
    ("IsNot", Binary::NotEqual),
    ("Lt", Binary::Less),
    ("LtE", Binary::LessEqual),
    ("Gt", Binary::Greater),
    ("GtE", Binary::GreaterEqual),
];

/// PyTorch's functions and methods that make a tensor of the sizes that they are given.
const ALLOCATIONS: [&str; 7] =
    ["empty", "zeros", "ones", "rand", "randn", "new_empty", "new_zeros"];
/// Those that make one with the shape of their first operand.
const COPIES: [&str; 7] =
    ["empty_like", "zeros_like", "ones_like", "full_like", "contiguous", "clone", "to"];

pub fn arithmetic(operator: &str, left: Term, right: Term) -> Term {
    let is_sequence = |term: &Term| matches!(term, Term::Node(Op::Tuple, _) | Term::Text(_));
    let computes = matches!(operator, "Add" | "Mult" | "Mod");
    match OPERATORS.iter().find(|(name, _)| *name == operator) {
        _ if computes && (is_sequence(&left) || is_sequence(&right)) => Term::Unknown,
        Some((_, binary)) => Term::binary(*binary, left, right),
        None if operator == "Div" => Term::node(Op::Ratio, vec![left, right]),
        None => Term::Unknown,
    }
}

/// Python's `and` and `or` give one of their operands, where ours give 0 or 1.
fn logical(operator: &str, left: Term, right: Term) -> Term {
    match (operator, left.is_condition() && right.is_condition()) {
        ("And", true) => Term::binary(Binary::And, left, right),
        (_, true) => Term::binary(Binary::Or, left, right),
        ("And", false) => Term::node(Op::If, vec![left.clone(), right, left]),
        (_, false) => Term::node(Op::If, vec![left.clone(), left, right]),
    }
}

impl<'a> Trace<'a> {
    pub fn evaluate(&mut self, node: Syntax<'a>, scope: ScopeId) -> Term {
        if let Some(function) = self.named_function(node, scope) {
            return self.function_term(function);
        }
        let mut part = |field: &str| self.evaluate(node.get(field), scope);
        match node.kind() {
            "Constant" => match node.get("value").0 {
                Json::Null => Term::None,
                Json::Bool(value) => Term::Int((*value).into()),
                Json::String(text) => Term::Text(text.clone()),
                number => number.as_i64().map_or(Term::Unknown, Term::Int),
            },
            "Name" => self.look_up(node.text("id"), scope),
            "BinOp" => arithmetic(node.get("op").kind(), part("left"), part("right")),
            "UnaryOp" => match node.get("op").kind() {
                "USub" => Term::unary(Unary::Negate, part("operand")),
                "Not" => Term::unary(Unary::Not, part("operand")),
                _ => Term::Unknown,
            },
            "IfExp" => Term::node(Op::If, ["test", "body", "orelse"].map(part).into()),
            "BoolOp" => {
                let operands = self.evaluate_all(node.list("values"), scope).into_iter().flatten();
                let join = |left, right| logical(node.get("op").kind(), left, right);
                operands.reduce(join).unwrap_or(Term::Unknown)
            }
            "Compare" => self.comparison(node, scope),
            "Tuple" | "List" => self
                .evaluate_all(node.list("elts"), scope)
                .map_or(Term::Unknown, |items| Term::node(Op::Tuple, items)),
            "Attribute" => {
                let owner = part("value");
                self.attribute(&owner, node.text("attr"))
            }
            "Subscript" => match (part("value"), part("slice")) {
                (Term::Arguments, Term::Text(name)) => Term::Argument(name),
                (sequence, Term::Int(index)) => sequence.item(index),
                _ => Term::Unknown,
            },
            "Lambda" => self.closure(node, scope),
            "Call" => self.evaluate_call(node, scope).unwrap_or(Term::Unknown),
            _ => Term::Unknown,
        }
    }

    /// Nothing if a `*` makes their number unknown.
    fn evaluate_all(&mut self, nodes: Vec<Syntax<'a>>, scope: ScopeId) -> Option<Vec<Term>> {
        let one = |node: Syntax<'a>| (node.kind() != "Starred").then(|| self.evaluate(node, scope));
        nodes.into_iter().map(one).collect()
    }

    fn named_function(&self, node: Syntax, scope: ScopeId) -> Option<&'a Function> {
        let dotted = node.dotted()?;
        let is_variable = self.variable(dotted.split('.').next()?, scope).is_some();
        self.callee(&dotted, scope).filter(|_| !is_variable)
    }

    pub fn function_term(&mut self, function: &'a Function) -> Term {
        match function.syntax() {
            Some(syntax) => {
                let scope = self.surroundings(function);
                self.closure(syntax, scope)
            }
            None if function.file.as_os_str().is_empty() => Term::Builtin(function.name.clone()),
            None => Term::Unknown,
        }
    }

    fn comparison(&mut self, node: Syntax<'a>, scope: ScopeId) -> Term {
        let sides = [vec![node.get("left")], node.list("comparators")].concat();
        let sides = self.evaluate_all(sides, scope).unwrap_or_default();
        let compare = |(operator, pair): (Syntax, &[Term])| {
            arithmetic(operator.kind(), pair[0].clone(), pair[1].clone())
        };
        let links = node.list("ops").into_iter().zip(sides.windows(2)).map(compare);
        links.reduce(|left, right| Term::binary(Binary::And, left, right)).unwrap_or(Term::Unknown)
    }

    pub fn attribute(&self, owner: &Term, name: &str) -> Term {
        let owner = match owner {
            Term::Argument(name) => self.arguments.get(name).unwrap_or(owner),
            _ => owner,
        };
        let owner = match owner {
            Term::Symbol(id) if name == "shape" => match &self.symbols[*id].definition {
                tensor @ Term::Node(Op::Tensor, _) => tensor,
                _ => owner,
            },
            _ => owner,
        };
        Term::node(Op::Attribute(name.to_owned()), vec![owner.clone()])
    }

    fn evaluate_call(&mut self, node: Syntax<'a>, scope: ScopeId) -> Option<Term> {
        let mut given = self.evaluate_all(node.list("args"), scope)?;
        let mut named = Vec::new();
        for keyword in node.list("keywords") {
            named.push((keyword.0["arg"].as_str()?, self.evaluate(keyword.get("value"), scope)));
        }
        let name = match self.evaluate(node.get("func"), scope) {
            Term::Closure(closure) => return Some(self.call(closure, given, named)),
            Term::Builtin(name) => name,
            Term::Node(Op::Attribute(method), receiver) => {
                given.splice(..0, receiver);
                return self.method(&method, &given);
            }
            _ => return None,
        };
        let shape = named.iter().find(|(key, _)| matches!(*key, "shape" | "size"));
        Some(match (name.as_str(), given.as_slice()) {
            ("cdiv", [top, bottom]) => {
                Term::binary(Binary::CeilDivide, top.clone(), bottom.clone())
            }
            ("ceil", [Term::Node(Op::Ratio, sides)]) => {
                Term::node(Op::Binary(Binary::CeilDivide), sides.clone())
            }
            ("next_power_of_2", [size]) => Term::unary(Unary::NextPow2, size.clone()),
            ("min" | "max", [_, _, ..]) if named.is_empty() => {
                let operator = if name == "min" { Binary::Min } else { Binary::Max };
                given.into_iter().reduce(|left, right| Term::binary(operator, left, right))?
            }
            ("int" | "constexpr" | "tuple" | "list" | "from_tensor", [same, ..]) => same.clone(),
            ("len", [tensor]) => self.attribute(tensor, "shape").item(0),
            ("TensorDescriptor", _) => tensor(given.get(1).or(shape.map(|(_, shape)| shape))?),
            (name, sizes) if ALLOCATIONS.contains(&name) => match shape {
                Some((_, shape)) => tensor(shape),
                None => allocation(sizes),
            },
            (name, _) => self.method(name, &given)?,
        })
    }

    /// `given` starts with the receiver.
    fn method(&self, name: &str, given: &[Term]) -> Option<Term> {
        let (receiver, rest) = given.split_first()?;
        let shape = self.attribute(receiver, "shape");
        Some(match (name, rest) {
            ("get", [Term::Text(key), ..]) if *receiver == Term::Arguments => {
                Term::Argument(key.clone())
            }
            ("numel" | "nelement", []) => shape.product(),
            ("size", []) => shape,
            ("size", [Term::Int(axis)]) => shape.item(*axis),
            ("stride", []) => self.attribute(receiver, "stride"),
            ("stride", [Term::Int(axis)]) => self.attribute(receiver, "stride").item(*axis),
            _ if ALLOCATIONS.contains(&name) => allocation(rest),
            _ if COPIES.contains(&name) => tensor(&shape),
            _ => return None,
        })
    }
}

fn tensor(shape: &Term) -> Term {
    Term::node(Op::Tensor, vec![shape.clone()])
}

/// PyTorch takes a shape as one tuple or as separate sizes.
fn allocation(sizes: &[Term]) -> Term {
    let is_shape = |term: &Term| match term {
        Term::Node(Op::Attribute(name), _) => name == "shape",
        other => matches!(other, Term::Node(Op::Tuple, _)),
    };
    match sizes {
        [shape] if is_shape(shape) => tensor(shape),
        _ => tensor(&Term::node(Op::Tuple, sizes.to_vec())),
    }
}
