//! AKG's choice of tile sizes, written as expressions over a call's sizes.
//!
//! The rules are upstream's, oddities included: a kernel is only known to be right with its tiles.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::file::{Algorithm, BLOCK, Dimension, GRID, Mapping, Reduction, Tile};
use super::{Symbols, bind};
use crate::model::expr::{Binary, Unary};
use crate::model::{Expr, Values};

const MAX_THREADS: i64 = 1024;
/// For [`BLOCK`], then [`GRID`].
const LIMITS: [i64; 6] = [1024, 1024, 64, 2_147_483_647, 65535, 65535];
const REDUCTION_ORDER: [&str; 10] = [
    "reduce-thread-last",
    "reduce-thread",
    "parallel-thread-last",
    "parallel-thread",
    "reduce-y-seq",
    "reduce-x-seq",
    "reduce-small-seq",
    "parallel-seq",
    "1",
    "product",
];

pub struct Solution {
    pub grid: Vec<Expr>,
    pub block: Vec<Expr>,
    /// The kernel's trailing arguments, in order.
    pub tile_args: Vec<(String, Expr)>,
    /// Named values that the rest refer to.
    pub steps: Vec<(String, Expr)>,
}

struct Solver<'a> {
    dimensions: &'a [Dimension],
    tiles: &'a [Tile],
    symbols: &'a Symbols,
    solved: HashMap<i64, Expr>,
    /// Threads in a block so far.
    used: Expr,
    steps: Vec<(String, Expr)>,
}

pub fn solve(mapping: &Mapping, symbols: &Symbols) -> Result<Solution> {
    let tiles = mapping.dynamic.as_ref().map_or(&[][..], |dynamic| &dynamic.tiles);
    let dimensions = &mapping.dimensions;
    let mut solver = Solver {
        dimensions,
        tiles,
        symbols,
        solved: HashMap::new(),
        used: Expr::Int(1),
        steps: Vec::new(),
    };
    let ordinary = dimensions[..BLOCK.len()]
        .iter()
        .filter(|dimension| dimension.axis.is_none() && solver.tile(dimension.number).is_none());
    solver.used =
        Expr::Int(ordinary.fold(1, |used: i64, dimension| used.saturating_mul(dimension.number)));
    match mapping.dynamic.as_ref().and_then(|dynamic| Some((dynamic.reduction?, dynamic.atomic))) {
        Some((reduction, atomic)) => solver.tile_reduction(reduction, atomic)?,
        None => solver.tile_elementwise()?,
    }

    let mut tile_args = BTreeMap::new();
    for tile in tiles {
        let size = solver.size_of(tile.placeholder.abs(), tile)?;
        tile_args.insert(
            tile.arg_index,
            if tile.placeholder < 0 { Expr::unary(Unary::Negate, size) } else { size },
        );
    }
    let launch =
        |range: &[Dimension]| range.iter().map(|dimension| solver.length_of(dimension)).collect();
    Ok(Solution {
        block: launch(&dimensions[..BLOCK.len()]),
        grid: launch(&dimensions[BLOCK.len()..][..GRID.len()]),
        tile_args: tile_args
            .into_iter()
            .map(|(index, size)| (format!("akg_arg{index}"), size))
            .collect(),
        steps: solver.steps,
    })
}

/// An expression from a formula of ours, with `operands` in place of its names.
fn formula(text: &str, operands: &[(&str, &Expr)]) -> Expr {
    let parsed: Expr = text.parse().expect("the solver's formulas are valid");
    let filled = parsed.substitute(&|name| {
        operands.iter().find(|(known, _)| *known == name).map(|(_, expr)| (*expr).clone())
    });
    filled.fold(&Values::new()).unwrap_or(filled)
}

