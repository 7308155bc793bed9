//! Reads the code around one launch, and pairs its terms with the values that they had.

use indexmap::IndexMap;

use super::statements::{ScopeId, Trace};
use super::term::{Op, Term, position};
use crate::record::events::{Argument, Functions, Launch, Size, Sizes};
use crate::record::syntax::Syntax;

/// An integer that the program had at hand when it launched.
pub struct Known {
    pub term: Term,
    pub name: String,
    pub value: i64,
}

pub struct Site<'a> {
    pub trace: Trace<'a>,
    pub grid: Term,
    pub heuristics: IndexMap<String, Term>,
    /// Variables come first, as they have the better names.
    pub known: Vec<Known>,
    lengths: Vec<(Term, usize)>,
}

impl<'a> Site<'a> {
    pub fn read(launch: &Launch, functions: &'a Functions) -> Self {
        let mut site = Self {
            trace: Trace::new(functions),
            grid: Term::Unknown,
            heuristics: IndexMap::new(),
            known: Vec::new(),
            lengths: Vec::new(),
        };
        let scope = site.read_launch(launch);
        for (name, argument) in &launch.args {
            if site.trace.arguments.get(name).is_none_or(|term| *term == Term::Unknown) {
                let symbol = site.trace.symbol(name, Term::Unknown);
                site.trace.arguments.insert(name.clone(), symbol);
            }
            if let Argument::Pointer { layout: Some(layout), .. } = argument {
                site.note(site.trace.arguments[name].clone(), name, &Size::Tensor(layout.clone()));
            }
        }
        if launch.grid_function.is_some() {
            site.grid = site.call_grid_function(launch, scope).unwrap_or(Term::Unknown);
        }
        for (name, id) in &launch.heuristics {
            let function = id.as_ref().and_then(|id| functions.get(id));
            let function = function.map(|function| site.trace.function_term(function));
            let value = function.map_or(Term::Unknown, |function| site.apply(&function));
            site.heuristics.insert(name.clone(), value);
        }
        let settled: Vec<Term> = site.known.iter().map(|known| site.settle(&known.term)).collect();
        site.known.iter_mut().zip(settled).for_each(|(known, term)| known.term = term);
        site
    }

    /// Follows the launching function up to the launch, if that can be told from others.
    fn read_launch(&mut self, launch: &Launch) -> Option<ScopeId> {
        let function = self.trace.functions.get(&launch.site.function)?;
        let (syntax, line) = (function.syntax()?, launch.site.line);
        let nodes = syntax.body().into_iter().flat_map(Syntax::walk);
        let &[call] = nodes.filter(|node| node.is_launch_at(line)).collect::<Vec<_>>().as_slice()
        else {
            return None;
        };
        let scope = self.trace.enter(function, syntax);
        self.trace.run_until(&syntax.body(), call, scope);
        self.note_all(&launch.site.sizes, scope);
        self.grid = self.trace.evaluate(call.get("func").get("slice"), scope);

        let by_position = self.positional_arguments(call, scope);
        self.trace.arguments.extend(launch.args.keys().cloned().zip(by_position));
        for keyword in call.list("keywords") {
            let value = self.trace.evaluate(keyword.get("value"), scope);
            self.trace.arguments.insert(keyword.text("arg").to_owned(), value);
        }
        Some(scope)
    }

    /// As far as their positions are certain.
    fn positional_arguments(&mut self, call: Syntax<'a>, scope: ScopeId) -> Vec<Term> {
        let mut terms = Vec::new();
        for node in call.list("args") {
            if node.kind() != "Starred" {
                terms.push(self.trace.evaluate(node, scope));
                continue;
            }
            let sequence = self.trace.evaluate(node.get("value"), scope);
            let Some(length) = self.length(&sequence) else { break };
            terms.extend((0..).take(length).map(|index| sequence.item(index)));
        }
        terms
    }

    fn call_grid_function(&mut self, launch: &Launch, site: Option<ScopeId>) -> Option<Term> {
        if matches!(self.grid, Term::Closure(_)) {
            return Some(self.apply(&self.grid.clone()));
        }
        let grid = launch.grid_function.as_ref()?;
        let function = self.trace.functions.get(grid.function.as_ref()?)?;
        let at_site = site.filter(|_| grid.defined_at_site);
        let scope = at_site.unwrap_or_else(|| self.trace.surroundings(function));
        self.note_all(&grid.sizes, scope);
        let closure = self.trace.closure(function.syntax()?, scope);
        Some(self.apply(&closure))
    }

    fn apply(&mut self, function: &Term) -> Term {
        match function {
            Term::Closure(closure) => self.trace.call(*closure, vec![Term::Arguments], Vec::new()),
            _ => Term::Unknown,
        }
    }

    fn note_all(&mut self, sizes: &Sizes, scope: ScopeId) {
        let (integers, others): (Vec<_>, Vec<_>) =
            sizes.iter().partition(|(_, size)| matches!(size, Size::One(_)));
        for (dotted, size) in integers.into_iter().chain(others) {
            let mut parts = dotted.split('.');
            let root = self.trace.look_up(parts.next().unwrap_or(""), scope);
            let term = parts.fold(root, |owner, name| self.trace.attribute(&owner, name));
            self.note(term, dotted.rsplit('.').next().unwrap_or(""), size);
        }
    }

    fn note(&mut self, term: Term, name: &str, size: &Size) {
        match size {
            Size::One(value) => {
                self.known.push(Known { term, name: name.to_owned(), value: *value })
            }
            Size::Several(values) => self.note_items(&term, &format!("{name}_"), values),
            Size::Tensor(layout) => {
                let [shape, strides] =
                    ["shape", "stride"].map(|of| self.trace.attribute(&term, of));
                let count = layout.shape.iter().product();
                self.note_items(&shape, &format!("{name}_size"), &layout.shape);
                self.note_items(&strides, &format!("{name}_stride"), &layout.strides);
                self.note(shape.product(), &format!("{name}_numel"), &Size::One(count));
            }
        }
    }

    fn note_items(&mut self, sequence: &Term, stem: &str, values: &[i64]) {
        self.lengths.push((sequence.clone(), values.len()));
        for (index, value) in (0..).zip(values) {
            self.note(sequence.item(index), &format!("{stem}{index}"), &Size::One(*value));
        }
    }

    fn length(&self, sequence: &Term) -> Option<usize> {
        match sequence {
            Term::Unknown => None,
            Term::Node(Op::Tuple, items) => Some(items.len()),
            _ => self.lengths.iter().find(|(term, _)| term == sequence).map(|(_, length)| *length),
        }
    }

    /// Spells `shape[-1]` as `shape[1]` where the rank is known, so that the two compare equal.
    pub fn settle(&self, term: &Term) -> Term {
        let from_start = |term: &Term| {
            let (Term::Node(Op::Item(index), _), [sequence]) = (term, term.operands()) else {
                return None;
            };
            Some(sequence.item(position(*index, self.length(sequence)?)?.try_into().ok()?))
        };
        term.rewrite(&|part| from_start(&part).unwrap_or(part))
    }

    /// The literal that a variable was given, or the value that a global has.
    pub fn literal_of(&self, term: &Term) -> Option<&Term> {
        let Term::Symbol(id) = term else { return None };
        Some(&self.trace.symbols[*id].definition).filter(|value| value.is_literal())
    }
}
