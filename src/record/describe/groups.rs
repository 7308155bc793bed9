//! Sorts a kernel's calls into the groups that one manifest entry can each describe.

use indexmap::IndexSet;

use crate::model::{Expr, Scalar, Value};
use crate::record::history::{Call, Kernel, Parameter, Passed};

pub struct Group<'a> {
    pub kernel: &'a Kernel,
    /// Never empty.
    pub calls: Vec<&'a Call>,
    /// Whether the library can choose among the autotuner's configs. If not, what the autotuner
    /// chose counts as passed by the caller.
    pub is_tunable: bool,
}

pub fn split(kernel: &Kernel) -> Vec<Group<'_>> {
    let whole = Group { kernel, calls: kernel.calls.iter().collect(), is_tunable: false };
    let is_tunable = whole.can_be_tuned();
    let mut groups: Vec<Group> = Vec::new();
    for call in &kernel.calls {
        if !groups.iter_mut().any(|group| group.admit(call)) {
            groups.push(Group { kernel, calls: vec![call], is_tunable });
        }
    }
    groups
}

fn type_of(passed: &Passed) -> Option<Scalar> {
    match passed {
        Passed::Pointer { to: scalar, .. } | Passed::Value(Value::Dtype { dtype: scalar }) => {
            Some(*scalar)
        }
        Passed::Value(_) => None,
    }
}

impl<'a> Group<'a> {
    fn can_be_tuned(&self) -> bool {
        let configs = self.kernel.configs();
        let is_uniform = |parameter: &Parameter| {
            let settings = configs.iter().filter(|config| config.contains_key(&parameter.name));
            [0, configs.len()].contains(&settings.count())
        };
        let has_grid = (0..3).all(|axis| self.grid(axis).is_some());
        let is_understood = |call: &&Call| {
            let heuristics = self.kernel.parameters.iter().filter(|parameter| parameter.heuristic);
            let mut derived = heuristics.filter(|one| call.formulas.values.contains_key(&one.name));
            call.tuning
                .as_ref()
                .is_some_and(|tuning| !tuning.opaque && (has_grid || !tuning.grid_varies))
                && derived.all(|parameter| self.value(&parameter.name).is_some())
        };
        self.kernel.parameters.iter().all(is_uniform) && self.calls.iter().all(is_understood)
    }

    fn admit(&mut self, call: &'a Call) -> bool {
        self.calls.push(call);
        let first = self.calls[0];
        let fits = self.parameters().all(|one| self.fixed(one, first) == self.fixed(one, call))
            && self
                .parameters()
                .all(|one| self.types_of(one).len() < 2 || self.follows_variable(one));
        if !fits {
            self.calls.pop();
        }
        fits
    }

    /// What all of a group's calls must have in common about an argument.
    pub fn fixed(&self, parameter: &Parameter, call: &Call) -> String {
        match &call.args[&parameter.name] {
            Passed::Pointer { block: Some(block), .. } => format!("{block:?}"),
            Passed::Pointer { .. } | Passed::Value(Value::Null) => "none".to_owned(),
            Passed::Value(Value::Text(text)) => format!("'{text}"),
            Passed::Value(
                Value::DottedName { dotted_name: expression }
                | Value::Python { python: expression },
            ) => expression.clone(),
            Passed::Value(value @ Value::Float(_)) if parameter.constexpr => value.to_string(),
            Passed::Value(value @ Value::Unsigned(_)) if parameter.constexpr => value.to_string(),
            Passed::Value(Value::Float(_)) => "float".to_owned(),
            Passed::Value(Value::Dtype { .. }) => "dtype".to_owned(),
            Passed::Value(Value::Bool(_)) => "bool".to_owned(),
            Passed::Value(Value::Int(_) | Value::Unsigned(_)) => "int".to_owned(),
        }
    }

    pub fn is_tuned(&self, name: &str) -> bool {
        self.is_tunable && self.kernel.configs().iter().any(|config| config.contains_key(name))
    }

    /// Those that no config sets.
    pub fn parameters(&self) -> impl Iterator<Item = &'a Parameter> {
        self.kernel.parameters.iter().filter(|parameter| !self.is_tuned(&parameter.name))
    }

    pub fn passed(&self, name: &str) -> impl Iterator<Item = &'a Passed> {
        self.calls.iter().map(move |call| &call.args[name])
    }

    pub fn types_of(&self, parameter: &Parameter) -> IndexSet<Scalar> {
        self.passed(&parameter.name).filter_map(type_of).collect()
    }

    /// The type variable's value in each call: that of the first argument whose type varies.
    pub fn variable(&self) -> Option<Vec<Scalar>> {
        let mut varying = self.parameters().filter(|parameter| self.types_of(parameter).len() > 1);
        varying.find_map(|parameter| self.passed(&parameter.name).map(type_of).collect())
    }

    pub fn follows_variable(&self, parameter: &Parameter) -> bool {
        self.variable().is_some_and(|variable| {
            let mut pairs = self.passed(&parameter.name).map(type_of).zip(variable);
            pairs.all(|(own, variable)| own.is_none_or(|own| own == variable))
        })
    }

    /// What `of` gives for every call, if it is the same for all.
    pub fn agreed<T: PartialEq>(&self, of: impl Fn(&'a Call) -> Option<T>) -> Option<T> {
        let first = of(self.calls.first()?)?;
        self.calls.iter().all(|call| of(call).as_ref() == Some(&first)).then_some(first)
    }

    pub fn grid(&self, axis: usize) -> Option<&'a Expr> {
        self.agreed(|call| call.formulas.grid[axis].as_ref())
    }

    pub fn value(&self, name: &str) -> Option<&'a Expr> {
        self.agreed(|call| call.formulas.values.get(name))
    }
}