impl<'a> Solver<'a> {
    fn tile(&self, placeholder: i64) -> Option<&'a Tile> {
        self.tiles.iter().find(|tile| tile.placeholder == placeholder)
    }

    /// Gives a value a name, so that later formulas stay short.
    fn step(&mut self, purpose: &str, value: Expr) -> Expr {
        if value.operands().is_empty() {
            return value;
        }
        let name = format!("akg_{purpose}{}", self.steps.len());
        self.steps.push((name.clone(), value));
        Expr::Name(name)
    }

    fn record(&mut self, tile: &Tile, size: Expr) -> Expr {
        let size = self.step("tile", size);
        let is_threads = |dimension: &Dimension| {
            dimension.axis.is_none() && dimension.number == tile.placeholder
        };
        if self.dimensions[..BLOCK.len()].iter().any(is_threads) {
            let so_far = Some(self.used.clone()).filter(|used| *used != Expr::Int(1));
            self.used =
                Expr::product(&so_far.into_iter().chain([size.clone()]).collect::<Vec<_>>());
        }
        self.solved.insert(tile.placeholder, size.clone());
        size
    }

    fn size_of(&self, placeholder: i64, needed_by: &Tile) -> Result<Expr> {
        self.solved.get(&placeholder).cloned().ok_or_else(|| {
            let remedy = "check its `mark`, and that a dimension holds it; AKG's own solver leaves it unsolved too";
            needed_by.place.error(format!("no rule gives the tile {placeholder} a size"), remedy)
        })
    }

    fn length_of(&self, dimension: &Dimension) -> Expr {
        let number =
            self.solved.get(&dimension.number).cloned().unwrap_or(Expr::Int(dimension.number));
        match &dimension.axis {
            Some(axis) => Expr::binary(Binary::CeilDivide, bind(axis, self.symbols), number),
            None => number,
        }
    }

    /// The two placeholders of which `placeholder` is the product, if a dimension holds one.
    fn factors(&self, placeholder: i64) -> Option<[i64; 2]> {
        let held = self
            .dimensions
            .iter()
            .filter(|dimension| dimension.axis.is_none())
            .map(|dimension| dimension.number);
        let factor = held
            .filter(|&number| self.tile(number).is_some())
            .find(|&number| number != placeholder && placeholder % number == 0)?;
        Some([factor, placeholder / factor])
    }

    /// The length of the axis that a tile cuts, directly or as a factor of a product.
    fn axis_of(&self, tile: &Tile) -> Option<Expr> {
        let cuts = |divisor: i64| {
            divisor == tile.placeholder
                || (self.tile(divisor).is_some()
                    && self.factors(divisor).is_some_and(|pair| pair.contains(&tile.placeholder)))
        };
        let axis = self
            .dimensions
            .iter()
            .filter(|dimension| cuts(dimension.number))
            .find_map(|dimension| dimension.axis.as_ref());
        axis.map(|axis| bind(axis, self.symbols))
    }

    fn bound_of(&self, tile: &Tile) -> Result<Expr> {
        let cause = format!("the tile {} cuts no axis", tile.placeholder);
        self.axis_of(tile).ok_or_else(|| {
            tile.place
                .error(cause, "some dimension must pair a symbol with it; generate the file again")
        })
    }

    fn tile_elementwise(&mut self) -> Result<()> {
        for (dimension, limit) in self.dimensions.iter().zip(LIMITS) {
            let unsolved = dimension.axis.is_none() && !self.solved.contains_key(&dimension.number);
            let Some(tile) = self.tile(dimension.number).filter(|_| unsolved) else { continue };
            let bound = self.bound_of(tile)?;
            let pick = pick_candidate(tile, &dimension.name, &bound)?;
            let rule = match dimension.name.as_str() {
                "threadIdx.x" => "32 if 33 <= bound <= 62 else pick",
                "threadIdx.y" => "8 if 33 <= bound <= 62 and used >= 32 else pick",
                _ => "pick",
            };
            let limit = if BLOCK.contains(&&*dimension.name) {
                format!("min({MAX_THREADS} / used, {limit})")
            } else {
                limit.to_string()
            };
            let operands = [("bound", &bound), ("pick", &pick), ("used", &self.used)];
            let size = formula(&format!("max(min({rule}, bound, {limit}), 1)"), &operands);
            self.record(tile, size);
        }
        Ok(())
    }

    /// The thread target and the sequential target.
    fn reduction_targets(&mut self, reduction: Reduction, atomic: bool) -> Result<(Expr, Expr)> {
        let counted: &[&str] = match reduction.algorithm {
            Algorithm::X => &["reduce-thread-last", "reduce-thread", "thread-last", "thread"],
            Algorithm::Y => &["reduce-y-seq"],
            Algorithm::Small => return Ok((Expr::Int(32), Expr::Int(64))),
        };
        let mut lengths = Vec::from_iter(
            (reduction.static_size != 1).then_some(Expr::Int(reduction.static_size.into())),
        );
        for tile in
            self.tiles.iter().filter(|tile| tile.placeholder > 0 && counted.contains(&&*tile.mark))
        {
            lengths.push(self.bound_of(tile)?);
        }
        let size =
            self.step("size", formula("max(size, 1)", &[("size", &Expr::product(&lengths))]));
        if reduction.algorithm == Algorithm::Y {
            let rule =
                if atomic { "16 if size < 256 else 32 if size < 1024 else 64" } else { "size" };
            return Ok((Expr::Int(32), formula(rule, &[("size", &size)])));
        }
        let blocks =
            if atomic { formula("cdiv(size, 1024)", &[("size", &size)]) } else { Expr::Int(1) };
        let share = if atomic {
            self.step("share", Expr::binary(Binary::CeilDivide, size, blocks.clone()))
        } else {
            size
        };
        let rule = "share if share <= 32 else min(max(next_pow2(cdiv(share, 4)), 32), 1024)";
        let threads = self.step("threads", formula(rule, &[("share", &share)]));
        let sequential = formula(
            "cdiv(share, threads * blocks)",
            &[("share", &share), ("threads", &threads), ("blocks", &blocks)],
        );
        Ok((threads, sequential))
    }

    fn tile_reduction(&mut self, reduction: Reduction, atomic: bool) -> Result<()> {
        let (threads, mut sequential) = self.reduction_targets(reduction, atomic)?;
        let threads =
            formula("cdiv(threads, used)", &[("threads", &threads), ("used", &self.used)]);
        let mut remaining: HashMap<Expr, Expr> = HashMap::new();
        let tiles = self.tiles;
        for tile in REDUCTION_ORDER.iter().flat_map(|mark| {
            tiles.iter().filter(move |tile| tile.placeholder > 0 && tile.mark == *mark)
        }) {
            let axis = self.axis_of(tile);
            let left = || match axis.as_ref().and_then(|axis| remaining.get(axis)) {
                Some(left) => Ok(left.clone()),
                None => self.bound_of(tile),
            };
            let factors = self.factors(tile.placeholder);
            let is_sequential = factors.is_none() && tile.mark.ends_with("seq");
            let rule = |text: &str| {
                anyhow::Ok(formula(
                    text,
                    &[
                        ("left", &left()?),
                        ("used", &self.used),
                        ("threads", &threads),
                        ("sequential", &sequential),
                    ],
                ))
            };
            let size = match (factors, tile.mark.as_str()) {
                (Some([first, second]), _) => {
                    Expr::product(&[self.size_of(first, tile)?, self.size_of(second, tile)?])
                }
                (_, mark) if mark.contains("thread") => {
                    rule(&format!("max(min(left, {MAX_THREADS} / used, threads), 1)"))?
                }
                (_, "reduce-small-seq") => rule("max(left, 1)")?,
                _ if is_sequential => rule("max(min(left, sequential), 1)")?,
                _ => Expr::Int(1),
            };
            let left = left().ok();
            let size = self.record(tile, size);
            if is_sequential {
                sequential = formula(
                    "max(sequential / size, 1)",
                    &[("sequential", &sequential), ("size", &size)],
                );
            }
            remaining
                .extend(axis.zip(left.map(|left| Expr::binary(Binary::CeilDivide, left, size))));
        }
        Ok(())
    }
}

