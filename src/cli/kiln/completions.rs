//! `kiln completions`.

use anyhow::{Result, ensure};
use clap_complete::Shell;

use crate::cli::{self, Exit, command};
use crate::diagnostic::suggest;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,

    /// The binary to complete
    #[arg(default_value = "kiln")]
    tool: String,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut tools = [
            command::<super::Args>(),
            command::<cli::compile_kernel::Args>(),
            command::<cli::bin2obj::Args>(),
            command::<cli::archive::Args>(),
            command::<cli::gen_header::Args>(),
            command::<cli::gen_harness::Args>(),
            command::<cli::gen_op::Args>(),
            command::<cli::ascend_link::Args>(),
            command::<cli::smoke_run::Args>(),
        ];
        let names: Vec<String> = tools.iter().map(|tool| tool.get_name().to_owned()).collect();
        ensure!(
            names.contains(&self.tool),
            Exit::Usage(format!(
                "there is no tool `{}`; {}",
                self.tool,
                suggest(&self.tool, &names)
            ))
        );
        let mut script = Vec::new();
        for tool in tools.iter_mut().filter(|tool| tool.get_name() == self.tool) {
            clap_complete::generate(self.shell, tool, &self.tool, &mut script);
        }
        cli::print(&String::from_utf8(script)?)
    }
}
