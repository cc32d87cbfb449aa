//! The options `--config` and `--root`, which say where the pillar is.

use std::io;
use std::path::{Path, PathBuf, absolute};

use clap::CommandFactory;
use clap::error::ErrorKind;

use crate::config::Site;

const SALT_MASTER_CONFIG: &str = "/etc/salt/master";

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct SiteArgs {
    /// The Salt master's configuration file, or the directory that contains it as `master`. master.d/*.conf and
    /// included files are read too [default: /etc/salt/master]
    #[arg(long, short, value_name = "PATH")]
    config: Option<PathBuf>,

    /// Use this directory as the only pillar root of `base`, instead of a configuration
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl SiteArgs {
    pub fn is_given(&self) -> bool {
        self.config.is_some() || self.root.is_some()
    }

    /// Like [`SiteArgs::site`], but works without any configuration. It is for a command that reads no pillar, and so
    /// can do with `PILLARD_*` variables alone.
    pub fn site_if_any(&self) -> io::Result<Site> {
        let is_named = self.is_given() || Path::new(SALT_MASTER_CONFIG).exists();
        if is_named { self.site() } else { Ok(Site::Root("/".into())) }
    }

    /// The site that the options name, or else that of `/etc/salt/master`. It exits with a usage error if there is
    /// neither.
    pub fn site(&self) -> io::Result<Site> {
        // Symbolic links are not resolved, since a deployment may point one elsewhere later.
        let make_absolute = |path: &Path| absolute(path).map(|path| path.components().collect());
        match (&self.config, &self.root) {
            (Some(folder), _) if folder.is_dir() => {
                make_absolute(&master_in(folder)?).map(Site::MasterConfig)
            }
            (Some(config), _) => make_absolute(config).map(Site::MasterConfig),
            (_, Some(root)) => make_absolute(root).map(Site::Root),
            _ if Path::new(SALT_MASTER_CONFIG).exists() => Ok(Site::MasterConfig(SALT_MASTER_CONFIG.into())),
            _ => {
                let message = format!(
                    "there is no {SALT_MASTER_CONFIG}; say where the pillar is with --config FILE or --root DIR"
                );
                super::Command::command().error(ErrorKind::MissingRequiredArgument, message).exit()
            }
        }
    }
}

/// The file `master` in a folder. Salt's own `-c` takes the folder, so people give pillard that too.
fn master_in(folder: &Path) -> io::Result<PathBuf> {
    let master = folder.join("master");
    // If the folder cannot be searched, reading the file will say so.
    if matches!(master.try_exists(), Ok(false)) {
        return Err(io::Error::other(format!(
            "{}: this folder has no file `master`; give --config the master's configuration file, \
            or --root a pillar folder",
            folder.display()
        )));
    }
    Ok(master)
}