/// `threadIdx.x` takes the largest candidate, `threadIdx.y` the smallest, and others the first.
fn pick_candidate(tile: &Tile, dimension: &str, bound: &Expr) -> Result<Expr> {
    const MAX_ALTERNATIVES: usize = 8;
    let text = tile.candidates.replace([' ', '(', ')'], "");
    let malformed = || {
        let remedy = "it joins -1, N, `min A,B`, lessequalN and modN with OR";
        tile.place.error(format!("this tile's `expr`, {:?}, is malformed", tile.candidates), remedy)
    };
    let smallest = dimension == "threadIdx.y";
    let largest = dimension == "threadIdx.x";
    let mut picked = None;
    for (count, part) in text.split("OR").collect::<Vec<_>>().into_iter().rev().enumerate() {
        let (exists, value) = candidate(part, smallest, largest)
            .filter(|_| count < MAX_ALTERNATIVES)
            .ok_or_else(malformed)?;
        // The caller caps the result at the bound, and raises it to 1.
        let none = if largest { Expr::Int(0) } else { bound.clone() };
        let own = |otherwise: &Expr| {
            formula(
                &format!("({value}) if {exists} else otherwise"),
                &[("bound", bound), ("otherwise", otherwise)],
            )
        };
        picked = Some(match picked {
            None => own(&none),
            Some(later) if largest => Expr::binary(Binary::Max, own(&none), later),
            Some(later) if smallest => Expr::binary(Binary::Min, own(&none), later),
            Some(later) => own(&later),
        });
    }
    picked.ok_or_else(malformed)
}

/// Formulas for whether one alternative has any candidate, and for the one to take from it.
fn candidate(text: &str, smallest: bool, largest: bool) -> Option<(String, String)> {
    let number = |digits: &str| digits.parse::<u32>().ok();
    let size = |digits: &str| {
        if digits == "-1" {
            Some("bound".to_owned())
        } else {
            number(digits).map(|n| n.to_string())
        }
    };
    let always = |value: String| Some(("1".to_owned(), value));
    if let Some(n) = text.strip_prefix("mod") {
        // These are the sizes from the bound down to N that N does not divide.
        let n = number(n).filter(|&n| n > 0)?;
        let value =
            if smallest { format!("{n} + 1") } else { format!("bound - (bound % {n} == 0)") };
        always(if n == 1 { "1".to_owned() } else { format!("{value} if bound > {n} else 1") })
    } else if let Some(n) = text.strip_prefix("lessequal") {
        let top = format!("min({}, bound - 1)", number(n)?);
        Some((format!("{top} >= 1"), if largest { top } else { "1".to_owned() }))
    } else if let Some(pair) = text.strip_prefix("min") {
        let (first, second) = pair.split_once(',')?;
        always(format!("min({}, {})", size(first)?, size(second)?))
    } else if text.is_empty() || text == "-1" {
        always("bound".to_owned())
    } else {
        number(text).map(|n| (format!("{n} <= bound"), n.to_string()))
    }
}
