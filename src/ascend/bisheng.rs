//! Finds CANN's compiler, and compiles and links with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::flags::Flags;
use super::folder::WorkFolder;
use super::sources::{TILING_HEADER, Unit};
use super::toolkit::{COMPILER_FOLDERS, LIBRARY_FOLDERS, TOOLKIT, existing};
use crate::cache::{self, Cache, Dependencies};
use crate::depfile;
use crate::digest::Digest;
use crate::files::{self, Blob, Tree};
use crate::process::{self, Tracer};

const DEPFILE: &str = "kiln.d";

pub struct Bisheng<'a> {
    root: &'a Path,
    program: PathBuf,
    flags: &'a Flags,
    cache: &'a Cache,
}

pub struct Compiled {
    pub object: Blob,
    /// The files that the compiler read, but for copies.
    pub files_read: Vec<PathBuf>,
}

pub struct Linked {
    pub path: PathBuf,
    /// Where its libraries are.
    pub library_folders: Vec<PathBuf>,
    pub files_read: Vec<PathBuf>,
    _folder: WorkFolder,
}

impl<'a> Bisheng<'a> {
    pub fn find(root: &'a Path, flags: &'a Flags, cache: &'a Cache) -> Result<Self> {
        let mut programs =
            existing(root, COMPILER_FOLDERS).map(|folder| root.join(folder).join("bisheng"));
        let Some(program) = programs.find(|program| program.is_file()) else {
            bail!(
                "{} has no {}/bisheng; set `ascend` in the toolchain file to CANN's root folder",
                root.display(),
                COMPILER_FOLDERS[0]
            );
        };
        Ok(Self { root, program, flags, cache })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn compile(&self, unit: &Unit) -> Result<Compiled> {
        let mut folder = self.work_folder(&unit.copies)?;
        folder.mirror(unit.side.folder(), files::folder_of(&unit.original))?;
        let mut arguments = self.flags.to_compile(unit, self.root, &mut folder)?;
        arguments.extend(["-MD", "-MF", DEPFILE, "-c", &unit.source].map(String::from));
        let key = cache::key("bisheng").value(self.program.as_os_str()).value(&arguments);
        let key = unit.copies.hash(key)?.finish();
        let (object, dependencies) = match self.get_cached(key, &folder) {
            Some(cached) => cached,
            None => self.compile_uncached(key, unit, &folder, &arguments)?,
        };
        Ok(Compiled { object, files_read: self.list_originals(&dependencies, &folder) })
    }

    fn get_cached(&self, key: Digest, folder: &WorkFolder) -> Option<(Blob, Dependencies)> {
        let (object, dependencies) = self.cache.get_with_dependencies(key, folder.path())?;
        Some((self.cache.get_blob(object)?, dependencies))
    }

    fn compile_uncached(
        &self,
        key: Digest,
        unit: &Unit,
        folder: &WorkFolder,
        arguments: &[String],
    ) -> Result<(Blob, Dependencies)> {
        let tracer = self.cache.create_tracer(Some(folder.path()));
        let object = self.run(folder, arguments, "kiln.o", &tracer)?;
        // This check must also work where tracing does not.
        let listed = fs::read(folder.path().join(DEPFILE)).context("bisheng ignored -MF")?;
        let headers = depfile::parse(&String::from_utf8_lossy(&listed));
        let headers = Vec::from_iter(headers.iter().filter_map(|file| folder.original(file)));
        check_one_tiling_header(unit, &headers)?;

        let mut accesses = tracer.take_accesses(None);
        // The key covers the copies, and the compiler has just written the other regular files.
        let is_temporary = |path: &Path| {
            folder.original(path).is_none() && folder.path().join(path).symlink_metadata().is_ok()
        };
        accesses.retain(|path| !is_temporary(path));
        let dependencies = accesses.into();
        let digest = self.cache.put_blob(&object);
        self.cache.put_with_dependencies(key, folder.path(), &dependencies, &digest);
        Ok((object.into(), dependencies))
    }

    fn list_originals(&self, dependencies: &Dependencies, folder: &WorkFolder) -> Vec<PathBuf> {
        let files = dependencies.list_files(self.cache, folder.path());
        files.iter().filter_map(|file| folder.original(file)).collect()
    }

    pub fn link<'o>(
        &self,
        objects: impl Iterator<Item = &'o Blob>,
        with_libraries: bool,
    ) -> Result<Linked> {
        let mut copies = Tree::default();
        let mut arguments = Vec::new();
        for (number, object) in objects.enumerate() {
            copies.add(format!("{number}.o"), object.clone());
            arguments.push(format!("{number}.o"));
        }
        arguments.extend(["-fPIC", "--shared"].map(String::from));
        let mut folder = self.work_folder(&copies)?;
        let mut searched = self
            .flags
            .library_folders
            .iter()
            .map(|dir| folder.import(dir))
            .collect::<Result<Vec<_>>>()?;
        searched.extend(existing(self.root, LIBRARY_FOLDERS).map(|dir| format!("{TOOLKIT}/{dir}")));
        if with_libraries && !self.flags.libraries.is_empty() {
            arguments.extend(searched.iter().map(|dir| format!("-L{dir}")));
            arguments.extend(self.flags.libraries.iter().map(|name| format!("-l{name}")));
        }
        let tracer = self.cache.create_tracer(Some(folder.path()));
        self.run(&folder, &arguments, "kiln.so", &tracer).context("cannot link")?;
        Ok(Linked {
            path: folder.path().join("kiln.so"),
            library_folders: searched.iter().map(|dir| folder.path().join(dir)).collect(),
            files_read: self.list_originals(&tracer.take_accesses(None).into(), &folder),
            _folder: folder,
        })
    }

    fn work_folder(&self, copies: &Tree) -> Result<WorkFolder> {
        let mut folder = WorkFolder::holding(copies)?;
        folder.link(TOOLKIT, self.root)?;
        Ok(folder)
    }

    fn run(
        &self,
        folder: &WorkFolder,
        arguments: &[String],
        output: &str,
        tracer: &Arc<Tracer>,
    ) -> Result<Vec<u8>> {
        let mut command = process::command(&self.program);
        // Debug information names the current folder by PWD.
        command
            .current_dir(folder.path())
            .env("PWD", "/proc/self/cwd")
            .env("ASCEND_HOME_PATH", self.root);
        process::run_traced(command.args(["-o", output]).args(arguments), tracer)?;
        fs::read(folder.path().join(output)).context("bisheng reported success and wrote nothing")
    }
}

/// Reading the original too could silently undo a constant tiling.
fn check_one_tiling_header(unit: &Unit, headers: &[PathBuf]) -> Result<()> {
    let Some(copy) = unit.copies.get(&unit.side.path_of(TILING_HEADER)) else { return Ok(()) };
    for other in headers.iter().filter(|header| header.ends_with(TILING_HEADER)) {
        ensure!(
            copy.is_at(other),
            "it reads {}, which is not the tiling header of this build; include \"{TILING_HEADER}\" \
             with no folder, and keep it beside the source",
            other.display()
        );
    }
    Ok(())
}
