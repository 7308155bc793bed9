fn main() -> std::process::ExitCode {
    kernelkiln::cli::main::<kernelkiln::cli::compile_kernel::Args>()
}
