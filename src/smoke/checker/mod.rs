//! Bindings to the C checker in `cases/checker`, which the standalone harness also contains.
//!
//! Its state is global, so only a process's main thread calls it. After an error, the process must
//! make no further call.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use anyhow::{Context, Result, anyhow, ensure};

use super::protocol::{Checked, Fit, Identity, Opened, Samples, Timing};
use crate::bundle::Index;
use crate::cases;
use crate::digest::Digest;
use crate::model::{Backend, CudaFeatures, Target};

const DISPATCH: c_int = -1;
const NO_BASELINE: c_int = -1;
const REJECTED: c_int = 1;
const NOT_APPLICABLE: c_int = 2;

type Text = *const c_char;

#[repr(C)]
struct LibraryDescription {
    library_digest: Text,
    tests_digest: Text,
    function_count: usize,
    argument_counts: *const c_int,
}

#[repr(C)]
struct GpuProperties {
    unavailable_reason: Text,
    name: [c_char; 256],
    sm_count: c_int,
    major: u32,
    minor: u32,
}

unsafe extern "C" {
    fn kiln_checker_read_cases(_: Text, _: &LibraryDescription, count: &mut usize) -> Text;
    fn kiln_checker_describe_case(index: usize, function: &mut u32) -> Text;
    fn kiln_checker_describe_argument(case_index: usize, index: usize, value: &mut u64) -> Text;
    fn kiln_checker_open_gpu(backend: c_int, _: &mut GpuProperties) -> Text;
    fn kiln_checker_load_case(_: &[*const c_void; 2], backend: c_int, index: usize) -> Text;
    fn kiln_checker_select_variant(variant: c_int, chosen: &mut i32) -> c_int;
    fn kiln_checker_check_variant(_: c_int, baseline: c_int, _: Text, seconds: &mut f64) -> Text;
    fn kiln_checker_get_failures() -> Text;
    fn kiln_checker_time_variants(
        variants: *const c_int,
        variant_count: usize,
        options: &Timing,
        numbers: *mut u32,
        seconds: *mut f64,
    ) -> Text;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kiln_checker_sha256(data: *const u8, size: usize, digest: *mut [u8; 32]) {
    // SAFETY: the checker passes `size` readable bytes, and room for the digest.
    unsafe { digest.write(Digest::of(std::slice::from_raw_parts(data, size)).0) };
}

/// # Safety
/// `text` is null or a C string.
unsafe fn copy_text(text: Text) -> Option<String> {
    // SAFETY: passed on to the caller.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// # Safety
/// `error` is null or a C string.
unsafe fn check_error(error: Text) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { copy_text(error) }.map_or(Ok(()), |message| Err(anyhow!(message)))
}

/// What reports and tuning need to know about a case.
pub struct CaseSummary {
    /// An index into [`Index::functions`].
    pub function: usize,
    pub name: String,
    /// One for each of the function's `c_args`.
    pub arguments: Vec<ArgumentSummary>,
}

pub enum ArgumentSummary {
    /// The bytes of a scalar or a null pointer.
    Value(u64),
    /// `check` is the keyword in `cases.txt`.
    Buffer { check: String, byte_count: u64 },
}

/// Reads the cases in `directory`, which must have been generated from `index`.
pub fn read_cases(directory: &Path, index: &Index) -> Result<Vec<CaseSummary>> {
    let directory = CString::new(directory.as_os_str().as_bytes())?;
    let library_digest = CString::new(index.digest().to_string())?;
    let tests_digest = CString::new(cases::hash_tests(index).to_string())?;
    let counts = index.functions.iter().map(|function| function.c_args().count().try_into());
    let counts = counts.collect::<Result<Vec<c_int>, _>>()?;
    let description = LibraryDescription {
        library_digest: library_digest.as_ptr(),
        tests_digest: tests_digest.as_ptr(),
        function_count: counts.len(),
        argument_counts: counts.as_ptr(),
    };
    let mut case_count = 0;
    // SAFETY: the pointers outlive the call, which validates each case's function and arguments.
    unsafe {
        check_error(kiln_checker_read_cases(directory.as_ptr(), &description, &mut case_count))?;
        let describe_case = |case| {
            let mut function = 0;
            let name = copy_text(kiln_checker_describe_case(case, &mut function));
            let describe_argument = |(argument, _)| {
                let mut value = 0;
                match copy_text(kiln_checker_describe_argument(case, argument, &mut value)) {
                    Some(check) => ArgumentSummary::Buffer { check, byte_count: value },
                    None => ArgumentSummary::Value(value),
                }
            };
            let function = function as usize;
            let args = index.functions[function].c_args().enumerate();
            let arguments = args.map(describe_argument).collect();
            CaseSummary { function, name: name.unwrap_or_default(), arguments }
        };
        Ok((0..case_count).map(describe_case).collect())
    }
}

/// The value of `KILN_BACKEND_*`.
fn get_backend_code(backend: Backend) -> c_int {
    match backend {
        Backend::Cuda => 1,
        Backend::Hip => 2,
        Backend::Cpu => 3,
    }
}

/// Opens the first device of `backend`.
pub fn open_device(backend: Backend) -> Result<Opened> {
    if backend == Backend::Cpu {
        let sm_count = std::thread::available_parallelism()?.get().try_into()?;
        let identity = Identity { name: "cpu".to_owned(), arch: Some(Target::Cpu), sm_count };
        return Ok(Opened::Device(identity));
    }
    // SAFETY: zero is valid for every field, and the checker leaves the last byte of `name` alone.
    unsafe {
        let mut gpu: GpuProperties = std::mem::zeroed();
        check_error(kiln_checker_open_gpu(get_backend_code(backend), &mut gpu))?;
        if let Some(reason) = copy_text(gpu.unavailable_reason) {
            return Ok(Opened::NoDevice(reason));
        }
        let capability = 10 * gpu.major + gpu.minor;
        Ok(Opened::Device(Identity {
            name: copy_text(gpu.name.as_ptr()).unwrap_or_default(),
            arch: (backend == Backend::Cuda)
                .then_some(Target::Cuda { capability, features: CudaFeatures::Baseline }),
            sm_count: gpu.sm_count.into(),
        }))
    }
}

/// The library under test, with one loaded case.
pub struct Checker {
    backend: Backend,
    entry_points: [*const c_void; 2],
    _library: libloading::Library,
}

impl Checker {
    /// # Safety
    /// [`open_device`] has opened `backend`, and [`read_cases`] has read the cases of `index`. The
    /// first method called is [`Self::load_case`], whose `case` is always one of those.
    pub unsafe fn new(out: &Path, index: &Index, backend: Backend) -> Result<Self> {
        let path = std::path::absolute(out)?.join(format!("lib/lib{}.so", index.name));
        let context = || format!("cannot load {} (build it with `kiln build`)", path.display());
        let symbol = |name: &str| format!("{}_kiln_{name}", index.name);
        // SAFETY: the user asked to run this library, and every library has these exports.
        unsafe {
            let library = libloading::Library::new(&path).with_context(context)?;
            let get_digest = library.get::<unsafe extern "C" fn() -> Text>(&symbol("digest"));
            ensure!(
                copy_text(get_digest.with_context(context)?()) == Some(index.digest().to_string()),
                "{} was built from another bundle; build it again",
                path.display()
            );
            let entry_points = [*library.get(symbol("call"))?, *library.get(symbol("select"))?];
            Ok(Self { backend, entry_points, _library: library })
        }
    }

    /// Replaces the loaded case, and finds which of its function's variants serve it.
    pub fn load_case(&mut self, case: usize, variant_count: usize) -> Result<Fit> {
        let backend = get_backend_code(self.backend);
        let (mut dispatched, mut chosen) = (DISPATCH, DISPATCH);
        // SAFETY: see `new`.
        unsafe {
            check_error(kiln_checker_load_case(&self.entry_points, backend, case))?;
            match kiln_checker_select_variant(DISPATCH, &mut dispatched) {
                NOT_APPLICABLE => return Ok(Fit::OtherDevice(self.get_failures().concat())),
                REJECTED => return Ok(Fit::Refused(self.get_failures().concat())),
                _ => {}
            }
            // A rejected variant is included, so that its check reports the error.
            let fitting = (0..variant_count).zip(0..).filter(|&(_, variant)| {
                kiln_checker_select_variant(variant, &mut chosen) != NOT_APPLICABLE
            });
            let fitting = fitting.map(|(variant, _)| variant).collect();
            Ok(Fit::Variants { fitting, dispatched: dispatched.try_into().ok() })
        }
    }

    /// With no `variant`, the dispatcher chooses. `baseline` is a variant and its label.
    pub fn check_variant(
        &mut self,
        variant: Option<usize>,
        baseline: Option<(usize, &str)>,
    ) -> Result<Checked> {
        let variant = variant.map_or(Ok(DISPATCH), c_int::try_from)?;
        let label = baseline.map(|(_, label)| CString::new(label)).transpose()?;
        let label = label.as_deref().map_or(ptr::null(), CStr::as_ptr);
        let baseline = baseline.map_or(Ok(NO_BASELINE), |(index, _)| index.try_into())?;
        let mut seconds = 0.0;
        // SAFETY: see `new`. A faulty kernel affects only this process.
        unsafe { check_error(kiln_checker_check_variant(variant, baseline, label, &mut seconds)) }?;
        Ok(Checked { faults: self.get_failures(), seconds })
    }

    fn get_failures(&self) -> Vec<String> {
        // SAFETY: it returns a static C string.
        let text = unsafe { copy_text(kiln_checker_get_failures()) };
        text.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    pub fn time_variants(&mut self, variants: &[usize], timing: Timing) -> Result<Vec<Samples>> {
        let variants = variants.iter().map(|&variant| variant.try_into());
        let variants = variants.collect::<Result<Vec<c_int>, _>>()?;
        let (count, repeat) = (variants.len(), timing.repeat as usize);
        let (mut numbers, mut seconds) = (vec![0; count], vec![0.0; count * repeat]);
        // SAFETY: see `new`. The arrays have the sizes that the checker fills.
        unsafe {
            let (numbers, seconds) = (numbers.as_mut_ptr(), seconds.as_mut_ptr());
            let variants = variants.as_ptr();
            check_error(kiln_checker_time_variants(variants, count, &timing, numbers, seconds))
        }?;
        let rows = numbers.into_iter().zip(seconds.chunks(repeat));
        Ok(rows.map(|(number, seconds)| Samples { number, seconds: seconds.to_vec() }).collect())
    }
}
