//! Reads AKG's `KERNEL.json`, and `KERNEL_shape_info.json` where the former lacks the shapes.

use std::collections::HashSet;

use anyhow::Result;

use crate::diagnostic::{Place, suggest};
use crate::digest::Digest;
use crate::manifest::{Library, read};
use crate::model::Expr;
use crate::yaml::{self, Data, Fields, Node};

pub const GRID: [&str; 3] = ["blockIdx.x", "blockIdx.y", "blockIdx.z"];
pub const BLOCK: [&str; 3] = ["threadIdx.x", "threadIdx.y", "threadIdx.z"];
const MAX_TILES: usize = 32;

pub struct Mapping {
    pub entry: String,
    pub sha256: Option<(Digest, Place)>,
    /// [`BLOCK`], then [`GRID`], then the sequential loops.
    pub dimensions: Vec<Dimension>,
    pub dynamic: Option<Dynamic>,
    /// Whether the file states that the kernel reduces with atomics.
    pub atomic: bool,
}

pub struct Dimension {
    pub name: String,
    /// With an axis, the dimension is that length divided by `number`, rounded up.
    pub axis: Option<Expr>,
    /// Literal, unless it is a tile's placeholder.
    pub number: i64,
}

pub struct Dynamic {
    pub host_shapes: Vec<Vec<Expr>>,
    pub device_shapes: Vec<Vec<Expr>>,
    pub tiles: Vec<Tile>,
    pub reduction: Option<Reduction>,
    pub atomic: bool,
}

