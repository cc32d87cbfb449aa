//! The options `--pillarenv` and `--saltenv`, which are validated like the environments of a request.

use crate::compiler::inputs::{Environments, InvalidEnvironment};

#[derive(clap::Args)]
pub struct EnvironmentArgs {
    /// Use only this pillar environment
    #[arg(long, value_name = "ENV", value_parser = environment)]
    pub pillarenv: Option<String>,

    /// The minion's saltenv
    #[arg(long, value_name = "ENV", value_parser = environment)]
    pub saltenv: Option<String>,
}

fn environment(name: &str) -> Result<String, InvalidEnvironment> {
    Environments::new(Some(name), None).map(|_| name.to_owned())
}
