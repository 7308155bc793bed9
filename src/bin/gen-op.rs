use std::process::ExitCode;

fn main() -> ExitCode {
    kernelkiln::cli::main::<kernelkiln::cli::gen_op::Args>()
}
