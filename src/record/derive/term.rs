//! What a Python expression is known to compute, whatever the values of one run.

use crate::model::expr::{Binary, Unary};

/// Repeated substitution can double a term at each line.
const MAX_SIZE: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// Equal to nothing that we can name, not even to another `Unknown`.
    Unknown,
    Int(i64),
    None,
    Text(String),
    /// One binding of a variable, whose value the code does not spell out.
    Symbol(usize),
    /// The dict that grid functions and heuristics receive.
    Arguments,
    /// An item of that dict.
    Argument(String),
    /// A library's function, by its last name.
    Builtin(String),
    Closure(usize),
    Node(Op, Vec<Term>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Unary(Unary),
    Binary(Binary),
    If,
    /// Python's `/`, which only `ceil` brings back to integers.
    Ratio,
    Tuple,
    Item(i64),
    /// `shape` and `stride` are a tensor's, as tuples.
    Attribute(String),
    /// Of a tuple's items.
    Product,
    /// A new tensor, of the operand's shape.
    Tensor,
}

impl Term {
    pub fn node(op: Op, operands: Vec<Self>) -> Self {
        let unknown = op != Op::Tuple && operands.contains(&Self::Unknown);
        if unknown || operands.iter().map(Self::size).sum::<usize>() > MAX_SIZE {
            return Self::Unknown;
        }
        match (&op, operands.as_slice()) {
            (Op::Unary(Unary::Negate), [Self::Int(value)]) => Self::Int(value.saturating_neg()),
            (Op::Item(index), [Self::Node(Op::Tuple, items)]) => {
                position(*index, items.len()).map_or(Self::Unknown, |at| items[at].clone())
            }
            (Op::Product, [Self::Node(Op::Tuple, items)]) => {
                let multiply = |left, right| Self::binary(Binary::Multiply, left, right);
                items.iter().cloned().reduce(multiply).unwrap_or(Self::Int(1))
            }
            (Op::Attribute(name), [Self::Node(Op::Tensor, shape)]) if name == "shape" => {
                shape[0].clone()
            }
            _ => Self::Node(op, operands),
        }
    }

    pub fn binary(operator: Binary, left: Self, right: Self) -> Self {
        Self::node(Op::Binary(operator), vec![left, right])
    }

    pub fn unary(operator: Unary, operand: Self) -> Self {
        Self::node(Op::Unary(operator), vec![operand])
    }

    pub fn item(&self, index: i64) -> Self {
        Self::node(Op::Item(index), vec![self.clone()])
    }

    pub fn product(&self) -> Self {
        Self::node(Op::Product, vec![self.clone()])
    }

    pub fn operands(&self) -> &[Self] {
        if let Self::Node(_, operands) = self { operands } else { &[] }
    }

    fn size(&self) -> usize {
        1 + self.operands().iter().map(Self::size).sum::<usize>()
    }

    pub fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.operands().iter().any(|operand| operand.any(test))
    }

    /// Whether it is arithmetic on numbers that are written out.
    pub fn is_literal(&self) -> bool {
        match self {
            Self::Node(Op::Unary(_) | Op::Binary(_), parts) => parts.iter().all(Self::is_literal),
            other => matches!(other, Self::Int(_)),
        }
    }

    /// Whether it can only be true or false.
    pub fn is_condition(&self) -> bool {
        use Binary::{And, Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual, Or};
        matches!(
            self,
            Self::Node(
                Op::Unary(Unary::Not)
                    | Op::Binary(
                        Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual | And | Or
                    ),
                _
            )
        )
    }

    /// Rebuilds the term from its leaves up, passing each part through `change`.
    pub fn rewrite(&self, change: &dyn Fn(Self) -> Self) -> Self {
        change(match self {
            Self::Node(op, operands) => {
                Self::node(op.clone(), operands.iter().map(|part| part.rewrite(change)).collect())
            }
            leaf => leaf.clone(),
        })
    }
}

/// Where a Python index, which may count from the end, falls.
pub fn position(index: i64, length: usize) -> Option<usize> {
    let distance = usize::try_from(index.unsigned_abs()).ok()?;
    if index < 0 { length.checked_sub(distance) } else { (distance < length).then_some(distance) }
}
