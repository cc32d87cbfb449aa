//! Turns the compiler's file names and origins into the form that users see: a source, a commit, a path and a line.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::compiler::inputs::{BranchSelection, CompileContext};
use crate::value::{FileName, Origin};

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Place {
    /// A root, a git remote as `URL@BRANCH/ROOT`, or the folder of a file that is in neither.
    pub source: String,
    /// Null unless the source is a git remote.
    pub commit: Option<String>,
    /// The path below the source.
    pub file: String,
    /// Of the template, and not of the text that it renders to. Null where the whole file is meant.
    pub line: Option<u32>,
    /// The secrets, queries and URLs from which that line got the value, such as `Vault: secret/db`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub looked_up: Vec<String>,
}

/// Makes a [`Place`] of a file or a line. It holds the commit of each git source, by the source's name.
pub(super) struct Places(HashMap<String, String>);

impl Places {
    pub fn of(context: &CompileContext) -> Self {
        let settings = context.settings();
        let commit_of = |selection: BranchSelection| {
            let root = selection.root(&*context.view).ok()??;
            Some((root.path.display().to_string(), root.commit?.to_string()))
        };
        let selections = settings
            .git_remotes()
            .map(|remote| BranchSelection::new(remote, &context.environments, settings));
        Self(selections.filter_map(commit_of).collect())
    }

    pub fn file(&self, name: &FileName) -> Place {
        let (source, file) = match Path::new(&name.path).parent().zip(name.path.rsplit('/').next()) {
            Some((folder, file)) if name.source.is_empty() => (folder.display().to_string(), file),
            _ => (name.source.clone(), name.path.as_str()),
        };
        Place {
            commit: self.0.get(&source).cloned(),
            source,
            file: file.into(),
            line: None,
            looked_up: Vec::new(),
        }
    }

    pub fn line(&self, origin: &Origin) -> Place {
        Place { line: Some(origin.line), ..self.file(&origin.file) }
    }
}
