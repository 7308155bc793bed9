//! Python syntax trees, as the hook writes them: the `ast` module's nodes, in JSON.

use serde_json::Value as Json;

#[derive(Clone, Copy)]
pub struct Syntax<'a>(pub &'a Json);

impl<'a> Syntax<'a> {
    /// The node's class, such as `BinOp`; empty for an absent node.
    pub fn kind(self) -> &'a str {
        self.text("kind")
    }

    pub fn get(self, field: &str) -> Self {
        Self(&self.0[field])
    }

    pub fn text(self, field: &str) -> &'a str {
        self.0[field].as_str().unwrap_or("")
    }

    pub fn list(self, field: &str) -> Vec<Self> {
        self.0[field].as_array().into_iter().flatten().map(Self).collect()
    }

    pub fn children(self) -> Vec<Self> {
        let fields = self.0.as_object().into_iter().flat_map(|fields| fields.values());
        let nodes = fields.flat_map(|field| match field {
            Json::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        });
        nodes.filter(|node| node.is_object()).map(Self).collect()
    }

    /// This node and those below it, without entering nested functions and classes.
    pub fn walk(self) -> Vec<Self> {
        let mut nodes = vec![self];
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            if !node.is_definition() {
                nodes.extend(node.children());
            }
            next += 1;
        }
        nodes
    }

    fn is_definition(self) -> bool {
        matches!(self.kind(), "FunctionDef" | "AsyncFunctionDef" | "ClassDef" | "Lambda")
    }

    pub fn contains(self, other: Self) -> bool {
        self.walk().iter().any(|node| std::ptr::eq(node.0, other.0))
    }

    /// A function's or module's statements, or a lambda's one expression.
    pub fn body(self) -> Vec<Self> {
        if self.kind() == "Lambda" { vec![self.get("body")] } else { self.list("body") }
    }

    /// The names of the parameters that a function takes by position.
    pub fn positional_parameters(self) -> Vec<&'a str> {
        let parameters = [self.get("args").list("posonlyargs"), self.get("args").list("args")];
        parameters.concat().into_iter().map(|parameter| parameter.text("arg")).collect()
    }

    pub fn parameters(self) -> Vec<&'a str> {
        let parameters =
            self.get("args").children().into_iter().filter(|node| node.kind() == "arg");
        parameters.map(|parameter| parameter.text("arg")).collect()
    }

    /// `a.b.c`, if this is a name or a chain of attributes on one.
    pub fn dotted(self) -> Option<String> {
        match self.kind() {
            "Name" => Some(self.text("id").to_owned()),
            "Attribute" => Some(format!("{}.{}", self.get("value").dotted()?, self.text("attr"))),
            _ => None,
        }
    }

    /// The variables that running this node may bind, or store an item into.
    pub fn assigned_names(self) -> Vec<&'a str> {
        let assigned = |node: Self| match (node.kind(), node.get("ctx").kind()) {
            ("Name", "Store" | "Del") => node.text("id"),
            ("Subscript", "Store" | "Del") => node.get("value").text("id"),
            ("MatchAs" | "MatchStar", _) => node.text("name"),
            _ if node.is_definition() => node.text("name"),
            _ => "",
        };
        self.walk().into_iter().map(assigned).filter(|name| !name.is_empty()).collect()
    }

    /// Whether this is `something[…](…)`, written over `line`.
    pub fn is_launch_at(self, line: u64) -> bool {
        let bound = |end: usize| self.0["lines"][end].as_u64().unwrap_or(0);
        self.kind() == "Call"
            && self.get("func").kind() == "Subscript"
            && (bound(0)..=bound(1)).contains(&line)
    }
}
