//! Derives a launch's grid, computed arguments, shapes and conditions from the code that made it.
//!
//! Two things are the same only if the code says so, never because their values were equal. The
//! observed values serve only to reject a formula.

mod expressions;
mod site;
mod statements;
mod term;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use self::site::Site;
use self::term::{Op, Term};
use super::events::{Argument, Functions, Launch, Layout};
use crate::model::expr::{Binary, EvalError, KEYWORDS, SM_COUNT, Unary};
use crate::model::{Expr, is_identifier};

/// Expressions over the kernel's parameters and the host arguments, each true of the launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Formulas {
    pub grid: [Option<Expr>; 3],
    /// Of constexpr arguments and heuristics.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub values: IndexMap<String, Expr>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub layouts: IndexMap<String, Shape>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Expr>,
    /// The arguments that are a tensor's strides.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub strides: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub sizes: Vec<Expr>,
    /// Absent if it is contiguous.
    pub strides: Option<Vec<Expr>>,
}

/// The formulas, and the values of the host arguments that they name.
pub fn derive(launch: &Launch, functions: &Functions) -> (Formulas, IndexMap<String, i64>) {
    let site = Site::read(launch, functions);
    let given = launch
        .args
        .keys()
        .filter(|name| !launch.is_tuned(name) && !launch.heuristics.contains_key(*name));
    let passed = given.map(|name| (name.as_str(), site.settle(&site.trace.arguments[name])));
    let mut writer = Writer {
        launch,
        site: &site,
        passed: passed.collect(),
        hosts: Vec::new(),
        equal: Vec::new(),
    };
    let formulas = Formulas {
        grid: writer.grid(),
        values: writer.values(),
        strides: writer.strides(),
        layouts: writer.layouts(),
        requires: writer.requires(),
    };
    (formulas, writer.hosts.into_iter().map(|host| (host.name, host.value)).collect())
}

/// What a formula is for decides what it may do.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// May add host arguments. A variable that holds a literal may be a size, and becomes one.
    Grid,
    /// Takes a variable that holds a literal as that literal.
    Value,
    /// May name the grid's host arguments, and use what the code asserts to be equal.
    Shape,
}

struct Writer<'a> {
    launch: &'a Launch,
    site: &'a Site<'a>,
    /// What the launching code passed, by parameter.
    passed: Vec<(&'a str, Term)>,
    hosts: Vec<site::Known>,
    /// Arguments that were one variable in the code, of which a formula names only the first.
    equal: Vec<Expr>,
}

