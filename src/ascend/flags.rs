//! The flags of a compile: autofuse's own, then the user's.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Soc;
use super::folder::WorkFolder;
use super::sources::{Side, Unit};
use super::toolkit::{DEVICE_INCLUDES, HOST_INCLUDES, TOOLKIT, existing};
use crate::files;

const DEVICE_FLAGS: &str = "-fPIC -D HAVE_TILING -D AUTO_FUSE_DEVICE=1";
const HOST_FLAGS: &str =
    "-D kernel_EXPORTS -D LOG_CPP -fPIC -O2 -fno-common -Wextra -Wfloat-equal -fvisibility=default";
const ABI_MACRO: &str = "_GLIBCXX_USE_CXX11_ABI";
const FLAGS_WITH_A_PATH: [&str; 6] =
    ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Asc,
    #[value(name = "c++")]
    Cpp,
}

pub struct Flags {
    pub soc: Soc,
    pub host_language: Language,
    /// Words between white space, like `device_options`.
    pub host_options: String,
    pub device_options: String,
    pub includes: Vec<PathBuf>,
    pub libraries: Vec<String>,
    pub library_folders: Vec<PathBuf>,
}

impl Flags {
    /// Links every path that they name into `folder`.
    pub(super) fn to_compile(
        &self,
        unit: &Unit,
        root: &Path,
        folder: &mut WorkFolder,
    ) -> Result<Vec<String>> {
        let (built_in, options) = match unit.side {
            Side::Host => (HOST_INCLUDES, &self.host_options),
            Side::Device => (DEVICE_INCLUDES, &self.device_options),
        };
        let mut includes =
            vec![unit.side.folder().to_owned(), folder.import(files::folder_of(&unit.original))?];
        for include in &self.includes {
            includes.push(folder.import(include)?);
        }
        includes.extend(existing(root, built_in).map(|dir| format!("{TOOLKIT}/{dir}")));
        let mut flags: Vec<String> =
            includes.into_iter().flat_map(|dir| ["-I".into(), dir]).collect();
        flags.extend(self.of_autofuse(unit.side).split_whitespace().map(String::from));
        flags.extend(with_paths_imported(options, folder)?);
        Ok(flags)
    }

    fn of_autofuse(&self, side: Side) -> String {
        let ascend_c = format!("--npu-arch={} -x asc", self.soc.npu_arch);
        // CANN's libraries use the old ABI.
        let sets_abi = self.host_options.contains(ABI_MACRO);
        let abi = if sets_abi { String::new() } else { format!("-D{ABI_MACRO}=0") };
        match (side, self.host_language) {
            (Side::Device, _) => format!("{DEVICE_FLAGS} {ascend_c}"),
            (Side::Host, Language::Asc) => format!("{HOST_FLAGS} {abi} {ascend_c}"),
            (Side::Host, Language::Cpp) => format!("{HOST_FLAGS} {abi} -std=c++17 -x c++"),
        }
    }
}

/// The compiler runs in another folder than the one that the user's paths start from.
fn with_paths_imported(options: &str, folder: &mut WorkFolder) -> Result<Vec<String>> {
    let exists = |path: &&str| Path::new(path).exists();
    let mut flags = Vec::new();
    let mut words = options.split_whitespace().peekable();
    while let Some(word) = words.next() {
        let with_path = FLAGS_WITH_A_PATH.iter().find_map(|flag| {
            let path = match word.strip_prefix(flag)? {
                "" => words.next_if(exists),
                joined => Some(joined).filter(exists),
            };
            Some((*flag, path?))
        });
        match with_path {
            Some((flag, path)) => flags.extend([flag.to_owned(), folder.import(path.as_ref())?]),
            None => flags.push(word.to_owned()),
        }
    }
    Ok(flags)
}
