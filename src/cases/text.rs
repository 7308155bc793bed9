//! Writes `cases.txt`, which `checker/parse.c` reads.

use std::fmt::{self, Display};

use super::{Argument, Case, Cases, Check, Content};
use crate::bundle::Tolerance;
use crate::files::GENERATED;

const FORMAT: u32 = 2;

impl Display for Cases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# {GENERATED}. Do not edit.")?;
        writeln!(f, "cases {FORMAT} {} {} {}", self.library, self.tests, self.cases.len())?;
        self.cases.iter().try_for_each(|case| case.fmt(f))
    }
}

impl Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "case {} {} {}", self.function, self.args.len(), self.name)?;
        self.args.iter().try_for_each(|Argument { name, content }| match content {
            Content::Value(bytes) => writeln!(f, "  value {name} {}", hex::encode(bytes)),
            Content::Buffer(buffer) => {
                let memory = if buffer.on_host { "host" } else { "device" };
                write!(f, "  {memory} {name} {} {}", buffer.element, buffer.layout.axes().len())?;
                for (extent, stride) in buffer.layout.axes() {
                    write!(f, " {extent} {stride}")?;
                }
                writeln!(f, " {} {} {}", hex::encode(&buffer.guard), buffer.initial, buffer.check)
            }
        })
    }
}

impl Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (head, Tolerance { rtol, atol }) = match *self {
            Self::Unchanged => return f.write_str("unchanged"),
            Self::Empty => return f.write_str("empty"),
            Self::Anything => return f.write_str("anything"),
            Self::Agreed { poisoned: false, tolerance } => ("agreed".to_owned(), tolerance),
            Self::Agreed { poisoned: true, tolerance } => ("written".to_owned(), tolerance),
            Self::Expected { data, tolerance } => (format!("expected {data}"), tolerance),
            Self::Filled { data, mask, tolerance } => {
                let mask = mask.map_or("-".to_owned(), |mask| mask.to_string());
                (format!("filled {data} {mask}"), tolerance)
            }
        };
        let format_bound = |bound: Option<f64>| bound.map_or("-".to_owned(), |b| format!("{b:e}"));
        write!(f, "{head} {} {}", format_bound(rtol), format_bound(atol))
    }
}