impl Writer<'_> {
    fn grid(&mut self) -> [Option<Expr>; 3] {
        let mut grid = [const { Some(Expr::Int(1)) }; 3];
        for ((index, axis), size) in (0..).zip(&mut grid).zip(&self.launch.grid) {
            let term = self.site.settle(&self.site.grid.item(index));
            let is_sound = !term.any(&|part| part.is_literal() && self.is_runtime_size(part));
            *axis = self.checked(&term, Purpose::Grid, *size).filter(|_| is_sound);
        }
        // A bare number may have been worked out by hand, from a size that is written elsewhere.
        let is_written_out =
            |term: &Term| term.is_literal() || self.site.literal_of(term).is_some();
        let mut written_out = self.passed.iter().filter(|(_, term)| is_written_out(term));
        if grid.iter().all(|axis| *axis == Some(Expr::Int(1)))
            && written_out.any(|(_, term)| self.is_runtime_size(term))
        {
            grid[0] = None;
        }
        grid.map(|axis| axis.filter(|axis| *axis == Expr::Int(1) || !axis.names().is_empty()))
    }

    /// Whether `term` was passed as a run-time argument above 1.
    fn is_runtime_size(&self, term: &Term) -> bool {
        self.passed.iter().any(|(name, passed)| {
            passed == term && !self.launch.is_constexpr(name) && self.launch.integer(name) > Some(1)
        })
    }

    fn values(&mut self) -> IndexMap<String, Expr> {
        let launch = self.launch;
        let mut formula = |name: &String| {
            let value = launch.integer(name)?;
            if let Some(term) = self.site.heuristics.get(name) {
                return self.checked(&self.site.settle(term), Purpose::Value, value);
            }
            if !launch.is_constexpr(name) || launch.is_tuned(name) {
                return None;
            }
            if launch.defaulted.contains(name) {
                return Some(Expr::Int(value));
            }
            // Two constexprs that were passed the same must not define each other.
            let term = self.site.settle(&self.site.trace.arguments[name]);
            let all = self.passed.clone();
            self.passed.retain(|(name, passed)| *passed != term || !launch.is_constexpr(name));
            let formula = self.checked(&term, Purpose::Value, value);
            self.passed = all;
            formula
        };
        launch.args.keys().filter_map(|name| Some((name.clone(), formula(name)?))).collect()
    }

    fn strides(&self) -> Vec<String> {
        let is_stride = |term: &Term| matches!(term.operands(), [Term::Node(Op::Attribute(name), _)] if name == "stride");
        let strides = self.passed.iter().filter(|(_, term)| is_stride(term));
        strides.map(|(name, _)| (*name).to_owned()).collect()
    }

    fn layouts(&mut self) -> IndexMap<String, Shape> {
        let launch = self.launch;
        let layout = |(name, argument): (&String, &Argument)| {
            let Argument::Pointer { layout: Some(layout), block, .. } = argument else {
                return None;
            };
            let tensor = &self.site.trace.arguments[name];
            let flat = |writer: &mut Self| writer.flat(tensor, layout).filter(|_| block.is_none());
            Some((name.clone(), self.shape(tensor, layout).or_else(|| flat(self))?))
        };
        launch.args.iter().filter_map(layout).collect()
    }

    fn shape(&mut self, tensor: &Term, layout: &Layout) -> Option<Shape> {
        let mut axes = |attribute, values: &[i64]| -> Vec<Option<Expr>> {
            let sequence = self.site.trace.attribute(tensor, attribute);
            let axis = |(index, value): (i64, &i64)| {
                self.checked(&self.site.settle(&sequence.item(index)), Purpose::Shape, *value)
            };
            (0..).zip(values).map(axis).collect()
        };
        let (sizes, mut strides) = (axes("shape", &layout.shape), axes("stride", &layout.strides));
        let sizes =
            sizes.into_iter().collect::<Option<Vec<_>>>().filter(|sizes| !sizes.is_empty())?;
        if strides.iter().all(Option::is_none) {
            return layout.is_contiguous().then_some(Shape { sizes, strides: None });
        }
        // A kernel that is not told the last stride takes it to be 1.
        if let (Some(last), Some(1)) = (strides.last_mut(), layout.strides.last()) {
            last.get_or_insert(Expr::Int(1));
        }
        Some(Shape { sizes, strides: Some(strides.into_iter().collect::<Option<_>>()?) })
    }

    fn flat(&mut self, tensor: &Term, layout: &Layout) -> Option<Shape> {
        let count = self.site.settle(&self.site.trace.attribute(tensor, "shape").product());
        let count = self.checked(&count, Purpose::Shape, layout.extent())?;
        let is_argument = count.as_name().is_some();
        (is_argument && layout.is_contiguous()).then(|| Shape { sizes: vec![count], strides: None })
    }

    fn requires(&mut self) -> Vec<Expr> {
        let mut pending: Vec<_> = self.site.trace.conditions.iter().rev().collect();
        let mut requires = Vec::new();
        while let Some(condition) = pending.pop() {
            if let Term::Node(Op::Binary(Binary::And), parts) = condition {
                pending.extend(parts.iter().rev());
            } else if condition.is_condition() {
                requires.extend(self.checked(&self.site.settle(condition), Purpose::Value, 1));
            }
        }
        requires.append(&mut self.equal);
        requires.retain(|condition| !condition.names().is_empty());
        indexmap::IndexSet::<Expr>::from_iter(requires).into_iter().collect()
    }

    /// The formula for `term`, if there is one and it gives the value that the launch had.
    fn checked(&mut self, term: &Term, purpose: Purpose, observed: i64) -> Option<Expr> {
        let before = (self.hosts.len(), self.equal.len());
        let is_right = |writer: &Self, expr: &Expr| {
            expr.eval(&|name| writer.value_of(name)) == Ok(observed)
                && expr.to_string().parse::<Expr>().is_ok()
        };
        let mut spellings = vec![term.clone()];
        if purpose == Purpose::Shape {
            spellings.extend(self.site.trace.equalities().into_iter().map(|(old, new)| {
                let (old, new) = (self.site.settle(old), self.site.settle(new));
                term.rewrite(&|part| if part == old { new.clone() } else { part })
            }));
        }
        spellings.iter().find_map(|term| {
            let formula = self.write(term, purpose).filter(|expr| is_right(self, expr));
            if formula.is_none() {
                self.hosts.truncate(before.0);
                self.equal.truncate(before.1);
            }
            formula
        })
    }

    fn value_of(&self, name: &str) -> Result<i64, EvalError> {
        let host = self.hosts.iter().find(|host| host.name == name).map(|host| host.value);
        let address = self.launch.args.get(name).map(|argument| match argument {
            Argument::Pointer { .. } => 16,
            _ => 0,
        });
        host.or(self.launch.integer(name)).or(address).ok_or(EvalError::Unknown(name.to_owned()))
    }

    fn write(&mut self, term: &Term, purpose: Purpose) -> Option<Expr> {
        if let Some(argument) = self.integer_argument(term, purpose) {
            return Some(argument);
        }
        let before = self.hosts.len();
        let written = match term {
            Term::Int(value) => Some(Expr::Int(*value)),
            Term::Argument(name) => self.launch.integer(name).map(|_| Expr::name(name)),
            Term::Node(op, operands) => self.write_operation(op, operands, purpose),
            _ if purpose == Purpose::Value => self.write(self.site.literal_of(term)?, purpose),
            _ => None,
        };
        written.or_else(|| {
            self.hosts.truncate(before);
            self.host_argument(term, purpose)
        })
    }

    fn write_operation(&mut self, op: &Op, operands: &[Term], purpose: Purpose) -> Option<Expr> {
        if let (Op::Binary(test @ (Binary::Equal | Binary::NotEqual)), [pointer, Term::None]) =
            (op, operands)
        {
            return Some(Expr::binary(*test, self.pointer_argument(pointer)?, Expr::Null));
        }
        if !matches!(op, Op::Unary(_) | Op::Binary(_) | Op::If) {
            return None;
        }
        let mut parts = operands.iter().map(|operand| self.write(operand, purpose));
        let mut next = || parts.next().flatten();
        match op {
            Op::Unary(Unary::Not) => Some(negate(next()?)),
            Op::Unary(operator) => Some(Expr::unary(*operator, next()?)),
            Op::Binary(operator) => Some(Expr::binary(*operator, next()?, next()?)),
            _ => Some(Expr::choose(next()?, next()?, next()?)),
        }
    }

    fn pointer_argument(&self, term: &Term) -> Option<Expr> {
        let name = match term {
            Term::Argument(name) => name,
            _ => self.passed.iter().find(|(_, passed)| passed == term)?.0,
        };
        self.launch.is_pointer_or_none(name).then(|| Expr::name(name))
    }

    /// The argument that was passed as `term`: a run-time one, if there is a choice.
    fn integer_argument(&mut self, term: &Term, purpose: Purpose) -> Option<Expr> {
        let matching = self.passed.iter().filter(|(name, passed)| {
            passed == term && !term.is_literal() && self.launch.integer(name).is_some()
        });
        let (constexprs, runtime): (Vec<&str>, Vec<&str>) =
            matching.map(|(name, _)| *name).partition(|name| self.launch.is_constexpr(name));
        let first = Expr::name(*runtime.first().or(constexprs.first())?);
        if purpose == Purpose::Shape && runtime.len() > 1 {
            return None;
        }
        let same = |other: &&str| Expr::binary(Binary::Equal, first.clone(), Expr::name(*other));
        self.equal.extend(runtime.iter().skip(1).map(same));
        Some(first)
    }

    fn host_argument(&mut self, term: &Term, purpose: Purpose) -> Option<Expr> {
        if let Some(host) = self.hosts.iter().find(|host| host.term == *term) {
            return (purpose != Purpose::Value).then(|| Expr::name(&host.name));
        }
        if purpose != Purpose::Grid || term.any(&|part| *part == Term::Unknown) {
            return None;
        }
        let known = self.site.known.iter().find(|known| known.term == *term);
        let (name, value) = match (known, term, self.site.literal_of(term)) {
            (Some(known), ..) => (&known.name, known.value),
            (_, Term::Symbol(id), Some(Term::Int(value))) => {
                (&self.site.trace.symbols[*id].name, *value)
            }
            _ => return None,
        };
        let name = unused_name(name, &|name| {
            self.launch.args.contains_key(name) || self.hosts.iter().any(|host| host.name == name)
        });
        self.hosts.push(site::Known { term: term.clone(), name: name.clone(), value });
        Some(Expr::Name(name))
    }
}

/// A name for a host argument, as near to `wanted` as can be.
pub fn unused_name(wanted: &str, is_taken: &dyn Fn(&str) -> bool) -> String {
    let mut name = if is_identifier(wanted) { wanted } else { "size" }.to_owned();
    while is_taken(&name) || name == SM_COUNT || name == "recorded" || KEYWORDS.contains(&&*name) {
        name.insert_str(0, "host_");
    }
    name
}

fn negate(condition: Expr) -> Expr {
    use Binary::{Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual};
    let pairs = [(Equal, NotEqual), (Less, GreaterEqual), (Greater, LessEqual)];
    let mut opposites = pairs.into_iter().chain(pairs.map(|(one, other)| (other, one)));
    match condition {
        Expr::Binary(operator, sides) => match opposites.find(|(one, _)| *one == operator) {
            Some((_, opposite)) => Expr::Binary(opposite, sides),
            None => Expr::unary(Unary::Not, Expr::Binary(operator, sides)),
        },
        other => Expr::unary(Unary::Not, other),
    }
}
