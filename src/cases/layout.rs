//! Where an array's elements lie in its buffer. Everything here counts elements.

use anyhow::{Result, ensure};

/// The most elements in one test array.
const MAX_ELEMENTS: i128 = 1 << 34;

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// Extent and stride, outermost first.
    axes: Vec<(usize, isize)>,
}

impl Layout {
    /// With no `strides`, it is contiguous.
    pub fn new(shape: &[i64], strides: Option<&[i64]>) -> Result<Self> {
        ensure!(shape.iter().all(|&extent| extent >= 0), "its shape {shape:?} is negative");
        let product = |extents: &[i64]| extents.iter().fold(1, |n, &e| i64::saturating_mul(n, e));
        let stride = |axis: usize| strides.map_or_else(|| product(&shape[axis + 1..]), |s| s[axis]);
        let reach = |axis: usize| i128::from((shape[axis] - 1).max(0)) * i128::from(stride(axis));
        let fits = |count: i128| count.abs() <= MAX_ELEMENTS;
        ensure!(
            fits(product(shape).into()) && (0..shape.len()).map(reach).all(fits),
            "its shape {shape:?} is over the limit of {MAX_ELEMENTS} elements"
        );
        let axis = |axis: usize| Ok((shape[axis].try_into()?, stride(axis).try_into()?));
        Ok(Self { axes: (0..shape.len()).map(axis).collect::<Result<_>>()? })
    }

    pub fn axes(&self) -> &[(usize, isize)] {
        &self.axes
    }

    pub fn count(&self) -> usize {
        self.axes.iter().fold(1, |count, &(extent, _)| count.saturating_mul(extent))
    }

    /// From its lowest element to its highest, gaps included.
    pub fn span(&self) -> usize {
        if self.count() == 0 { 0 } else { 1 + self.reach(|_| true) }
    }

    /// Where the pointer points: past the start only if a stride is negative.
    pub fn origin(&self) -> usize {
        if self.count() == 0 { 0 } else { self.reach(isize::is_negative) }
    }

    fn reach(&self, counts: impl Fn(isize) -> bool) -> usize {
        let axes = self.axes.iter().filter(|&&(_, stride)| counts(stride));
        axes.map(|(extent, stride)| (extent - 1) * stride.unsigned_abs()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measures_padded_reversed_empty_and_scalar_arrays() {
        let measure = |shape: &[i64], strides: &[i64]| {
            let layout = Layout::new(shape, Some(strides)).unwrap();
            (layout.origin(), layout.span())
        };
        assert_eq!(measure(&[2, 2], &[3, 1]), (0, 5));
        assert_eq!(measure(&[2, 2], &[-3, 1]), (3, 5));
        assert_eq!(measure(&[2, 0], &[7, 1]), (0, 0));
        assert_eq!(measure(&[], &[]), (0, 1));
        assert!(Layout::new(&[i64::MAX, i64::MAX], None).is_err());
    }
}