/// One of `runtimeVars`.
pub struct Tile {
    /// Negative for an argument that is the negated tile.
    pub placeholder: i64,
    pub arg_index: u32,
    pub candidates: String,
    pub mark: String,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub struct Reduction {
    pub algorithm: Algorithm,
    pub static_size: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Algorithm {
    X,
    Y,
    Small,
}

impl Mapping {
    pub fn read(node: &Node, library: &Library) -> Result<Self> {
        let name = node.text("the mapping file's name")?;
        let path = library.folder.join(library.read_file(name, node)?);
        let document = yaml::read(&path)?;
        let fields = document.open_fields("a mapping file")?;
        let dynamic = match fields.get("is_dynamic").map_or(Ok(false), Node::bool)? {
            false => None,
            true if fields.get("hostShapes").is_some() => Some(Dynamic::read(&fields)?),
            true => {
                let beside = library.read_file(
                    &format!("{}_shape_info.json", name.trim_end_matches(".json")),
                    node,
                )?;
                Some(Dynamic::read(
                    &yaml::read(&library.folder.join(beside))?.open_fields("a shape file")?,
                )?)
            }
        };
        let shapes = dynamic.as_ref().map_or(&[][..], |dynamic| &dynamic.host_shapes);
        let loops = fields
            .all()
            .iter()
            .map(|entry| entry.name)
            .filter(|name| *name == "Seq" || name.starts_with("Seq."));
        let dimension = |name: &str| Dimension::read(name, fields.require(name, "1")?, shapes);
        let default_entry = || format!("{}_kernel", path.file_stem().unwrap_or_default().display());
        let sha256 = |node: &Node| {
            let digest =
                node.text("a SHA-256")?.parse().map_err(|_| node.expected("64 hex digits"))?;
            anyhow::Ok((digest, node.place.clone()))
        };
        Ok(Self {
            entry: fields
                .get("kernelName")
                .map(|node| node.text("a name"))
                .transpose()?
                .map_or_else(default_entry, str::to_owned),
            sha256: fields.get("sha256").map(sha256).transpose()?,
            dimensions: BLOCK
                .into_iter()
                .chain(GRID)
                .chain(loops)
                .map(dimension)
                .collect::<Result<_>>()?,
            atomic: dynamic.as_ref().map_or_else(|| read_atomic(&fields), |it| Ok(it.atomic))?,
            dynamic,
        })
    }
}

fn read_atomic(fields: &Fields) -> Result<bool> {
    let Some(support) = fields.get("SupportInfo") else { return Ok(false) };
    support.open_fields("`SupportInfo`")?.get("EnableAtomic").map_or(Ok(false), Node::bool)
}

impl Dimension {
    fn read(name: &str, node: &Node, host_shapes: &[Vec<Expr>]) -> Result<Self> {
        let (axis, number) = match (&node.data, node.items()) {
            (Data::List(_), [axis, divisor]) => (Some(size(axis, host_shapes)?), divisor),
            (Data::List(_), _) => {
                return Err(node.expected("a number, or a pair of a symbol and a divisor"));
            }
            _ => (None, node),
        };
        match number.integer()? {
            number @ 1.. => Ok(Self { name: name.to_owned(), axis, number }),
            _ => Err(number
                .place
                .error(format!("`{name}` needs a positive number"), "generate the file again")),
        }
    }
}

/// A size, whose symbols must all be in the host shapes.
fn size(node: &Node, host_shapes: &[Vec<Expr>]) -> Result<Expr> {
    let expr = read::expression(node)?.expr;
    let known: Vec<&str> = host_shapes.iter().flatten().flat_map(Expr::names).collect();
    match expr.names().into_iter().find(|symbol| !known.contains(symbol)) {
        Some(symbol) => Err(node
            .place
            .error(format!("no tensor in `hostShapes` binds `{symbol}`"), suggest(symbol, known))),
        None => Ok(expr),
    }
}

impl Dynamic {
    fn read(fields: &Fields) -> Result<Self> {
        let shapes =
            |node: &Node, axis: &dyn Fn(&Node) -> Result<Expr>| -> Result<Vec<Vec<Expr>>> {
                node.items().iter().map(|shape| shape.items().iter().map(axis).collect()).collect()
            };
        let example = "[[\"s0\"], [\"s0\"]]";
        let host_shapes = shapes(fields.require("hostShapes", example)?, &|axis| {
            Ok(read::expression(axis)?.expr)
        })?;
        let device_node = fields.require("deviceShapes", example)?;
        let device_shapes = shapes(device_node, &|axis| size(axis, &host_shapes))?;
        if device_shapes.len() != host_shapes.len() {
            let cause = format!(
                "`hostShapes` has {} tensors, and this has {}",
                host_shapes.len(),
                device_shapes.len()
            );
            return Err(device_node.place.error(cause, "generate the file again"));
        }
        let support =
            fields.get("SupportInfo").map(|node| node.open_fields("`SupportInfo`")).transpose()?;
        let atomic = read_atomic(fields)?;
        let reduction = support.as_ref().map(Reduction::read).transpose()?.flatten();
        let tiles = fields.get("runtimeVars").map_or(Ok(Vec::new()), Tile::read_all)?;
        Ok(Self { host_shapes, device_shapes, tiles, reduction, atomic })
    }
}

impl Tile {
    fn read_all(node: &Node) -> Result<Vec<Self>> {
        if node.items().len() > MAX_TILES {
            return Err(node.place.error(
                format!("a mapping may have {MAX_TILES} `runtimeVars`"),
                "generate the file again",
            ));
        }
        let tiles = node.items().iter().map(Self::read).collect::<Result<Vec<_>>>()?;
        let (mut placeholders, mut indices) = (HashSet::new(), HashSet::new());
        match tiles
            .iter()
            .find(|tile| !placeholders.insert(tile.placeholder) || !indices.insert(tile.arg_index))
        {
            Some(twin) => Err(twin
                .place
                .error("this repeats a `prime` or an `argIndex`", "generate the file again")),
            None => Ok(tiles),
        }
    }

    fn read(node: &Node) -> Result<Self> {
        let fields = node.open_fields("an entry of `runtimeVars`")?;
        let text =
            |key| fields.get(key).map_or(Ok(""), |node| node.text("text")).map(str::to_owned);
        let prime = fields.require("prime", "40009")?;
        let placeholder = i64::from(prime.integer::<i32>()?);
        if placeholder.abs() < 2 {
            return Err(prime.expected("a prime, or a product of two"));
        }
        Ok(Self {
            placeholder,
            arg_index: fields.require("argIndex", "2")?.integer()?,
            candidates: text("expr")?,
            mark: text("mark")?,
            place: prime.place.clone(),
        })
    }
}

impl Reduction {
    fn read(support: &Fields) -> Result<Option<Self>> {
        if support.get("OperatorType").map(|node| node.text("text")).transpose()? != Some("Reduce")
        {
            return Ok(None);
        }
        let algorithms = [
            ("reduce-x", Algorithm::X),
            ("reduce-y", Algorithm::Y),
            ("reduce-small", Algorithm::Small),
        ];
        Ok(Some(Self {
            algorithm: read::choice(
                support.require("DynAlgorithm", "reduce-x")?,
                "algorithm",
                &algorithms,
            )?,
            static_size: support.get("ReduceSizeStatic").map_or(Ok(1), Node::integer)?,
        }))
    }
}
