//! Parses expressions, with Python's precedence.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::{Binary, Expr, Unary};
use crate::diagnostic::suggest;

/// Words that cannot be used as names.
pub const KEYWORDS: [&str; 11] =
    ["and", "or", "not", "if", "else", "null", "None", "true", "True", "false", "False"];

const FUNCTIONS: [&str; 4] = ["cdiv", "min", "max", "next_pow2"];
// These bound the recursion of everything that walks a tree.
const MAX_OPERATORS: usize = 256;
const MAX_NESTING: usize = 64;

const COMPARISONS: [(&str, Binary); 6] = [
    ("==", Binary::Equal),
    ("!=", Binary::NotEqual),
    ("<=", Binary::LessEqual),
    (">=", Binary::GreaterEqual),
    ("<", Binary::Less),
    (">", Binary::Greater),
];
const SUMS: [(&str, Binary); 2] = [("+", Binary::Add), ("-", Binary::Subtract)];
const PRODUCTS: [(&str, Binary); 4] = [
    ("*", Binary::Multiply),
    ("//", Binary::Divide),
    ("/", Binary::Divide),
    ("%", Binary::Remainder),
];

#[derive(Debug)]
pub struct SyntaxError {
    pub cause: String,
    pub remedy: String,
    /// Bytes of the expression's text.
    pub span: Range<usize>,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

impl std::error::Error for SyntaxError {}

type Parsed = Result<Expr, SyntaxError>;

impl FromStr for Expr {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Parsed {
        let mut parser = Parser { text, at: 0, operators: 0, nesting: 0 };
        let expr = parser.conditional()?;
        if parser.peek().is_empty() { Ok(expr) } else { Err(parser.unexpected("an operator")) }
    }
}

impl Expr {
    /// Fails if its text is past the limits, as that of one put together from others can be.
    pub fn check_limits(&self) -> Result<(), SyntaxError> {
        fn size(expr: &Expr) -> usize {
            1 + expr.operands().iter().map(size).sum::<usize>()
        }
        // An operator nests at most twice, as in `-(…)`.
        if 2 * size(self) <= MAX_NESTING {
            Ok(())
        } else {
            self.to_string().parse::<Self>().map(drop)
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    operators: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    /// The next token, which is empty at the end.
    fn peek(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        let word = rest
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.')
            .unwrap_or(rest.len());
        let pair = ["==", "!=", "<=", ">=", "//", "&&", "||", "**", "<<", ">>"]
            .iter()
            .any(|p| rest.starts_with(p));
        let symbol = if pair { 2 } else { rest.chars().next().map_or(0, char::len_utf8) };
        &rest[..if word > 0 { word } else { symbol }]
    }

    fn accept(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn expect(&mut self, token: &str) -> Result<(), SyntaxError> {
        if self.accept(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn error(&mut self, cause: String, remedy: impl Into<String>) -> SyntaxError {
        let length = self.peek().len();
        SyntaxError { cause, remedy: remedy.into(), span: self.at..self.at + length }
    }

    fn unexpected(&mut self, wanted: &str) -> SyntaxError {
        let token = self.peek();
        let remedy = match token {
            "" => "finish it; inside [ ] or { }, quote an expression that has a comma",
            "&&" | "&" | "||" | "|" | "!" => "write `and`, `or` and `not`",
            "," => "write several expressions as a list: [a, b]",
            "=" => "write `==` to compare",
            "?" => "write `a if condition else b`",
            _ => {
                "expressions have + - * / %, comparisons, and, or, not, `a if c else b`, cdiv, min, max and next_pow2"
            }
        };
        let found = if token.is_empty() { "the end".to_owned() } else { format!("`{token}`") };
        self.error(format!("expected {wanted} in the expression, found {found}"), remedy)
    }

    fn too_large(&mut self) -> SyntaxError {
        let cause =
            format!("an expression may have {MAX_OPERATORS} operators, nested {MAX_NESTING} deep");
        self.error(cause, "move a part into a `host_args` entry with a `value`")
    }

    fn count(&mut self, operators: usize) -> Result<(), SyntaxError> {
        self.operators += operators;
        if self.operators > MAX_OPERATORS { Err(self.too_large()) } else { Ok(()) }
    }

    fn nested(&mut self, rule: fn(&mut Self) -> Parsed) -> Parsed {
        self.nesting += 1;
        let expr = if self.nesting > MAX_NESTING { Err(self.too_large()) } else { rule(self) };
        self.nesting -= 1;
        expr
    }

    fn operator(&mut self, table: &[(&str, Binary)]) -> Result<Option<Binary>, SyntaxError> {
        let found =
            table.iter().find(|(token, _)| self.accept(token)).map(|(_, operator)| *operator);
        self.count(found.iter().count())?;
        Ok(found)
    }

    fn chain(&mut self, table: &[(&str, Binary)], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(operator) = self.operator(table)? {
            left = Expr::binary(operator, left, operand(self)?);
        }
        Ok(left)
    }

    fn conditional(&mut self) -> Parsed {
        let then = self.disjunction()?;
        if !self.accept("if") {
            return Ok(then);
        }
        self.count(1)?;
        let condition = self.disjunction()?;
        self.expect("else")?;
        Ok(Expr::choose(condition, then, self.nested(Self::conditional)?))
    }

    fn disjunction(&mut self) -> Parsed {
        self.chain(&[("or", Binary::Or)], |parser| {
            parser.chain(&[("and", Binary::And)], Self::negation)
        })
    }

    fn negation(&mut self) -> Parsed {
        if !self.accept("not") {
            return self.comparison();
        }
        self.count(1)?;
        Ok(Expr::unary(Unary::Not, self.nested(Self::negation)?))
    }

    /// `a < b <= c` means `a < b and b <= c`.
    fn comparison(&mut self) -> Parsed {
        let mut left = self.sum()?;
        let mut tests = Vec::new();
        let mut copied = 0;
        while let Some(operator) = self.operator(&COMPARISONS)? {
            self.count(copied)?;
            let before = self.operators;
            let right = self.sum()?;
            copied = self.operators - before + 1;
            tests.push(Expr::binary(operator, std::mem::replace(&mut left, right.clone()), right));
        }
        Ok(tests
            .into_iter()
            .reduce(|all, test| Expr::binary(Binary::And, all, test))
            .unwrap_or(left))
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&SUMS, |parser| parser.chain(&PRODUCTS, Self::operand))
    }

    fn operand(&mut self) -> Parsed {
        let negative = self.accept("-");
        let token = self.peek();
        if token.starts_with(|c: char| c.is_ascii_digit()) {
            return self.number(token, negative);
        }
        if negative {
            self.count(1)?;
            return Ok(Expr::unary(Unary::Negate, self.nested(Self::operand)?));
        }
        if self.accept("(") {
            let inner = self.nested(Self::conditional)?;
            return self.expect(")").map(|()| inner);
        }
        let expr = match token {
            "null" | "None" => Expr::Null,
            "true" | "True" => Expr::Int(1),
            "false" | "False" => Expr::Int(0),
            _ if self.text[self.at + token.len()..].trim_start().starts_with('(') => {
                return self.call(token);
            }
            _ if crate::model::is_identifier(token) && !KEYWORDS.contains(&token) => {
                Expr::name(token)
            }
            _ => return Err(self.unexpected("a number or a name")),
        };
        self.at += token.len();
        Ok(expr)
    }

    fn number(&mut self, token: &str, negative: bool) -> Parsed {
        let digits = token.replace('_', "");
        let (digits, radix) = digits.strip_prefix("0x").map_or((&*digits, 10), |hex| (hex, 16));
        let magnitude = i128::from_str_radix(digits, radix).ok();
        let value =
            magnitude.and_then(|value| i64::try_from(if negative { -value } else { value }).ok());
        let value = value.ok_or_else(|| {
            self.error(
                format!("`{token}` is not a 64-bit integer"),
                "expressions hold whole numbers only",
            )
        })?;
        self.at += token.len();
        Ok(Expr::Int(value))
    }

    fn call(&mut self, token: &str) -> Parsed {
        let name = match token.trim_start_matches("triton.").trim_start_matches("tl.") {
            "next_power_of_2" => "next_pow2",
            name if FUNCTIONS.contains(&name) => name,
            _ => {
                return Err(
                    self.error(format!("unknown function `{token}`"), suggest(token, FUNCTIONS))
                );
            }
        };
        let span = self.at..self.at + token.len();
        self.at = span.end;
        self.expect("(")?;
        let first = self.nested(Self::conditional)?;
        let mut rest = Vec::new();
        while self.accept(",") {
            self.count(1)?;
            rest.push(self.nested(Self::conditional)?);
        }
        self.expect(")")?;
        let operator = match (name, rest.len()) {
            ("next_pow2", 0) => return self.count(1).map(|()| Expr::unary(Unary::NextPow2, first)),
            ("cdiv", 1) => Binary::CeilDivide,
            ("min", 1..) => Binary::Min,
            ("max", 1..) => Binary::Max,
            _ => {
                let cause = format!("`{name}` cannot take {} operands", rest.len() + 1);
                let remedy = "write cdiv(a, b), min(a, b, …), max(a, b, …) or next_pow2(a)".into();
                return Err(SyntaxError { cause, remedy, span });
            }
        };
        Ok(rest.into_iter().fold(first, |left, right| Expr::binary(operator, left, right)))
    }
}
