use std::process::ExitCode;

fn main() -> ExitCode {
    kernelkiln::cli::main::<kernelkiln::cli::ascend_link::Args>()
}
