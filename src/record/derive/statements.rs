//! Follows a function's statements, keeping what each variable is known to hold.
//!
//! Nothing is inferred from a branch or a loop: whatever it assigns becomes a new symbol.

use std::collections::HashMap;
use std::path::Path;

use super::term::{Op, Term};
use crate::model::expr::{Binary, Unary};
use crate::record::events::{Function, Functions, Size};
use crate::record::syntax::Syntax;

/// Bound the work of inlining helpers that call themselves.
const MAX_CALL_DEPTH: usize = 6;
const MAX_CALLS: usize = 1000;

pub type ScopeId = usize;

struct Scope<'a> {
    /// What resolves the names that no variable has.
    function: &'a Function,
    parent: Option<ScopeId>,
    variables: HashMap<String, Term>,
}

pub struct Symbol {
    pub name: String,
    /// A literal that it was given, the tensor that it holds, or `Unknown`.
    pub definition: Term,
}

pub struct Trace<'a> {
    pub(super) functions: &'a Functions,
    scopes: Vec<Scope<'a>>,
    modules: HashMap<&'a Path, ScopeId>,
    globals: HashMap<(&'a Path, String), Term>,
    closures: Vec<(Syntax<'a>, ScopeId)>,
    depth: usize,
    calls: usize,
    pub symbols: Vec<Symbol>,
    /// What the kernel was passed, by parameter.
    pub arguments: HashMap<String, Term>,
    /// What the code makes sure of before the launch.
    pub conditions: Vec<Term>,
}

impl<'a> Trace<'a> {
    pub fn new(functions: &'a Functions) -> Self {
        Self {
            functions,
            scopes: Vec::new(),
            modules: HashMap::new(),
            globals: HashMap::new(),
            closures: Vec::new(),
            depth: 0,
            calls: 0,
            symbols: Vec::new(),
            arguments: HashMap::new(),
            conditions: Vec::new(),
        }
    }

    pub fn symbol(&mut self, name: &str, definition: Term) -> Term {
        self.symbols.push(Symbol { name: name.to_owned(), definition });
        Term::Symbol(self.symbols.len() - 1)
    }

    fn scope(&mut self, function: &'a Function, parent: Option<ScopeId>) -> ScopeId {
        self.scopes.push(Scope { function, parent, variables: HashMap::new() });
        self.scopes.len() - 1
    }

    fn module_of(&mut self, function: &'a Function) -> ScopeId {
        let known = self.modules.get(function.file.as_path()).copied();
        let module = known.unwrap_or_else(|| self.scope(function, None));
        self.modules.insert(&function.file, module);
        module
    }

    /// The scope around a function whose definition we did not follow.
    pub fn surroundings(&mut self, function: &'a Function) -> ScopeId {
        let module = self.module_of(function);
        let scope = self.scope(function, Some(module));
        function.free.iter().for_each(|name| self.assign(name, Term::Unknown, scope));
        scope
    }

    /// The scope in which `function` starts to run, on arguments that we know nothing of.
    pub fn enter(&mut self, function: &'a Function, syntax: Syntax) -> ScopeId {
        if syntax.kind() == "Module" {
            return self.module_of(function);
        }
        let scope = self.surroundings(function);
        syntax.parameters().iter().for_each(|name| self.assign(name, Term::Unknown, scope));
        scope
    }

    pub fn closure(&mut self, syntax: Syntax<'a>, scope: ScopeId) -> Term {
        self.closures.push((syntax, scope));
        Term::Closure(self.closures.len() - 1)
    }

    pub(super) fn variable(&self, name: &str, scope: ScopeId) -> Option<Term> {
        let Scope { variables, parent, .. } = &self.scopes[scope];
        variables.get(name).cloned().or_else(|| self.variable(name, (*parent)?))
    }

    /// A variable, which is a global if nothing has bound it.
    pub fn look_up(&mut self, name: &str, scope: ScopeId) -> Term {
        let function = self.scopes[scope].function;
        let global = (function.file.as_path(), name.to_owned());
        if let Some(term) = self.variable(name, scope).or(self.globals.get(&global).cloned()) {
            return term;
        }
        let value = match function.globals.get(name) {
            Some(Size::One(value)) => Term::Int(*value),
            _ => Term::Unknown,
        };
        let symbol = self.symbol(name, value);
        self.globals.insert(global, symbol.clone());
        symbol
    }

    pub(super) fn callee(&self, dotted: &str, scope: ScopeId) -> Option<&'a Function> {
        self.functions.get(self.scopes[scope].function.callees.get(dotted)?)
    }

    fn assign(&mut self, name: &str, value: Term, scope: ScopeId) {
        // Two variables that hold the same number, or tensors of one shape, are still two.
        let needs_identity =
            value.is_literal() || matches!(value, Term::Unknown | Term::Node(Op::Tensor, _));
        let value = if needs_identity { self.symbol(name, value) } else { value };
        self.scopes[scope].variables.insert(name.to_owned(), value);
    }

    fn unpack(&mut self, target: Syntax, value: Term, scope: ScopeId) {
        let parts = target.list("elts");
        if target.kind() == "Name" {
            self.assign(target.text("id"), value, scope);
        } else if parts.is_empty() || parts.iter().any(|part| part.kind() == "Starred") {
            self.forget(target, scope);
        } else {
            (0..).zip(parts).for_each(|(index, part)| self.unpack(part, value.item(index), scope));
        }
    }

    fn forget(&mut self, node: Syntax, scope: ScopeId) {
        node.assigned_names().iter().for_each(|name| self.assign(name, Term::Unknown, scope));
    }

    fn require(&mut self, condition: Term) {
        if self.depth == 0 {
            self.conditions.push(condition);
        }
    }

    fn execute(&mut self, statement: Syntax<'a>, scope: ScopeId) {
        let kind = statement.kind();
        if statement.walk().iter().any(|node| node.kind() == "NamedExpr") {
            return self.forget(statement, scope);
        }
        match kind {
            "Assign" | "AnnAssign" => {
                let value = self.evaluate(statement.get("value"), scope);
                for target in [statement.list("targets"), vec![statement.get("target")]].concat() {
                    self.unpack(target, value.clone(), scope);
                }
            }
            "AugAssign" => {
                let [left, right] =
                    ["target", "value"].map(|side| self.evaluate(statement.get(side), scope));
                let value = super::expressions::arithmetic(statement.get("op").kind(), left, right);
                self.unpack(statement.get("target"), value, scope);
            }
            "FunctionDef" if statement.list("decorator_list").is_empty() => {
                let closure = self.closure(statement, scope);
                self.assign(statement.text("name"), closure, scope);
            }
            "Assert" => {
                let condition = self.evaluate(statement.get("test"), scope);
                self.require(condition);
            }
            _ => {
                let leaves = |last: &Syntax| matches!(last.kind(), "Raise" | "Return");
                if kind == "If" && statement.list("body").last().is_some_and(leaves) {
                    let condition = self.evaluate(statement.get("test"), scope);
                    self.require(Term::unary(Unary::Not, condition));
                }
                self.forget(statement, scope);
            }
        }
    }

    /// Runs `statements` up to `launch`, which one of them holds.
    pub fn run_until(&mut self, statements: &[Syntax<'a>], launch: Syntax, scope: ScopeId) {
        for &statement in statements {
            if !statement.contains(launch) {
                self.execute(statement, scope);
                continue;
            }
            let holds_launch = |block: &Vec<Syntax>| block.iter().any(|node| node.contains(launch));
            let block = ["body", "orelse"].map(|field| statement.list(field));
            let found = block.iter().position(holds_launch);
            match (statement.kind(), found) {
                ("If", Some(branch)) => {
                    let test = self.evaluate(statement.get("test"), scope);
                    self.require(if branch == 0 { test } else { Term::unary(Unary::Not, test) });
                    self.forget(statement.get("test"), scope);
                }
                ("With", Some(_)) => {
                    statement.list("items").into_iter().for_each(|item| self.forget(item, scope));
                }
                ("Try", Some(0)) => {}
                ("Assign", _) => self.forget(statement.get("value"), scope),
                _ => self.forget(statement, scope),
            }
            if let Some(branch) = found {
                self.run_until(&block[branch], launch, scope);
            }
            return;
        }
    }

    /// What a function of the program returns.
    pub fn call(&mut self, closure: usize, given: Vec<Term>, named: Vec<(&str, Term)>) -> Term {
        let (syntax, parent) = self.closures[closure];
        self.calls += 1;
        if self.depth == MAX_CALL_DEPTH || self.calls > MAX_CALLS {
            return Term::Unknown;
        }
        let scope = self.scope(self.scopes[parent].function, Some(parent));
        syntax.parameters().iter().for_each(|name| self.assign(name, Term::Unknown, scope));
        let bound = syntax.positional_parameters().into_iter().zip(given).chain(named);
        self.scopes[scope].variables.extend(bound.map(|(name, value)| (name.to_owned(), value)));
        self.depth += 1;
        let result = self.result_of(syntax, scope);
        self.depth -= 1;
        result
    }

    fn result_of(&mut self, function: Syntax<'a>, scope: ScopeId) -> Term {
        if function.kind() == "Lambda" {
            return self.evaluate(function.get("body"), scope);
        }
        for statement in function.body() {
            if statement.kind() == "Return" {
                return self.evaluate(statement.get("value"), scope);
            }
            if statement.walk().iter().any(|node| node.kind() == "Return") {
                break;
            }
            self.execute(statement, scope);
        }
        Term::Unknown
    }

    /// Pairs of terms that the conditions say are equal, both ways round.
    pub fn equalities(&self) -> Vec<(&Term, &Term)> {
        let (mut pairs, mut pending) = (Vec::new(), Vec::from_iter(&self.conditions));
        while let Some(condition) = pending.pop() {
            match (condition, condition.operands()) {
                (Term::Node(Op::Binary(Binary::And), _), parts) => pending.extend(parts),
                (Term::Node(Op::Binary(Binary::Equal), _), [left, right]) => {
                    pairs.extend([(left, right), (right, left)]);
                }
                _ => {}
            }
        }
        pairs
    }
}
