use std::process::ExitCode;

fn main() -> ExitCode {
    kernelkiln::cli::main::<kernelkiln::cli::smoke_run::Args>()
}
