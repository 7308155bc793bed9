//! `y += a * x`, from one manifest for both the GPU and the CPU.

/// The generated bindings.
pub mod blas {
    include!(concat!(env!("OUT_DIR"), "/blas.rs"));
}

/// A safe wrapper for slices in host memory.
pub fn on_cpu(a: f32, x: &[f32], y: &mut [f32]) -> Result<(), blas::Error> {
    assert_eq!(x.len(), y.len());
    let n = x.len().try_into().expect("the kernel counts in i32");
    // SAFETY: both slices hold n elements, and a CPU call has finished when it returns.
    unsafe { blas::saxpy(blas::Queue::cpu(), a, x.as_ptr(), y.as_mut_ptr(), n) }
}
