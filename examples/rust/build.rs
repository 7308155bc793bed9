fn main() -> std::io::Result<()> {
    kernelkiln_build::Build::new("kernels/kernels.yaml").compile()
}
