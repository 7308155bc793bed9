//! Joins cubins into the container from which the CUDA driver takes the one for its device.
//! The layout is that of `fatbinary --compress=false`.

use crate::files::Bytes;
use crate::model::{CudaFeatures, Target};

const MAGIC: u32 = 0xba55_ed50;
/// Version 1, and a header of 16 bytes.
const FORMAT: u32 = 0x0010_0001;
const ELF_MEMBER: u32 = 0x0101_0002;
const MEMBER_HEADER_SIZE: u32 = 64;
const ABI_VERSION_OFFSET: usize = 8;
const LINUX_64_BIT: u64 = 0x11;
const EXACT_ARCHITECTURE: u64 = 0x10_0000;

pub fn join(cubins: &[(Target, Bytes)]) -> Vec<u8> {
    let mut members = Vec::new();
    for (target, cubin) in cubins {
        let &Target::Cuda { capability, features } = target else { continue };
        // Triton builds `sm_90` as `sm_90a`.
        let exact = features == CudaFeatures::Exact || capability == 90;
        let flags = LINUX_64_BIT | if exact { EXACT_ARCHITECTURE } else { 0 };
        let size = cubin.len().next_multiple_of(8);
        let abi_version = cubin.get(ABI_VERSION_OFFSET).map_or(0, |&byte| u32::from(byte));
        let end = members.len() + MEMBER_HEADER_SIZE as usize + size;
        members.extend([ELF_MEMBER, MEMBER_HEADER_SIZE].map(u32::to_le_bytes).as_flattened());
        members.extend([size as u64, 0].map(u64::to_le_bytes).as_flattened());
        members.extend([1 << 16 | abi_version, capability].map(u32::to_le_bytes).as_flattened());
        members.extend([0, flags, 0, 0].map(u64::to_le_bytes).as_flattened());
        members.extend(&**cubin);
        members.resize(end, 0);
    }
    let size = members.len() as u64;
    [[MAGIC, FORMAT].map(u32::to_le_bytes).as_flattened(), &size.to_le_bytes(), &members].concat()
}
