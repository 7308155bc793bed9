fn main() -> std::process::ExitCode {
    kernelkiln::cli::main::<kernelkiln::cli::kiln::Args>()
}
