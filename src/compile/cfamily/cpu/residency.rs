//! Marks the images that are not safe to unload, so that `dlclose` leaves them mapped.

use anyhow::{Context as _, Result};
use object::elf::{DF_1_NODELETE, DT_FLAGS_1, DT_NEEDED};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

/// Name prefixes. Any other library, such as an OpenMP runtime, may keep threads or callbacks.
const SYSTEM_LIBRARIES: [&str; 8] =
    ["libc.", "libm.", "libmvec.", "libpthread.", "libdl.", "libstdc++.", "libgcc_s.", "ld-linux"];

/// Name prefixes of the system libraries' functions that can run an image's code after the kernel
/// has returned, or that can reach such a function. `atexit` handlers run in `dlclose`.
const ASYNCHRONOUS_FUNCTIONS: [&str; 28] = [
    "pthread_create",
    "pthread_key_create",
    "thrd_create",
    "tss_create",
    "clone",
    "timer_create",
    "mq_notify",
    "aio_",
    "lio_listio",
    "getaddrinfo_a",
    "on_exit",
    "sigaction",
    "sigset",
    "signal",
    "bsd_signal",
    "sysv_signal",
    "fopencookie",
    "register_printf_",
    "dlopen",
    "dlmopen",
    "dlsym",
    "dlvsym",
    "cxa_thread_atexit",
    "ZNSt6thread15_M_start_thread",
    "ZSt13set_terminate",
    "ZSt15set_new_handler",
    "ZNSt6locale6global",
    "ZNSt3pmr20set_default_resource",
];

/// Sets `DF_1_NODELETE` if the image needs it. `-z nodelete` would take a second link.
pub fn mark_if_resident(mut image: Vec<u8>) -> Result<Vec<u8>> {
    let file = ElfFile64::<LittleEndian>::parse(&*image)?;
    let table = file.elf_dynamic_table()?;
    let has_prefix = |name: &[u8], prefixes: &[&str]| {
        prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    };
    let mut libraries = table.iter().filter(|entry| entry.tag == DT_NEEDED);
    let has_other_library = libraries
        .any(|entry| !table.string(entry).is_ok_and(|name| has_prefix(name, &SYSTEM_LIBRARIES)));
    let mut imports = file.dynamic_symbols().filter_map(|symbol| symbol.name().ok());
    let is_asynchronous =
        |name: &str| has_prefix(name.trim_start_matches('_').as_bytes(), &ASYNCHRONOUS_FUNCTIONS);
    if !has_other_library && !imports.any(is_asynchronous) {
        return Ok(image);
    }
    let section = file.section_by_name(".dynamic").and_then(|section| section.file_range());
    let ((start, _), index) = section
        .zip(table.iter().position(|entry| entry.tag == DT_FLAGS_1))
        .context("the linker wrote no DT_FLAGS_1 entry")?;
    // An entry is an 8-byte tag and an 8-byte value.
    image[usize::try_from(start)? + 16 * index + 8] |= u8::try_from(DF_1_NODELETE)?;
    Ok(image)
}
