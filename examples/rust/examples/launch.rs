//! Runs the kernel on the CPU, then on cudarc's buffers if there is a GPU.

use std::error::Error;

use cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut};
use saxpy::blas;

fn on_gpu(a: f32, x: &[f32], y: &[f32]) -> Result<Vec<f32>, Box<dyn Error>> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let (device_x, mut device_y) = (stream.clone_htod(x)?, stream.clone_htod(y)?);
    {
        // cudarc orders other streams' uses of a buffer after the point where its guard drops.
        let (x_address, _reading) = device_x.device_ptr(&stream);
        let (y_address, _writing) = device_y.device_ptr_mut(&stream);
        let queue = blas::Queue::cuda(stream.cu_stream().cast());
        // SAFETY: both buffers hold x.len() elements, and are freed in this stream's order.
        unsafe { blas::saxpy(queue, a, x_address as _, y_address as _, x.len().try_into()?)? };
    }
    Ok(stream.clone_dtoh(&device_y)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let x: Vec<f32> = (0..5000_u16).map(f32::from).collect();
    let y = vec![1.0; x.len()];

    let mut sums = y.clone();
    saxpy::on_cpu(2.0, &x, &mut sums)?;
    println!("cpu: {:?} to {}", &sums[..3], sums[4999]);

    // SAFETY: the default stream is always valid.
    match unsafe { blas::preload(blas::Queue::cuda(std::ptr::null_mut())) } {
        Err(error) if error.code == blas::Error::NO_DEVICE => println!("gpu: {error}"),
        loaded => {
            loaded?;
            let sums = on_gpu(2.0, &x, &y)?;
            println!("gpu: {:?} to {}", &sums[..3], sums[4999]);
        }
    }
    Ok(())
}
